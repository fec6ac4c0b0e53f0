"""t2t-server: serves an export over TF Serving's protocols."""

import dataclasses
import os
from typing import Any

from absl import flags

from t2t import runtime
from t2t.bin import flag, legacy_flags, run_flags
from t2t.bin.command import Command
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.serving.server.options import Limits, Options


def _option(name: str, help: str, minimum: int | None = 0) -> flag.Flag:
    """The flag for a field of `Options` or `Limits`, which gives its type and its default."""
    default = getattr(Limits if hasattr(Limits, name) else Options, name)
    if isinstance(default, str):
        return flag.string(name, help, default)
    if isinstance(default, float):
        return flag.number(name, help, default, minimum)
    return flag.integer(name, help, default, minimum)


_FLAGS = [
    flag.path("model_base_path", "The --export_dir of t2t-exporter. Default: $AIP_STORAGE_URI."),
    _option("model_name", "The name that clients ask for."),
    _option("host", "The address to listen on, or 0.0.0.0 for all of them."),
    _option("port", "The port for gRPC, or 0 to turn gRPC off."),
    flag.integer("rest_api_port", "The same for REST. Default: $AIP_HTTP_PORT, or else 8501."),
    _option(
        "file_system_poll_wait_seconds",
        "The time between checks for a new version. With 0, the server checks only at the start.",
    ),
    _option("drain_seconds", "The time to finish requests on SIGTERM."),
    flag.path(
        "token_file", "A file with the token to require. Default: $T2T_SERVER_TOKEN, if set."
    ),
    flag.path("tls_cert_file", "A certificate chain in PEM, which puts both ports on TLS."),
    flag.path("tls_key_file", "The certificate's private key."),
    _option("decode_hparams", "Overrides an export's decode hparams, on CTranslate2 or JAX."),
    run_flags.BACKEND,
    flag.path("t2t_usr_dir", "Your Python package, for an encoder class or, on JAX, a model."),
    _option("max_body_bytes", "The maximum size of a request.", 1),
    _option("max_instances", "The maximum number of inputs per request.", 1),
    _option("max_input_length", "The maximum tokens per input or sentence. Default: the export's."),
    _option("max_enqueued_instances", "The maximum number of inputs that may wait for a batch.", 1),
    _option("max_batch_size", "The maximum number of inputs per batch.", 1),
    _option("batch_timeout_micros", "How long a batch may wait for clients to send again."),
    _option("rest_api_timeout_in_ms", "A REST request's deadline. gRPC clients set their own.", 1),
    flag.integer("num_batch_threads", "Batches to run at once. Default: one per core, up to 4.", 0),
    _option("max_num_load_retries", "How many times to retry a new version that fails to load."),
    _option("load_retry_interval_micros", "The time between those retries.", None),
    _option("grpc_channel_arguments", "gRPC's options, as in grpc.max_connection_age_ms=9."),
    _option("per_process_gpu_memory_fraction", "The share of GPU memory. Default: no limit."),
    *legacy_flags.TF_SERVING_FLAGS,
]


def _serve(values: flags.FlagValues) -> None:
    options = _options(values)
    for module in ("uvicorn", "starlette", "prometheus_client"):
        import_extra(module, "serving")
    if workers := values.num_batch_threads:
        os.environ["TF_NUM_INTEROP_THREADS"] = str(workers)
        os.environ["TF_NUM_INTRAOP_THREADS"] = str(max(runtime.cores() // workers, 1))
    runtime.share_cores_among_workers()
    # oneDNN caches code for each shape, and a server keeps seeing new shapes.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    runtime.choose_backend(values.backend)
    import_usr_dir(values.t2t_usr_dir)
    from t2t.serving.server import lifecycle

    lifecycle.run(options)


def _options(values: flags.FlagValues) -> Options:
    base_path = values.model_base_path or os.environ.get("AIP_STORAGE_URI")
    if not base_path:
        raise UserError("Give --model_base_path, the --export_dir of t2t-exporter. See --help.")
    rest_port = values.rest_api_port
    if rest_port is None:
        rest_port = os.environ.get("AIP_HTTP_PORT") or str(Options.rest_api_port)
        if not rest_port.isdecimal():
            raise UserError(f"AIP_HTTP_PORT is {rest_port!r}, which is not a port.")
    given = values.flag_values_dict()
    given |= {"model_base_path": base_path, "rest_api_port": int(rest_port)}
    given |= {"token": _token(values.token_file), "limits": _from_fields(Limits, given)}
    return _from_fields(Options, given)


def _from_fields(kind: Any, given: dict[str, Any]) -> Any:
    return kind(**{field.name: given[field.name] for field in dataclasses.fields(kind)})


def _token(path: str | None) -> str | None:
    """No flag takes the token itself, since other users of the machine can see a command line."""
    if path is not None:
        source, token = path, files.read_bytes(path).decode("utf-8-sig", "replace").strip()
    elif "T2T_SERVER_TOKEN" in os.environ:
        source, token = "T2T_SERVER_TOKEN", os.environ["T2T_SERVER_TOKEN"].strip()
    else:
        return None
    if not (token and token.isascii() and token.isprintable()):
        raise UserError(f"The token in {source} must be one line of ASCII, and not empty.")
    return token


COMMAND = Command(
    "t2t-server",
    "Serves the newest version of an export over TF Serving's gRPC and REST protocols.",
    _FLAGS,
    _serve,
)
