"""The flags of Tensor2Tensor and of TF Serving that t2t accepts or refuses, but does not act on."""

from typing import Any

from t2t.bin import flag


def _obsolete(why: str, **defaults: Any) -> list[flag.Flag]:
    return [flag.obsolete(name, default, why) for name, default in defaults.items()]


def _refused(instead: str, **defaults: Any) -> list[flag.Flag]:
    return [flag.refused(name, default, instead) for name, default in defaults.items()]


_TF_CONFIG = "TF_CONFIG describes the cluster."
_ML_ENGINE = "Cloud ML Engine closed in January 2025. Run t2t-trainer in a job of your own."
_ESTIMATOR = "It tuned Estimator on TensorFlow 1."
_LOGS = "Logs always go to standard error."
_CORPUS = "t2t lacks the problems that read it."

# Two of Tensor2Tensor's data sets defined flags, which every command took and every run saved.
DATA_SET_FLAGS = _obsolete(
    _CORPUS,
    disable_ffmpeg=False,
    wiki_revision_data_prefix="",
    wiki_revision_introduce_errors=True,
    wiki_revision_max_equal_to_diff_ratio=0.0,
    wiki_revision_max_examples_per_shard=0,
    wiki_revision_max_page_size_exp=26,
    wiki_revision_num_dev_shards=1,
    wiki_revision_num_train_shards=50,
    wiki_revision_percent_identical_examples=0.04,
    wiki_revision_revision_skip_factor=1.5,
    wiki_revision_vocab_file="",
)

# Those of Tensor2Tensor's trainer, decoder and evaluator.
FLAGS = [
    *DATA_SET_FLAGS,
    *_refused(_ML_ENGINE, cloud_mlengine=False),
    *_refused("Run t2t-tune, with the same flags.", hparams_range=None),
    flag.refused("job-dir", None, "It belonged to Cloud ML Engine. Use --output_dir."),
    *_obsolete("BLEU and error rates always come from decoding.", eval_run_autoregressive=False),
    *_obsolete(_TF_CONFIG, ps_job="/job:ps", worker_job="/job:localhost"),
    *_obsolete(_TF_CONFIG, std_server_protocol="grpc"),
    *_obsolete(_ML_ENGINE, cloud_mlengine_master_type=None, autotune_objective=None),
    *_obsolete(_ML_ENGINE, autotune_maximize=True, autotune_max_trials=10),
    *_obsolete(_ML_ENGINE, autotune_parallel_trials=1),
    *_obsolete(_ESTIMATOR, tpu_job_name=None, tpu_infeed_sleep_secs=0),
    *_obsolete(_ESTIMATOR, export_saved_model_api_version=1, use_guarantee_const_getter=False),
    *_obsolete(_ESTIMATOR, enable_graph_rewriter=False, disable_grappler_optimizations=False),
    *_obsolete(_ESTIMATOR, optionally_use_dist_strat=False),
    *_obsolete("The whole step is compiled. See --xla_compile.", xla_jit_level=-1),
    *_obsolete("GPU memory is allocated as it is needed.", worker_gpu_memory_fraction=0.95),
    *_obsolete("TensorFlow 2 has no such debugger. Try --run_eagerly.", tfdbg=False),
    *_obsolete("Use --profile.", dbgprofile=False),
    *_obsolete(_LOGS, logtostderr=False, alsologtostderr=False, log_dir="", verbosity="0"),
    *_obsolete(_CORPUS, timit_paths="", parsing_path=""),
]

# Those of `tensorflow_model_server`. None of the obsolete ones can change a response.
TF_SERVING_FLAGS = [
    *_obsolete(
        "Requests are always batched, as --max_batch_size, --batch_timeout_micros and "
        "--num_batch_threads say.",
        batching_parameters_file="",
        enable_batching=False,
        enable_per_model_batching_parameters=False,
    ),
    *_obsolete(
        "A version is always warmed up.",
        enable_model_warmup=True,
        num_request_iterations_for_warmup=0,
    ),
    *_obsolete("Metrics are always at /metrics.", monitoring_config_file=""),
    *_obsolete("grpc.health.v1 is always served.", enable_grpc_healthcheck_service=False),
    *_obsolete(
        "It only matters with --model_config_file.",
        allow_version_labels_for_unavailable_models=False,
        model_config_file_poll_wait_seconds=0,
    ),
    *_obsolete(
        "It only matters with --prefer_tflite_model.",
        num_tflite_interpreters_per_pool=1,
        num_tflite_pools=0,
    ),
    *_obsolete(
        "The server chooses this itself.",
        enable_profiler=True,
        enable_signature_method_name_check=False,
        flush_filesystem_caches=True,
        grpc_max_threads=0,
        num_load_threads=0,
        num_unload_threads=0,
        remove_unused_fields_from_bundle_metagraph=True,
        rest_api_num_threads=0,
        skip_initialize_tpu=False,
        tensorflow_inter_op_parallelism=0,
        tensorflow_intra_op_parallelism=0,
        tensorflow_session_config_file="",
        tensorflow_session_parallelism=0,
        thread_pool_factory_config_file="",
        xla_cpu_compilation_enabled=False,
        xla_gpu_compilation_enabled=False,
    ),
    *_refused("Start one t2t-server for each model.", model_config_file=""),
    *_refused(
        "Use --tls_cert_file and --tls_key_file.", ssl_config_file="", use_alts_credentials=False
    ),
    *_refused("Use --num_batch_threads, or leave the flag out.", platform_config_file=""),
    *_refused("The server listens on TCP only. Use --port.", grpc_socket_path=""),
    *_refused("Use a proxy that adds these headers.", rest_api_enable_cors_support=False),
    *_refused("The server loads the graph that has the tag serve.", saved_model_tags="serve"),
    *_refused(
        "For speed, export with --format=ctranslate2.",
        mixed_precision="",
        prefer_tflite_model=False,
    ),
    *_refused(
        "Responses use the typed fields, which tf.make_ndarray reads too.",
        enable_serialization_as_tensor_content=False,
    ),
]
