import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import t2t
from t2t.io.example import serialize


def example(**features):
    return {"b64": base64.b64encode(serialize(features)).decode()}


def text(*instances):
    return {"signature_name": "text", "instances": instances}


def test_text_gives_what_the_decoder_gives(server, decoded):
    assert server.texts(*decoded) == list(decoded.values())


@pytest.mark.parametrize(
    "body",
    [
        {"instances": ["a b c", {"b64": "Zw=="}]},
        {"instances": [{"input": "a b c"}, {"input": {"b64": "Zw=="}}]},
        {"inputs": ["a b c", "g"]},
        {"inputs": {"input": ["a b c", "g"]}},
    ],
)
def test_rows_get_rows_and_columns_get_columns(server, decoded, body):
    status, answer = server.predict(body | {"signature_name": "text"})
    if "instances" in body:
        assert [set(row) for row in answer["predictions"]] == [{"outputs", "scores"}] * 2
        outputs = [row["outputs"] for row in answer["predictions"]]
    else:
        assert len(answer["outputs"]["scores"]) == 2
        outputs = answer["outputs"]["outputs"]
    assert (status, outputs) == (200, [decoded["a b c"], decoded["g"]])


def test_examples_give_ids_and_what_follows_an_eos_is_ignored(server, export, decoded):
    plain = example(inputs=[3, 4, 5, 1], batch_prediction_key=[7])
    padded = example(inputs=[3, 4, 5, 1, *[10**6] * 99], batch_prediction_key=[7])
    first, second = server.predict({"instances": [plain, padded]})[1]["predictions"]
    assert first == second | {"scores": pytest.approx(second["scores"], abs=1e-4)}
    assert first["batch_prediction_key"] == [7]
    encoder = t2t.load(export).experiment.encoders["targets"]
    assert encoder.decode(first["outputs"], strip_extraneous=True) == decoded["a b c"]


