import base64
import json
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.serving.serving_utils import ServerError, make_grpc_request_fn, predict

ORIGINAL = json.loads((Path(__file__).parent / "original.json").read_text())
HELLO = {"outputs": ["Grüße"], "scores": [-1.5]}


@pytest.mark.parametrize("name", ORIGINAL["requests"])
def test_requests_are_the_bytes_that_the_original_sends(grpc_server, name):
    # Its greedy search writes on after EOS.
    ids = np.array([[106, 107, 1, 70, 1], [99, 1, 0, 0, 0]])
    server = grpc_server({"outputs": ids, "scores": [-0.25, -2.0]})
    problem = registry.problem(name)
    problem.get_hparams(HParams(data_dir=""))
    results = predict(ORIGINAL["texts"], problem, make_grpc_request_fn("m", server.address, 60))
    assert server.requests[0].SerializeToString() == base64.b64decode(ORIGINAL["requests"][name])
    assert results == [("hi", -0.25), ("a", -2.0)]
    assert type(results[0][1]) is np.float32


def test_text_with_beams_a_version_and_a_token_over_tls(grpc_server, certificate):
    beams = {"outputs": [["Grüße", "b"]], "scores": [[-1.0, -2.0]]}
    server = grpc_server(beams, HELLO, tls=certificate)
    options = {"ca_file": certificate.file, "token": "secret"}
    ask = make_grpc_request_fn("m", server.address, version=7, **options)
    [(outputs, scores)] = predict(["狗\0"], None, ask)
    assert (outputs, scores.tolist()) == (["Grüße", "b"], [-1, -2])
    assert server.metadata["authorization"] == "Bearer secret"
    predict(["a"], None, make_grpc_request_fn("m", server.address, version="canary", **options))
    first, second = server.requests
    assert first.inputs["input"].string_val == ["狗\0".encode()]
    assert (first.model_spec.signature_name, first.model_spec.version.value) == ("text", 7)
    assert second.model_spec.version_label == "canary"


def test_an_unknown_certificate_fails_at_once(grpc_server, certificate, pauses):
    server = grpc_server(HELLO, tls=certificate)
    with pytest.raises(ServerError, match=r"(?i)certificate"):
        predict(["a"], None, make_grpc_request_fn("m", server.address))
    assert pauses == server.requests == []


def test_only_transient_failures_are_retried(grpc_server, pauses):
    refusal = "NOT_FOUND", "Servable not found for request: Latest(m)"
    server = grpc_server(
        ("UNAVAILABLE", "Draining."), ("RESOURCE_EXHAUSTED", "Busy."), HELLO, refusal
    )
    ask = make_grpc_request_fn("m", server.address)
    assert predict(["a"], None, ask) == [("Grüße", -1.5)]
    with pytest.raises(grpc.RpcError, match=r"NOT_FOUND: Servable not found") as caught:
        predict(["a"], None, ask)
    assert (caught.value.code(), caught.value.details()) == (grpc.StatusCode.NOT_FOUND, refusal[1])
    assert isinstance(caught.value, UserError)
    with pytest.raises(ServerError, match="larger than max"):
        predict(["a" * 5_000_000], None, ask)
    assert (len(server.requests), len(pauses)) == (4, 2)


def test_a_silent_server_meets_the_deadline(grpc_server, pauses):
    over = threading.Event()
    server = grpc_server(lambda: over.wait(60) and HELLO)
    with pytest.raises(ServerError, match=r"DEADLINE_EXCEEDED.*timeout_secs"):
        predict(["a"], None, make_grpc_request_fn("m", server.address, 0.1))
    over.set()
    assert not pauses


def test_outputs_of_unequal_length_are_an_error(grpc_server):
    server = grpc_server({"outputs": ["a", "b"], "scores": [0.0]})
    with pytest.raises(ServerError, match="common batch size"):
        predict(["a", "b"], None, make_grpc_request_fn("m", server.address))
