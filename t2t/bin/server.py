"""t2t-server: serves an export over TF Serving's protocols."""

import dataclasses
import os
from typing import Any

from absl import flags

from t2t import runtime
from t2t.bin import flag, legacy_flags
from t2t.bin.command import Command
from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.serving.server.options import Limits, Options

_LIMITS = {
    "max_body_bytes": "The largest request.",
    "max_instances": "The most inputs in one request.",
    "max_input_length": "The most tokens in one input or sentence. Default: the export's limit.",
    "max_enqueued_instances": "The most inputs that may wait. Requests past it are refused.",
    "max_batch_size": "The most inputs in one batch.",
    "batch_timeout_micros": "The longest that a batch waits for callers that were just answered.",
    "rest_api_timeout_in_ms": "A REST request's deadline. A gRPC request brings its own.",
}
_MAY_BE_ZERO = ("batch_timeout_micros", "max_input_length")

_FLAGS = [
    flag.path("model_base_path", "t2t-exporter's --export_dir. Default: $AIP_STORAGE_URI."),
    flag.string("model_name", "The name that clients ask for.", Options.model_name),
    flag.string("host", "The address to listen on. 0.0.0.0 is all of them.", Options.host),
    flag.integer("port", "The port for gRPC. 0 turns it off.", Options.port),
    flag.integer(
        "rest_api_port", "The port for REST. 0 turns it off. Default: $AIP_HTTP_PORT, or 8501."
    ),
    flag.number(
        "file_system_poll_wait_seconds",
        "How often to look for a new version. 0 looks only at the start.",
        Options.file_system_poll_wait_seconds,
    ),
    flag.number("drain_seconds", "How long SIGTERM waits for answers.", Options.drain_seconds),
    flag.path("token_file", "A token that clients must send. Default: $T2T_SERVER_TOKEN, or none."),
    flag.path("tls_cert_file", "A certificate chain in PEM. Both ports then speak TLS."),
    flag.path("tls_key_file", "The certificate's private key."),
    flag.string("decode_hparams", "Changes to a CTranslate2 export's search: beam_size=1.", ""),
    flag.path("t2t_usr_dir", "Your own code, if the problem has an encoder class of its own."),
    *(
        flag.integer(name, text, getattr(Limits, name), minimum=int(name not in _MAY_BE_ZERO))
        for name, text in _LIMITS.items()
    ),
    flag.integer("num_batch_threads", "Batches run at once. 0 is one a core, up to 4.", 0),
    flag.integer(
        "max_num_load_retries",
        "How often a new version that does not load is tried again.",
        Options.max_num_load_retries,
    ),
    flag.integer(
        "load_retry_interval_micros",
        "The time between those tries.",
        Options.load_retry_interval_micros,
        minimum=None,
    ),
    flag.string("grpc_channel_arguments", "Options of gRPC: grpc.max_connection_age_ms=2000.", ""),
    flag.number(
        "per_process_gpu_memory_fraction", "The share of a GPU's memory to use. 0 is any.", 0.0
    ),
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
    # oneDNN keeps code for each shape that it meets, and a server meets ever new ones.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    if values.t2t_usr_dir:
        from t2t.compat.usr_dir import import_usr_dir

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
    if not values.host:
        raise UserError("--host is empty. Give 127.0.0.1, or 0.0.0.0 for all addresses.")
    given: dict[str, Any] = values.flag_values_dict() | {
        "model_base_path": base_path,
        "rest_api_port": int(rest_port),
        "token": _token(values.token_file),
        "limits": Limits(**{name: getattr(values, name) for name in _LIMITS}),
    }
    return Options(**{one.name: given[one.name] for one in dataclasses.fields(Options)})


def _token(path: str | None) -> str | None:
    """No flag takes the token itself, since other users of the machine see a command's flags."""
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
