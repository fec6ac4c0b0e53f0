import base64
import contextlib
import math
import socket
import threading

import numpy as np
import pytest

from t2t import registry
from t2t.data_generators.text_problems import Text2TextProblem, VocabType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import example
from t2t.serving.serving_utils import (
    ServerError,
    make_rest_request_fn,
    make_vertex_request_fn,
    predict,
)


def ask(server, texts=("a",), problem=None, **options):
    return predict(texts, problem, make_rest_request_fn("m", server.url, **options))


def opened(problem):
    problem.get_hparams(HParams(data_dir=""))
    return problem


def features_sent(server):
    instances = server.requests[0].json["instances"]
    return [example.parse(base64.b64decode(one["input"]["b64"])) for one in instances]


def test_the_row_form_with_versions_labels_and_a_path(http_server):
    server = http_server()
    assert ask(server, ["é", b"b"], version=3) == [("É", -0.5), ("B", -0.5)]
    predict(["a"], None, make_rest_request_fn("a/b?", server.url + "/api/", version="stable"))
    assert ask(server, []) == []
    first, second = server.requests
    assert first.path == "/v1/models/m/versions/3:predict"
    assert first.json == {"signature_name": "text", "instances": ["é", "b"]}
    assert second.path == "/api/v1/models/a%2Fb%3F/labels/stable:predict"


def test_beams_binary_strings_and_numbers_that_json_lacks(http_server):
    body = b'{"predictions": [{"outputs": [{"b64": "/2E="}, "b"], "scores": [-1, -Infinity]}]}'
    [(outputs, scores)] = ask(http_server((200, body)))
    assert (outputs, scores.tolist()) == (["\ufffda", "b"], [-1, -math.inf])


def test_a_classifier_gets_the_label_that_its_parser_demands(http_server):
    server = http_server((200, {"predictions": [[[[1]]], [[[0]]]]}))  # One output, so no names.
    problem = opened(registry.problem("sentiment_sst_binary_characters"))
    results = ask(server, ["a", "b"], problem)
    assert [label for label, _ in results] == ["pos", "neg"]
    assert np.isnan(results[0][1])
    assert features_sent(server)[0] == {"inputs": [99, 1], "targets": [0]}


def test_a_language_model_takes_an_empty_prompt_and_gives_beams(http_server):
    row = {"outputs": [[99, 100, 1], [101, 1, 0]], "scores": [-1, -2]}
    server = http_server((200, {"predictions": [row]}))
    [(outputs, _)] = ask(server, [""], opened(registry.problem("languagemodel_ptb_characters")))
    assert (outputs, features_sent(server)) == (["ab", "c"], [{"targets": []}])


def test_features_that_a_users_problem_requires_are_filled(http_server):
    import tensorflow as tf

    class Tagged(Text2TextProblem):
        vocab_type = VocabType.CHARACTER

        def example_reading_spec(self):
            return super().example_reading_spec()[0] | {
                "weights": tf.io.FixedLenFeature([2], tf.float32),
                "tag": tf.io.FixedLenFeature([], tf.string),
                "optional": tf.io.FixedLenFeature([], tf.int64, 5),
            }, None

    server = http_server((200, {"predictions": [{"outputs": [1], "scores": 0}]}))
    ask(server, problem=opened(Tagged()))
    assert features_sent(server) == [{"inputs": [99, 1], "tag": [b""], "weights": [0, 0]}]


def test_many_inputs_are_split_and_keep_their_order(http_server):
    server, texts = http_server(), [f"t{n}" for n in range(600)]
    assert [text for text, _ in ask(server, texts)] == [text.upper() for text in texts]
    assert [len(one.json["instances"]) for one in server.requests] == [256, 256, 88]


def test_transient_failures_are_retried_with_growing_pauses(http_server, pauses):
    server = http_server(None, (502, b"<html>"), (503, {}), (429, {}, ("Retry-After", "7")))
    assert ask(server) == [("A", -0.5)]
    assert 0.125 <= pauses[0] <= 0.25 <= pauses[1] <= 0.5 <= pauses[2] <= 1
    assert pauses[3:] == [7]


