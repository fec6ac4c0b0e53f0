"""Images of more than 8 bits keep their data set's scale, from datagen to an export."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import t2t
from t2t.bin import datagen, exporter
from t2t.errors import UserError
from tests.tasks.images.runs import write_run

pytestmark = pytest.mark.slow


def test_decoding_and_serving_use_the_range_of_the_data(tmp_path, command):
    levels = np.random.default_rng(0).integers(256, size=(4, 8, 8), dtype="uint8")
    levels[:, 0, :2] = 0, 255
    deep = np.rint(levels * (4095 / 255)).astype("uint16")
    for number, values in enumerate(deep):
        (folder := tmp_path / "images" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(folder / f"{number}.png")
    run = tmp_path / "run"
    command(datagen, problem="image_folder", data_dir=run, source=tmp_path / "images")
    write_run(run, "image_folder", "basic_fc_relu", "basic_fc_small", "hidden_size=8")
    description = run / "vocab.image_folder.json"
    assert json.loads(description.read_text()).get("pixel_range") == [0, 4095]
    description.unlink()

    dim = levels[0] // 2  # It is not stretched to the whole range.
    values = np.rint(dim * (4095 / 255))
    Image.fromarray(values.astype("uint16")).save(png := tmp_path / "dim.png")
    Image.fromarray(values.astype("float32")).save(tiff := tmp_path / "dim.tif")
    Image.fromarray(np.full((8, 8), 60_000, "uint16")).save(far := tmp_path / "far.png")
    model = t2t.load(run)
    [expected] = model.nbest([dim])
    for source in (png, tiff, values):
        assert model.nbest([source]) == [expected]
    with pytest.raises(UserError, match="0 to 4095"):
        model.decode([far])

    from t2t.serving.client.codec import image_file

    command(exporter, output_dir=run, export_dir=tmp_path / "exports")
    served = tf.saved_model.load(str(next((tmp_path / "exports").iterdir())))
    found = served.signatures["image"](input=[bytes(image_file(path)) for path in (png, tiff)])
    assert found["scores"].numpy() == pytest.approx([expected[0].score] * 2, abs=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="0 to 4095"):
        served.signatures["image"](input=[far.read_bytes()])
