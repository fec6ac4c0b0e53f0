"""Exports of images, in plain TensorFlow and behind t2t-server."""

import base64
import contextlib
import functools
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import t2t
from t2t.bin import decoder, exporter, query_server
from t2t.data_generators.image_utils import LABEL, image_record
from t2t.io import images
from t2t.io.example import serialize
from tests.browser import browser  # noqa: F401
from tests.serving.server.conftest import Running, until  # noqa: F401
from tests.serving.server.test_page import shown
from tests.tasks.images.runs import image, write_images

pytestmark = pytest.mark.slow

PLAIN = """
import sys, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
found = model.signatures["image"](input=[tf.io.read_file(sys.argv[2])])
assert "t2t" not in sys.modules
print(found["outputs"].numpy()[0].decode())
"""


def exported(run, base, *flags):
    assert exporter.COMMAND.main([f"--output_dir={run}", f"--export_dir={base}", *flags]) == 0
    return str(next(base.iterdir()))


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


@pytest.fixture(scope="module")
def export(classifier, tmp_path_factory):
    return exported(classifier, tmp_path_factory.mktemp("exports"))


@pytest.fixture(scope="module")
def drawing(generator, tmp_path_factory):
    return exported(generator, tmp_path_factory.mktemp("exports"), "--decode_hparams=seed=5")


def test_both_signatures_of_a_classifier_give_the_decoders_answer(classifier, export):
    pixels, served = [image(seed) for seed in range(3)], tf.saved_model.load(export)
    expected = t2t.load(classifier).nbest(pixels)
    assert t2t.load(export).nbest(pixels) == expected
    found = served.signatures["image"](input=tf.constant(list(map(images.to_png, pixels))))
    records = [serialize(image_record(one, 0)) for one in pixels]
    default = served.signatures["serving_default"](input=tf.constant(records))
    classes = [one.decode() for one in found["classes"].numpy()[0]]
    for row, ranked in enumerate(expected):
        assert found["outputs"][row] == classes[default["outputs"][row, 0]] == ranked[0].text
        for answer in (found, default):
            chances = dict(zip(classes, answer["probabilities"][row].numpy(), strict=True))
            assert chances == pytest.approx(dict(ranked), abs=1e-5)
            assert float(answer["scores"][row]) == pytest.approx(ranked[0].score, abs=1e-5)


def test_it_loads_without_t2t(classifier, export, tmp_path):
    paths = write_images(tmp_path, "a.jpg")
    printed = subprocess.check_output([sys.executable, "-c", PLAIN, export, *paths], cwd=tmp_path)
    assert printed.decode().split() == t2t.load(classifier).decode(paths)


def test_the_client_gets_the_decoders_lines(classifier, export, command, tmp_path, monkeypatch):
    monkeypatch.delenv("T2T_SERVER_TOKEN", raising=False)
    *_, cut = write_images(tmp_path, "a.png", "b.jpg", "c.bmp", "d.png")
    Path(cut).write_bytes(Path(cut).read_bytes()[:200])
    expected, _ = command(decoder, output_dir=classifier, decode_from_file=tmp_path, status=2)
    with contextlib.closing(Running(Path(export).parent, grpc=True)) as server:
        rest, grpc = f"http://127.0.0.1:{server.port}", f"127.0.0.1:{server.grpc_port}"
        flags = {"servable_name": "m", "image_file": tmp_path, "timeout_secs": 120}
        for way in [{"server": rest}, {"server": grpc}, {"server": rest, "export_dir": export}]:
            rows, log = command(query_server, **flags, **way)
            assert rows == expected and "d.png" in log
        status, answer = server.predict({"signature_name": "image", "instances": [b64(b"text")]})
        assert status == 400 and "neither a PNG nor a JPEG" in answer["error"]


def test_a_served_generator_gives_the_decoders_image(generator, drawing):
    [cat] = t2t.load(generator).sample(["cat"], seed=5)
    assert (t2t.load(drawing).sample(["cat"])[0] == cat).all()
    with contextlib.closing(Running(Path(drawing).parent)) as server:
        _, answer = server.predict({"signature_name": "sample", "instances": ["dog", "cat"]})
        first, second = (images.read(base64.b64decode(x["b64"])) for x in answer["predictions"])
        assert (second == cat).all() and (first != cat).any()
        _, answer = server.predict({"instances": [b64(serialize({LABEL: [3]}))]})
        assert answer["predictions"][0]["outputs"] == cat.tolist()
        for body in [
            {"signature_name": "sample", "instances": ["dgo"]},
            {"instances": [b64(serialize({LABEL: [10]}))]},
        ]:
            status, answer = server.predict(body)
            assert status == 400 and "10 classes" in answer["error"]


def test_the_root_page_labels_and_draws(export, drawing, browser, until, tmp_path):  # noqa: F811
    [path] = write_images(tmp_path, "a.jpg")
    for version, field, typed, source, width in [
        (export, "files", path, "a.jpg", 32),
        (drawing, "input", "cat", "cat", 8),
    ]:
        with contextlib.closing(Running(Path(version).parent)) as server:
            browser.get(f"http://127.0.0.1:{server.port}/")
            until(browser.find_element("id", field).is_displayed)
            browser.find_element("id", field).send_keys(typed)
            browser.find_element("id", "run").click()
            assert until(lambda: shown(browser, ".source")) == [source]
            image = browser.find_element("css selector", ".image")
            assert until(functools.partial(image.get_property, "naturalWidth")) == width
            labels = t2t.load(export).decode([path]) if version == export else []
            assert shown(browser, ".output")[:1] == labels
