"""Large, compressed and needlessly complex requests, and the requests beside them."""

import base64
import gzip
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensorflow as tf

from t2t.io.example import serialize
from tests.serving.server.test_grpc import channel, refusal, request, stub
from tests.serving.server.test_rest import text

GZIP = {"Content-Encoding": "gzip"}
MEGABYTES = 3 * 2**20


def test_a_short_request_is_answered_while_long_ones_fill_the_workers(serve, export, until):
    server = serve(export, limits={"rest_api_timeout_in_ms": 20_000})
    backend = server.service.versions.current.servable.backend
    run, gate = backend.run, threading.Event()

    def slow_for_long(signature, inputs):
        if len(inputs["input"][0]) > 100:
            gate.wait()
        return run(signature, inputs)

    backend.run = slow_for_long
    with ThreadPoolExecutor(2) as pool:
        try:
            large = [pool.submit(server.texts, *["a b " * 40] * 64) for _ in range(2)]
            until(lambda: server.waiting > 64)
            assert server.texts("g")
        finally:
            gate.set()
    assert [len(one.result()) for one in large] == [64, 64]


def peak_memory_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", ["instances", "inputs", "parameters"])
@pytest.mark.parametrize("part", [b"[],", b"{},", b"0.5,", b'"ab",', b'[[["\\""]]],'])
def test_a_body_of_too_many_parts_is_refused_unparsed(serve, export, form, part):
    server = serve(export)
    body = b'{"%s": [%s0]}' % (form.encode(), part * (MEGABYTES // len(part)))
    (status, answer), peak = peak_memory_of(lambda: server.predict(body))
    assert status == 400 and peak < 6 * MEGABYTES
    assert "more than 16,640" in answer["error"] or "33,280 values" in answer["error"]


def test_brackets_and_quotes_in_a_text_are_not_parts(serve, export):
    texts = ['\\"' + "[{," * 9000 + "\\", "≛" * 99]  # In UTF-16, the second is all brackets.
    server = serve(export)
    for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
        body = json.dumps(text(*texts), ensure_ascii=False).encode(encoding)
        assert server.predict(body)[0] == 200


def field(number, content):
    size, varint = len(content), b""
    while size > 127:
        size, varint = size >> 7, varint + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + varint + bytes([size]) + content


def in_tensor(content):
    return field(2, field(1, b"input") + field(2, content))


@pytest.mark.parametrize(
    "content",
    [
        in_tensor(field(8, b"") * 40_000),  # Strings.
        in_tensor(field(15, b"") * 40_000),  # Variants.
        in_tensor(field(10, b"\x01" * 90_000)),  # Packed integers.
        field(3, b"") * 40_000,  # Names of outputs.
    ],
    ids=["strings", "variants", "integers", "filters"],
)
def test_a_message_of_too_many_fields_is_refused_unparsed(server, content):
    predict = channel(server).unary_unary("/tensorflow.serving.PredictionService/Predict")
    code, reason = refusal(predict, request().SerializeToString() + content)
    assert code == grpc.StatusCode.INVALID_ARGUMENT and "holds more than" in reason


def test_an_example_of_too_many_ids_is_refused_unparsed(serve, export):
    server, record = serve(export), serialize({"inputs": [3] * MEGABYTES})
    body = json.dumps({"instances": [{"b64": base64.b64encode(record).decode()}]}).encode()
    (status, _), peak = peak_memory_of(lambda: server.predict(body))
    assert status == 400 and peak < 9 * MEGABYTES


def test_a_model_of_arrays_takes_many_numbers_but_not_too_many_lists(serve, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 3], name="pixels")], autograph=False)
    def total(pixels):
        return {"total": tf.reduce_sum(pixels, [1, 2])}

    tf.saved_model.save(tf.Module(), tmp_path / "1", total)
    server = serve(tmp_path, limits={"max_body_bytes": 2**20, "max_instances": 2})
    assert server.predict({"instances": [[[1, 0, 1]] * 9000]}) == (200, {"predictions": [18000]})
    assert "lists" in server.predict({"instances": [[[]] * 200_000]})[1]["error"]


def test_a_body_may_be_compressed_with_gzip(server, decoded):
    body = json.dumps(text("g")).encode()
    for packed in [gzip.compress(body), gzip.compress(body[:9]) + gzip.compress(body[9:])]:
        status, answer = server.predict(packed, **GZIP)
        assert status == 200 and answer["predictions"][0]["outputs"] == decoded["g"]
    for broken in [body, gzip.compress(body)[:-4], gzip.compress(b"") * 999, b""]:
        status, answer = server.predict(broken, **GZIP)
        assert status == 400 and "gzip" in answer["error"]
    assert "not with br" in server.predict(body, **{"Content-Encoding": "br"})[1]["error"]
    assert stub(server).Predict(request(), compression=grpc.Compression.Gzip).outputs


def test_a_compressed_body_is_unpacked_only_up_to_the_limit(server):
    packed = gzip.compress(b" " * 10 * MEGABYTES)
    (status, _), peak = peak_memory_of(lambda: server.predict(packed, **GZIP))
    assert status == 413 and peak < MEGABYTES
    large = request([b" " * MEGABYTES])
    code, _ = refusal(stub(server).Predict, large, compression=grpc.Compression.Gzip)
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
