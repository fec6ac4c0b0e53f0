import base64
import gc
import json
import tarfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import t2t
from t2t.errors import UserError
from t2t.io.example import serialize
from t2t.serving.server import loading
from t2t.serving.server.options import Options
from t2t.text.class_label_encoder import ClassLabelEncoder


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


def examples(*rows):
    return {"instances": [b64(serialize({"inputs": ids})) for ids in rows]}


@pytest.fixture(scope="module")
def image_model(tmp_path_factory):
    """A model of other types and shapes than text has."""

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "input")], autograph=False)
    def mirror(images):
        def one(png):
            return tf.io.encode_png(tf.io.decode_png(png)[:, ::-1])

        return {"image_bytes": tf.map_fn(one, images)}

    specs = [tf.TensorSpec([None, None], tf.uint8, "pixels"), tf.TensorSpec([None], name="gain")]

    @tf.function(input_signature=specs, autograph=False)
    def brighten(pixels, gain):
        return {"values": tf.cast(pixels, tf.float32) * gain[:, None], "is_dark": gain < 1}

    base = tmp_path_factory.mktemp("images")
    tf.saved_model.save(tf.Module(), base / "1", {"mirror": mirror, "serving_default": brighten})
    return base


def test_bytes_go_in_and_out_and_a_bad_image_fails_alone(serve, image_model, until):
    server = serve(image_model)
    pixels = np.arange(6, dtype="uint8").reshape(2, 3, 1)
    good, bad = (
        {"signature_name": "mirror", "instances": [b64(content)]}
        for content in (tf.io.encode_png(pixels).numpy(), b"no image")
    )
    with ThreadPoolExecutor(3) as pool, server.held() as begun:
        pool.submit(server.predict, good)
        until(lambda: begun)
        answers = [pool.submit(server.predict, body) for body in (good, bad)]
        until(lambda: server.waiting == 2)
    (_, answer), (status, refusal) = (one.result() for one in answers)
    mirrored = tf.io.decode_png(base64.b64decode(answer["predictions"][0]["b64"]))
    assert mirrored.numpy().tolist() == pixels[:, ::-1].tolist()
    assert status == 400 and refusal["error"].startswith("Unknown image file format")
    assert begun == [1, 2, 1, 1]


def test_several_inputs_of_numbers(serve, image_model):
    server = serve(image_model, grpc=True)
    rows = [{"pixels": [1, 2.0], "gain": 0.1}, {"pixels": [0, 255], "gain": 2}]
    assert server.predict({"instances": rows})[1]["predictions"] == [
        {"values": [0.1, 0.2], "is_dark": True},
        {"values": [0, 510], "is_dark": False},
    ]
    for pixels, gain in [([256], 1), ([-1], 1), ([1.5], 1), ([True], 1), ([1], "1"), ([1], 1e99)]:
        assert server.predict({"instances": [{"pixels": pixels, "gain": gain}]})[0] == 400
    assert server.predict({"inputs": {"pixels": [[1]], "gain": [1, 2]}})[0] == 400
    assert server.predict({"instances": [[1]]})[0] == 400

    inputs = {"pixels": np.array([[1, 2, 3]], "uint8"), "gain": np.array([2], "float32")}
    request = predict_pb2.PredictRequest(
        model_spec={"name": "m"}, inputs={k: tf.make_tensor_proto(v) for k, v in inputs.items()}
    )
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        outputs = (
            prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request).outputs
        )
    assert tf.make_ndarray(outputs["values"]).tolist() == [[2, 4, 6]]
    assert outputs["is_dark"].bool_val == [False]


def test_a_closed_version_leaves_no_graph(image_model):
    servable = loading.load(str(image_model / "1"), Options(""))
    graph = weakref.ref(servable.backend._session.graph)
    servable.backend.close()
    del servable
    gc.collect()
    assert graph() is None


def test_what_cannot_be_served_is_named(image_model, tmp_path):
    with pytest.raises(UserError, match="Give --decode_hparams to t2t-exporter"):
        loading.load(str(image_model / "1"), Options("", decode_hparams="beam_size=1"))
    (tmp_path / "saved_model.pb").write_bytes((image_model / "1/saved_model.pb").read_bytes()[:999])
    with pytest.raises(UserError, match="TensorFlow cannot load"):
        loading.load(str(tmp_path), Options(""))


@pytest.mark.slow
def test_an_export_of_tensor2tensor_answers_a_batch_as_it_does_each_alone(serve, tmp_path):
    with tarfile.open(Path(__file__).with_name("original_export.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    recorded = json.loads((tmp_path / "expected.json").read_text())
    recorded = [one for one in recorded if one["outputs"][-1] == 1]
    assert len({len(one["outputs"]) for one in recorded}) > 1
    server = serve(tmp_path)
    # TF Serving would pad each with its first id.
    _, answer = server.predict(examples(*(one["inputs"] + one["inputs"][:1] for one in recorded)))
    width = max(len(one["outputs"]) for one in recorded)
    for found, one in zip(answer["predictions"], recorded, strict=True):
        assert found["outputs"] == one["outputs"] + [0] * (width - len(one["outputs"]))
        assert found["scores"] == pytest.approx(one["scores"], abs=1e-3)
    status, answer = server.predict(examples([99, 1]))
    assert status == 400 and "is not in [0, 12)" in answer["error"] and len(answer["error"]) < 99


@pytest.mark.slow
def test_t2ts_saved_model_gives_what_the_decoder_gives(serve, make_export, decoded):
    base = make_export("saved_model")
    expected = t2t.load(base.parent).decode(decoded, beam_size=3, alpha=2.0, extra_length=4)
    server = serve(base)
    assert server.texts(*decoded) == expected
    del server.service.versions.current.servable.backend.signatures["text"]
    assert server.texts(*decoded) == expected  # Now through the encoders in Python.


@pytest.mark.slow
def test_a_classifier_is_answered_in_python_as_in_its_graph(serve, make_export):
    labels = {"targets": ClassLabelEncoder(["no", "maybe", "sí"])}
    server = serve(make_export("saved_model", labels, "transformer_encoder"))
    body = {"signature_name": "text", "instances": ["a b", " ", "g", "über c d"]}
    status, in_graph = server.predict(body)
    assert status == 200 and in_graph["predictions"][0]["classes"] == ["no", "maybe", "sí"]
    del server.service.versions.current.servable.backend.signatures["text"]
    in_python = server.predict(body)[1]["predictions"]
    for found, expected in zip(in_python, in_graph["predictions"], strict=True):
        assert found == {key: pytest.approx(value, abs=1e-5) for key, value in expected.items()}