def test_retries_end_with_their_number_or_at_the_deadline(http_server, pauses):
    server = http_server(usual=(503, {"error": "The queue is full."}))
    with pytest.raises(ServerError, match="UNAVAILABLE: The queue is full"):
        ask(server, retries=2)
    assert len(server.requests) == 3
    with pytest.raises(ServerError, match="RESOURCE_EXHAUSTED"):
        ask(http_server((429, {}, ("Retry-After", "3600"))))
    with socket.socket() as closed, pytest.raises(ServerError, match="refused"):
        closed.bind(("127.0.0.1", 0))
        predict(["a"], None, make_rest_request_fn("m", f"127.0.0.1:{closed.getsockname()[1]}"))
    assert len(pauses) == 2 + 0 + 4


@pytest.mark.parametrize(
    ("answer", "message", "is_mistake"),
    [
        ((404, {"error": "Servable not found"}), "NOT_FOUND: Servable not found", True),
        ((403, {"error": {"code": 403, "message": "No."}}), "PERMISSION_DENIED: No.", True),
        ((400, {"error": "a\x1b[2J\nb"}), r"INVALID_ARGUMENT: a \[2J b", True),
        ((500, b"Oops"), "INTERNAL: HTTP 500 Oops", False),
        ((200, {"error": "Prediction failed"}), "Prediction failed", False),
        (lambda request: request.socket.write(b"\0\0\x04\n") and None, "gRPC port", False),
        ((200, b"<html>"), "starts with b'<html>'", False),
        ((200, {"predictions": []}), "0 predictions for 1 inputs", False),
        ((200, {"predictions": [{"logits": 1}]}), "logits", False),
        ((200, {"predictions": [{"outputs": [5]}]}), "not text", False),
    ],
)
def test_permanent_failures_give_the_reason_at_once(http_server, answer, message, is_mistake):
    server = http_server(answer)
    with pytest.raises(ServerError, match=message) as caught:
        ask(server)
    assert (isinstance(caught.value, UserError), len(server.requests)) == (is_mistake, 1)


def test_the_deadline_holds_while_an_answer_trickles_in(http_server):
    over = threading.Event()

    def trickle(request):
        with contextlib.suppress(OSError):
            request.socket.write(b"HTTP/1.0 200 OK\r\n\r\n")
            for _ in range(3000):
                if not over.wait(0.02):
                    request.socket.write(b" ")

    with pytest.raises(ServerError, match="DEADLINE_EXCEEDED"):
        ask(http_server(trickle), timeout_secs=0.2)
    over.set()


def test_a_token_stays_with_its_server(http_server):
    other = http_server()
    server = http_server((307, b"", ("Location", other.url)))
    with pytest.raises(ServerError, match=f"redirects to {other.url}"):
        ask(server, token="secret")
    assert (server.requests[0].headers["Authorization"], other.requests) == ("Bearer secret", [])


def test_tls_is_verified(http_server, certificate, pauses):
    server = http_server(tls=certificate)
    with pytest.raises(ServerError, match="CERTIFICATE_VERIFY_FAILED"):
        ask(server)
    assert pauses == server.requests == []
    assert ask(server, ca_file=certificate.file) == [("A", -0.5)]


def test_mistakes_are_named_before_anything_is_sent(http_server, certificate, tmp_path):
    plain, secure = http_server(), http_server(tls=certificate)
    for server, options, message in [
        (plain, {"ca_file": certificate.file}, "https://"),
        (secure, {"ca_file": certificate.key}, "no certificate"),
        (plain, {"token": "a\r\nX-Other: b"}, "printable ASCII"),
        (plain, {"timeout_secs": 0}, "timeout_secs"),
        (plain, {"texts": "one string"}, "list of strings"),
        (plain, {"problem": tmp_path}, "no vocabulary"),
    ]:
        with pytest.raises(UserError, match=message):
            ask(server, **options)
    for address in ("ftp://127.0.0.1", "127.0.0.1:port", "http://user:word@127.0.0.1", ""):
        with pytest.raises(UserError, match="host:port"):
            make_rest_request_fn("m", address)
    assert plain.requests == secure.requests == []


def test_a_token_leaves_this_machine_unencrypted_only_on_request(http_server, monkeypatch):
    server = http_server()
    monkeypatch.setattr("t2t.serving.client.transport.is_loopback", lambda host: False)
    with pytest.raises(UserError, match="unencrypted"):
        ask(server, token="secret")
    with pytest.raises(UserError, match="unencrypted"):
        make_vertex_request_fn("projects/p/locations/l/endpoints/1", object(), server=server.url)
    assert not server.requests
    monkeypatch.setenv("T2T_ALLOW_UNENCRYPTED_TOKEN", "1")
    assert ask(server, token="secret")
