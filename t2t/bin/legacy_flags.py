"""The flags of Tensor2Tensor's trainer, decoder and evaluator that t2t does not act on."""

from t2t.bin import flag

_TF_CONFIG = "TF_CONFIG describes the cluster."
_ML_ENGINE = "Cloud ML Engine closed in January 2025. Run t2t-trainer in a job of your own."
_ESTIMATOR = "It tuned Estimator on TensorFlow 1."
_LOGS = "Logs always go to standard error."
_CORPUS = "t2t lacks the problems that read it."

# Two of its data sets defined flags, which each command took and each run saved.
DATA_SET_FLAGS = [
    flag.obsolete(name, default, _CORPUS)
    for name, default in {
        "disable_ffmpeg": False,
        "wiki_revision_data_prefix": "",
        "wiki_revision_introduce_errors": True,
        "wiki_revision_max_equal_to_diff_ratio": 0.0,
        "wiki_revision_max_examples_per_shard": 0,
        "wiki_revision_max_page_size_exp": 26,
        "wiki_revision_num_dev_shards": 1,
        "wiki_revision_num_train_shards": 50,
        "wiki_revision_percent_identical_examples": 0.04,
        "wiki_revision_revision_skip_factor": 1.5,
        "wiki_revision_vocab_file": "",
    }.items()
]

FLAGS = [
    *DATA_SET_FLAGS,
    flag.refused("cloud_mlengine", False, _ML_ENGINE),
    flag.refused("hparams_range", None, "Run t2t-tune, with the same flags."),
    flag.refused("job-dir", None, "It belonged to Cloud ML Engine. Use --output_dir."),
    flag.obsolete(
        "eval_run_autoregressive", False, "BLEU and error rates always come from decoding."
    ),
    flag.obsolete("ps_job", "/job:ps", _TF_CONFIG),
    flag.obsolete("worker_job", "/job:localhost", _TF_CONFIG),
    flag.obsolete("std_server_protocol", "grpc", _TF_CONFIG),
    flag.obsolete("optionally_use_dist_strat", False, _ESTIMATOR),
    flag.obsolete("tpu_job_name", None, _ESTIMATOR),
    flag.obsolete("tpu_infeed_sleep_secs", 0, _ESTIMATOR),
    flag.obsolete("cloud_mlengine_master_type", None, _ML_ENGINE),
    flag.obsolete("autotune_objective", None, _ML_ENGINE),
    flag.obsolete("autotune_maximize", True, _ML_ENGINE),
    flag.obsolete("autotune_max_trials", 10, _ML_ENGINE),
    flag.obsolete("autotune_parallel_trials", 1, _ML_ENGINE),
    flag.obsolete("export_saved_model_api_version", 1, _ESTIMATOR),
    flag.obsolete("use_guarantee_const_getter", False, _ESTIMATOR),
    flag.obsolete("enable_graph_rewriter", False, _ESTIMATOR),
    flag.obsolete("disable_grappler_optimizations", False, _ESTIMATOR),
    flag.obsolete("xla_jit_level", -1, "The whole step is compiled. See --xla_compile."),
    flag.obsolete("worker_gpu_memory_fraction", 0.95, "GPU memory is taken as it is needed."),
    flag.obsolete("tfdbg", False, "TensorFlow 2 has no such debugger. Try --run_eagerly."),
    flag.obsolete("dbgprofile", False, "Use --profile."),
    flag.obsolete("logtostderr", False, _LOGS),
    flag.obsolete("alsologtostderr", False, _LOGS),
    flag.obsolete("log_dir", "", _LOGS),
    flag.obsolete("verbosity", "0", _LOGS),
    flag.obsolete("timit_paths", "", _CORPUS),
    flag.obsolete("parsing_path", "", _CORPUS),
]