def test_an_answer_is_not_padded_to_its_batch_mates(serve, export, until):
    server = serve(export)
    short, long = ({"instances": [example(inputs=[3] * n + [1])]} for n in (1, 30))
    alone = server.predict(short)[1]["predictions"][0]["outputs"]
    with ThreadPoolExecutor(3) as pool, server.held() as begun:
        pool.submit(server.predict, short)
        until(lambda: begun)
        answers = [pool.submit(server.predict, body) for body in (short, long)]
        until(lambda: server.waiting == 2)
    together, other = (one.result()[1]["predictions"][0]["outputs"] for one in answers)
    assert begun == [1, 2] and together == alone and len(other) > len(alone)


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (b"", 400, "JSON Parse error"),
        (b'{"instances": ["\xff"]}', 400, "JSON Parse error"),
        (b"[" * 50_000, 400, "more than 32 levels"),
        (b'{"instances": %s}' % (b"[" * 32 + b"]" * 32), 400, "more than 32 levels"),
        (b'{"instances": [%s]}' % (b"9" * 5000), 400, "JSON Parse error"),
        (b"[]", 400, 'either "instances" or "inputs"'),
        ({"instances": [], "inputs": []}, 400, 'either "instances" or "inputs"'),
        (text("a") | {"beam_size": 1}, 400, "not 'beam_size'. It goes into"),
        (text("a") | {"parameters": {"temperature": 1}}, 400, "not 'temperature'"),
        (text("a") | {"parameters": "beam_size=1"}, 400, "must be an object"),
        (text("a") | {"parameters": {"signature_name": "other"}}, 400, "two different signatures"),
        ({"signature": "text", "instances": ["a"]}, 400, "Did you mean signature_name"),
        (b'{"signature_name": "text", "inputs": ["a"], "inputs": ["b"]}', 400, "appears twice"),
        ({"instances": "a"}, 400, "must be a list"),
        ({"signature_name": 1, "instances": ["a"]}, 400, "must be a string"),
        ({"signature_name": "txet", "instances": ["a"]}, 400, "Did you mean text"),
        ({"instances": ["A dog runs."]}, 400, 'give "signature_name": "text"'),
        ({"instances": [example(inputs=[3, 1]), example(inputs=[11])]}, 400, "1: it has an id"),
        ({"instances": [example(inputs=[-1, 1])]}, 400, "outside the vocabulary of 11"),
        ({"instances": [example(inputs=["a"])]}, 400, "no int64 feature 'inputs'"),
        ({"instances": [example(inputs=[1], batch_prediction_key=["a"])]}, 400, "b'a'"),
        ({"instances": [example(inputs=[3] * 50 + [1])]}, 400, "51 tokens"),
        (text(), 400, "0 instances"),
        (text(*"a" * 21), 400, "--max_instances=20"),
        (text(7), 400, "DT_STRING"),
        (text("\ud800"), 400, "DT_STRING"),
        (text({"b64": "?"}), 400, "DT_STRING"),
        (text({"b64": "/w=="}), 400, "cannot be encoded"),
        (text({"inputs": "a"}), 400, "keys ['input']"),
        (text(["a"]), 400, "shape [-1], not [1, 1]"),
        (text(["a"], "b"), 400, "not all of one length"),
        (text("a " * 50), 400, "51 tokens, above --max_input_length=50"),
        (text("a" * 9000), 400, "9000 bytes"),
        (text("a" * 100_000), 413, "--max_body_bytes=100000"),
    ],
)
def test_a_bad_request_is_refused_with_its_reason(server, body, status, reason):
    found, answer = server.predict(body)
    assert found == status and reason in answer["error"]


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text("ab=\ud800", max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["b64", "input"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=80)
@given(st.sampled_from(["", "text"]), st.sampled_from(["instances", "inputs"]), VALUES)
def test_no_json_makes_the_server_fail(server, name, form, value):
    assert server.predict({"signature_name": name, form: value})[0] in (200, 400)


def test_a_large_body_is_refused_unread_and_a_chunked_one_as_it_grows(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            b"POST /v1/models/m:predict HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert server.predict(iter([b" " * 60_000] * 2))[0] == 413


def test_bodies_that_never_end_cannot_fill_the_memory(serve, export, until):
    server = serve(export, limits={"max_body_bytes": 1000})
    connections = [server.connect() for _ in range(32)]
    for connection in connections:
        connection.request("POST", "/v1/models/m:predict", b" " * 999, {"Content-Length": "1000"})
    until(lambda: server.service._held_bytes == 32 * 999)
    assert server.predict(text("a"))[0] == 503
    for connection in connections:
        connection.close()
    until(lambda: server.predict(text("a"))[0] == 200)


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        ("/v1/models/x:predict", 404, "Servable not found for request: Latest(x)"),
        ("/v1/models/m/versions/2:predict", 404, "Servable not found for request: Specific(m, 2)"),
        ("/v1/models/m/labels/a:predict", 400, "Unrecognized servable version label: a"),
        ("/v1/models/m:classify", 501, "only the method predict"),
        ("/v1/models/m:guess", 400, "Malformed request: POST /v1/models/m:guess"),
        ("/v1/models/x", 404, "Could not find any versions of model x"),
        ("/v1/models/m/versions/2", 404, "Could not find version 2 of model m"),
        ("/v1/models/x/metadata", 404, "Servable not found"),
        ("/elsewhere", 404, "no GET /elsewhere"),
    ],
)
def test_a_wrong_path_gets_tf_servings_error(server, path, status, reason):
    found, answer = server.ask(path, text("a") if ":" in path else None)
    assert found == status and reason in answer["error"]


def test_status_and_metadata_have_tf_servings_form(server):
    available = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    status = {"model_version_status": [{"version": "1", **available}]}
    assert server.ask("/v1/models/m") == server.ask("/v1/models/m/versions/1") == (200, status)
    _, answer = server.ask("/v1/models/m/versions/1/metadata")
    assert answer["model_spec"] == {"name": "m", "signature_name": "", "version": "1"}
    signatures = answer["metadata"]["signature_def"]["signature_def"]
    assert set(signatures) == {"serving_default", "text"}
    assert signatures["text"]["outputs"]["outputs"] == {
        "dtype": "DT_STRING",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False},
        "name": "",
    }


