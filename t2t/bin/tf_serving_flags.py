"""The flags of `tensorflow_model_server` that t2t-server does not act on."""

from typing import Any

from t2t.bin import flag

# No answer depends on these.
_HARMLESS: dict[str, dict[str, Any]] = {
    "Requests are always batched.": {"enable_batching": False},
    "A version is always warmed up.": {
        "enable_model_warmup": True,
        "num_request_iterations_for_warmup": 0,
    },
    "Metrics are always at /metrics.": {"monitoring_config_file": ""},
    "grpc.health.v1 is always served.": {"enable_grpc_healthcheck_service": False},
    "It only matters with --model_config_file.": {
        "allow_version_labels_for_unavailable_models": False,
        "model_config_file_poll_wait_seconds": 0,
    },
    "It only matters with --prefer_tflite_model.": {
        "num_tflite_interpreters_per_pool": 1,
        "num_tflite_pools": 0,
    },
    "The server chooses this itself.": {
        "enable_profiler": True,
        "enable_signature_method_name_check": False,
        "flush_filesystem_caches": True,
        "grpc_max_threads": 0,
        "num_load_threads": 0,
        "num_unload_threads": 0,
        "remove_unused_fields_from_bundle_metagraph": True,
        "rest_api_num_threads": 0,
        "skip_initialize_tpu": False,
        "tensorflow_inter_op_parallelism": 0,
        "tensorflow_intra_op_parallelism": 0,
        "tensorflow_session_parallelism": 0,
        "xla_cpu_compilation_enabled": False,
        "xla_gpu_compilation_enabled": False,
    },
}
_REFUSED: dict[str, dict[str, Any]] = {
    "Give --max_batch_size and the flags beside it.": {
        "batching_parameters_file": "",
        "enable_per_model_batching_parameters": False,
    },
    "Start one t2t-server for each model.": {"model_config_file": ""},
    "Give --tls_cert_file and --tls_key_file.": {
        "ssl_config_file": "",
        "use_alts_credentials": False,
    },
    "Give --num_batch_threads, or leave the flag out.": {
        "platform_config_file": "",
        "tensorflow_session_config_file": "",
        "thread_pool_factory_config_file": "",
    },
    "The server listens on TCP only. Give --port.": {"grpc_socket_path": ""},
    "Put a proxy that adds these headers before the server.": {
        "rest_api_enable_cors_support": False
    },
    "The server loads the graph that has the tag serve.": {"saved_model_tags": "serve"},
    "For speed, export with --format=ctranslate2.": {
        "mixed_precision": "",
        "prefer_tflite_model": False,
    },
    "Answers are in the typed fields, which tf.make_ndarray reads too.": {
        "enable_serialization_as_tensor_content": False
    },
}

FLAGS = [
    make(name, default, reason)
    for make, groups in [(flag.obsolete, _HARMLESS), (flag.refused, _REFUSED)]
    for reason, group in groups.items()
    for name, default in group.items()
]
