"""t2t-query-server: queries a served model."""

import functools
import os
from typing import Any

from absl import flags

from t2t import registry
from t2t.bin import flag
from t2t.bin.command import Command, require
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io.lines import read_lines

_FLAGS = [
    flag.string(
        "server", "The address: host:port for gRPC, or a grpcs://, http:// or https:// URL."
    ),
    flag.string("servable_name", "The model's name on the server."),
    flag.string("servable_version", "The number or label of a version. Default: the newest."),
    flag.string("vertex_endpoint", "A Vertex AI endpoint: projects/P/locations/L/endpoints/E."),
    flag.string("cloud_mlengine_model_name", "A model to query in Cloud ML Engine's format."),
    flag.string("cloud_mlengine_model_version", "That model's version, if not its default one."),
    flag.string("inputs_once", "One text to send. Without it, each line that you type is sent."),
    flag.path("decode_from_file", "A file with one input per line, or - for standard input."),
    flag.path("image_file", "An image, or a folder of images, to send to a classifier."),
    flag.path("decode_to_file", "The file for the outputs. Default: standard output."),
    flag.boolean("write_scores", "Follow each output in that file with a tab and its score."),
    flag.integer("batch_size", "The maximum number of lines per request.", 32, 1),
    flag.path("export_dir", "Send ids in this export's vocabulary. By default, text is sent."),
    flag.string("problem", "Send ids in this problem's vocabulary."),
    flag.path("data_dir", "The folder that holds the problem's vocabulary."),
    flag.path("t2t_usr_dir", "A Python package that registers your own problems."),
    flag.boolean(
        "split_sentences", "With ids, send sentences separately if the model needs it.", True
    ),
    flag.number("timeout_secs", "The deadline of a request. Default: 10, and 60 for a file."),
    flag.integer("retries", "How many times to retry if the server is busy or unreachable.", 4),
    flag.path("token_file", "A file with a bearer token. Default: $T2T_SERVER_TOKEN, if set."),
    flag.path("ca_file", "The certificates to trust, in PEM, instead of the system's."),
]


def _query(values: flags.FlagValues) -> None:
    from t2t.serving import serving_utils
    from t2t.serving.client import queries

    _at_most_one(values, "inputs_once", "decode_from_file", "image_file")
    reads_files = values.decode_from_file or values.image_file
    if (values.decode_to_file or values.write_scores) and not reads_files:
        raise UserError("--decode_to_file and --write_scores need --decode_from_file.")
    request_fn, problem = _request_fn(values), _vocabulary(values)
    predict = functools.partial(
        serving_utils.predict,
        request_fn=request_fn,
        problem=problem,
        split_sentences=values.split_sentences,
    )

    def label(path: str) -> Any:
        return predict([path])[0] if problem else serving_utils.predict_picture(path, request_fn)

    if values.image_file:
        queries.query_images(label, values.image_file, values.decode_to_file)
    elif values.decode_from_file:
        paths = values.decode_from_file, values.decode_to_file
        queries.query_file(predict, *paths, values.batch_size, values.write_scores)
    elif values.inputs_once:
        queries.query_once(predict, values.inputs_once)
    else:
        queries.query_interactively(predict)


def _request_fn(values: flags.FlagValues) -> Any:
    from t2t.serving import serving_utils

    _at_most_one(values, "servable_name", "vertex_endpoint", "cloud_mlengine_model_name")
    if values.servable_version:
        require(values, "servable_name")
    token, default = _token(values), 60 if values.decode_from_file else 10
    options = {name: getattr(values, name) for name in ("server", "ca_file", "retries")}
    options["timeout_secs"] = default if values.timeout_secs is None else values.timeout_secs
    if values.vertex_endpoint:
        return serving_utils.make_vertex_request_fn(values.vertex_endpoint, token, **options)
    if values.cloud_mlengine_model_name:
        return serving_utils.make_cloud_mlengine_request_fn(
            token, values.cloud_mlengine_model_name, values.cloud_mlengine_model_version, **options
        )
    require(values, "server", "servable_name")
    is_rest = values.server.lower().startswith(("http://", "https://"))
    make = serving_utils.make_rest_request_fn if is_rest else serving_utils.make_grpc_request_fn
    return make(values.servable_name, version=values.servable_version, token=token, **options)


def _token(values: flags.FlagValues) -> str | None:
    if values.token_file:
        return "\n".join(read_lines(values.token_file)).strip()
    return os.environ.get("T2T_SERVER_TOKEN", "").strip() or None


def _vocabulary(values: flags.FlagValues) -> Any:
    """Returns what `predict` takes as its problem."""
    from t2t.serving.client.codec import codec_for

    _at_most_one(values, "export_dir", "problem")
    import_usr_dir(values.t2t_usr_dir)
    if not (values.problem or values.data_dir):
        if values.export_dir:
            codec_for(values.export_dir)  # Reports a bad export now, not as an input's error.
        return values.export_dir or None
    require(values, "problem", "data_dir")
    problem = registry.problem(values.problem)
    problem.get_hparams(HParams(data_dir=values.data_dir))
    return problem


def _at_most_one(values: flags.FlagValues, *names: str) -> None:
    if len(given := [f"--{name}" for name in names if values[name].value]) > 1:
        raise UserError(f"Give only one of {' and '.join(given)}.")


COMMAND = Command(
    "t2t-query-server",
    "Sends a text, a file, images or what you type to a served model.",
    _FLAGS,
    _query,
)