def test_vertex_ais_routes(serve, export, decoded, monkeypatch):
    monkeypatch.setenv("AIP_PREDICT_ROUTE", "/v1/models/their.name:predict")
    monkeypatch.setenv("AIP_HEALTH_ROUTE", "/v1/models/their.name")
    server = serve(export / "1")
    assert server.ask("/v1/models/their.name") == (200, {"status": "SERVING"})
    assert server.ask("/v1/endpoints/1/deployedModels/2")[0] == 200
    body = {"instances": ["g"], "parameters": {"signature_name": "text"}}
    for path in [
        "/v1/models/their.name:predict",
        "/v1/endpoints/1/deployedModels/2:predict",
        "/v1/projects/p/locations/l/endpoints/1:predict?$alt=json",
        "/v1/projects/p/locations/l/endpoints/1:rawPredict",
        "/v1/projects/p/models/m/versions/1:predict",
    ]:
        assert server.ask(path, body)[1]["predictions"][0]["outputs"] == decoded["g"]
    _, answer = server.ask("/v1/projects/p/models/x:predict", body)
    assert answer["error"]["status"] == "NOT_FOUND" and "Latest(x)" in answer["error"]["message"]


def test_a_token_guards_all_but_health_and_the_page(serve, export):
    server = serve(export, token="sesame")
    for header in ["", "sesame", "Bearer", "Bearer sesam", "Basic sesame", "Bearer sésame"]:
        assert server.predict(text("a"), Authorization=header)[0] == 401
    for path in ["/v1/models/m", "/v1/models/m/metadata", "/metrics"]:
        assert server.ask(path)[0] == 401
        assert server.ask(path, Authorization="bearer sesame")[0] == 200
    assert server.texts("a", Authorization="Bearer sesame")
    assert server.ask("/health")[0] == server.ask("/")[0] == 200


def samples(server):
    families = text_string_to_metric_families(server.ask("/monitoring/prometheus/metrics")[1])
    return {
        (one.name, one.labels.get("code")): one.value for each in families for one in each.samples
    }


def test_metrics_count_outcomes_and_batches(serve, export):
    server = serve(export)
    server.texts("a", "b")
    server.predict(b"{")
    found = samples(server)
    assert found["t2t_requests_total", "OK"] == found["t2t_requests_total", "INVALID_ARGUMENT"] == 1
    assert found["t2t_batch_size_sum", None] == 2 and found["t2t_model_version", None] == 1


def test_a_full_queue_refuses_and_work_that_nobody_awaits_is_dropped(serve, export, until):
    server = serve(export, limits={"max_instances": 2, "max_enqueued_instances": 2})
    with ThreadPoolExecutor(1) as pool, server.held() as begun:
        first = pool.submit(server.texts, "a")
        until(lambda: begun)
        impatient = server.connect()
        impatient.request("POST", "/v1/models/m:predict", json.dumps(text("a", "b")))
        until(lambda: server.waiting == 2)
        status, answer = server.predict(text("c"))
        assert status == 503 and "queue is full" in answer["error"]
        impatient.close()
        until(lambda: server.waiting == 0)
    assert first.result() and begun == [1]
    assert samples(server)["t2t_requests_total", "CANCELLED"] == 1


def test_a_request_ends_at_its_deadline(serve, export):
    server = serve(export, limits={"rest_api_timeout_in_ms": 50})
    with server.held():
        assert [server.predict(text("a"))[0] for _ in range(2)] == [504, 504]
        assert server.waiting == 0


def test_a_fault_of_the_server_is_logged_and_not_sent_to_the_client(serve, export, caplog):
    server = serve(export)
    server.service.versions.current.servable.backend.run = lambda *_: {}["a secret"]
    status, answer = server.predict(text("a"))
    assert status == 500 and "secret" not in answer["error"] and "a secret" in caplog.text


def test_beams_can_be_asked_of_a_ctranslate2_export(serve, export):
    server = serve(export, decode_hparams="return_beams=True")
    [found] = t2t.load(export).nbest(["a b"], beam_size=3, alpha=2.0, extra_length=4)
    assert server.texts("a b", "") == [[one.text for one in found], [""] * 3]


def test_a_language_model_continues_prompts_of_any_length(serve, make_export):
    export = make_export(encoders={"inputs": None}, beam_size=1)
    prompts = ["a", "b c d über", " ", "g f"]
    expected = t2t.load(export).decode(prompts, beam_size=1, extra_length=4)
    assert serve(export).texts(*prompts) == expected and any(expected)
