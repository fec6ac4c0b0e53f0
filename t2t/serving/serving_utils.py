"""Queries a served model from Python. docs/serving.md has examples.

Each `make_*_request_fn` returns a function for `predict`, which threads may share. `timeout_secs`
bounds one request with all its retries. A failure raises `ServerError`.
"""

import os
import urllib.parse
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from t2t.errors import UserError, import_extra
from t2t.inference.paragraphs import Paragraph
from t2t.serving.client import google_transport
from t2t.serving.client.codec import Output, codec_for, image_file
from t2t.serving.client.rest_transport import RestTransport
from t2t.serving.client.transport import Prediction, ServerError

__all__ = [
    "ServerError",
    "make_cloud_mlengine_request_fn",
    "make_grpc_request_fn",
    "make_rest_request_fn",
    "make_vertex_request_fn",
    "predict",
    "predict_picture",
]

RequestFn = Callable[[list[Any]], list[Prediction]]

_TIMEOUT_SECS, _RETRIES = 60, 4


def make_grpc_request_fn(
    servable_name: str,
    server: str,
    timeout_secs: float | None = _TIMEOUT_SECS,
    *,
    version: int | str | None = None,
    token: str | None = None,
    ca_file: str | None = None,
    retries: int = _RETRIES,
) -> RequestFn:
    """`server` is `host:port`, or `grpcs://host:port` for TLS. `version` is a number or a label."""
    import_extra("grpc", "serving")
    from t2t.serving.client.grpc_transport import GrpcTransport

    seconds = 86_400 if timeout_secs is None else timeout_secs  # Old code passes None.
    return GrpcTransport(servable_name, server, seconds, retries, ca_file, token, version)


def make_rest_request_fn(
    servable_name: str,
    server: str,
    timeout_secs: float = _TIMEOUT_SECS,
    *,
    version: int | str | None = None,
    token: str | None = None,
    ca_file: str | None = None,
    retries: int = _RETRIES,
) -> RequestFn:
    """`server` is `http://host:port` or `https://host:port`, optionally followed by a path."""
    parts = ["models", servable_name]
    if version not in (None, ""):
        parts += ["versions" if str(version).isdecimal() else "labels", str(version)]
    resource = "/".join(urllib.parse.quote(part, safe="") for part in parts)
    return RestTransport(resource, server, timeout_secs, retries, ca_file, token)


def make_vertex_request_fn(
    endpoint: str,
    credentials: Any = None,
    *,
    server: str | None = None,
    timeout_secs: float = _TIMEOUT_SECS,
    ca_file: str | None = None,
    retries: int = _RETRIES,
) -> RequestFn:
    """`endpoint` is `projects/P/locations/L/endpoints/E`. `server` replaces its region's address.

    `credentials` are google-auth's, or an access token. Without them, Google's own servers get
    the application's default credentials, and other servers get none.
    """
    regional = google_transport.vertex_server(endpoint)
    return google_transport.VertexTransport(
        endpoint, server or regional, timeout_secs, retries, ca_file, credentials=credentials
    )


def make_cloud_mlengine_request_fn(
    credentials: Any,
    model_name: str,
    version: str | None,
    *,
    project: str | None = None,
    server: str | None = None,
    timeout_secs: float = _TIMEOUT_SECS,
    ca_file: str | None = None,
    retries: int = _RETRIES,
) -> RequestFn:
    """Uses Cloud ML Engine's format. That service has closed, so give another `server`."""
    project = project or getattr(credentials, "project_id", None)
    resource = google_transport.ml_engine_resource(model_name, version, project)
    server = server or google_transport.ML_ENGINE_SERVER
    return google_transport.GoogleTransport(
        resource, server, timeout_secs, retries, ca_file, credentials=credentials
    )


def predict(
    inputs_list: Iterable[str], problem: Any, request_fn: RequestFn, *, split_sentences: bool = True
) -> list[tuple[Output, Any]]:
    """Returns each input's output and its score, a NumPy scalar; or its beams and their scores.

    `problem` gives the vocabulary: a problem after its `get_hparams`, or the path of an export.
    With None, the texts go as they are to the signature `text`. Otherwise, a model that was trained
    on single sentences gets each sentence separately, unless `split_sentences` is false.
    """
    texts = [] if isinstance(inputs_list, str | bytes) else list(inputs_list)
    texts = [one.decode("utf-8", "replace") if isinstance(one, bytes) else one for one in texts]
    if isinstance(inputs_list, str | bytes) or not all(isinstance(one, str) for one in texts):
        raise UserError('Give a list of strings, such as ["A dog runs."].')
    if problem is None:
        if not split_sentences:
            raise UserError(
                "The server decides whether a text is split. To turn that off, export with the "
                "decode hparam split_sentences=False."
            )
        return [(one["outputs"], one["scores"]) for one in request_fn(texts)]
    codec = codec_for(problem)
    parts = [codec.split(text, split_sentences) for text in texts]
    predictions = request_fn([codec.encode(one) for part in parts for one in part.sentences])
    answers = ((codec.decode(one["outputs"]), one["scores"]) for one in predictions)
    return [_joined(part, [next(answers) for _ in part.sentences]) for part in parts]


def predict_picture(
    image: str | os.PathLike[str] | bytes, request_fn: RequestFn
) -> tuple[Output, Any]:
    """Returns the label and the probability of an image, given as a path or as a file's bytes."""
    [found] = request_fn([image_file(image)])
    return found["outputs"], found["scores"]


def _joined(paragraph: Paragraph, answers: list[tuple[Output, Any]]) -> tuple[Output, Any]:
    if len(answers) == 1:
        return answers[0]
    if isinstance(answers[0][0], str):
        [(text, score)] = paragraph.join([[(str(output), score)] for output, score in answers])
        return text, np.float32(score)
    best = paragraph.join(
        [list(zip(beams, np.resize(scores, len(beams)), strict=True)) for beams, scores in answers]
    )
    return [text for text, _ in best], np.array([score for _, score in best], "float32")
