"""Drawing and completing images, from t2t-decoder and from Python."""

import subprocess
import sys

import numpy as np
import pytest

import t2t
from t2t import registry
from t2t.bin import decoder
from t2t.data_generators.datasets.cifar import ImageCifar10PlainGenFlat
from t2t.errors import UserError
from t2t.io import images
from t2t.tasks.images.sample_files import contact_sheet
from tests.tasks.images.runs import SMALL, image, write_dev_split, write_images, write_run


@pytest.fixture(scope="module")
def model(generator):
    return t2t.load(generator)


def written(rows):
    return np.stack([images.read(path) for path, *_ in rows])


def test_a_sheet_has_each_image_in_its_place():
    pixels = np.arange(3 * 4 * 5).reshape(3, 4, 5, 1)
    sheet = contact_sheet(pixels)
    assert sheet.shape == (14, 16, 1) and (sheet == 255).sum() == sheet.size - pixels.size
    np.testing.assert_array_equal([sheet[2:6, 2:7], sheet[2:6, 9:14], sheet[8:12, 2:7]], pixels)


@pytest.mark.slow
def test_a_sample_depends_on_its_seed_label_and_temperature_but_not_its_batch(model):
    cats = model.sample(["cat"], num_samples=3, seed=1)
    assert cats.shape == (3, 8, 8, 3) and len({one.tobytes() for one in cats}) == 3
    assert (model.sample(["cat", "cat"], seed=1, batch_size=1) == cats[:2]).all()
    for label, options in [("dog", {"seed": 1}), ("cat", {"seed": 2}), ("cat", {})]:
        assert (model.sample([label], **options)[0] != cats[0]).any()
    first, second = model.sample(["cat"], num_samples=2, temperature=0)
    assert (first == second).all()


@pytest.mark.slow
@pytest.mark.jax
def test_completing_keeps_the_upper_rows(model):
    small = image(0).reshape(8, 4, 8, 4, 3).mean((1, 3)).astype(int)
    for share, rows in [({}, 4), ({"given_share": 0.25}, 2)]:
        [found] = model.complete([image(0)], ["cat"], seed=0, **share)
        assert (found == small).all((1, 2)).tolist() == [True] * rows + [False] * (8 - rows)


@pytest.mark.jax_only
def test_batches_are_filled_to_few_shapes(model, monkeypatch):
    rows = []

    def sampler(labels, start, *_):
        rows.append(len(labels))
        return start + labels.reshape(-1, 1, 1, 1)

    monkeypatch.setattr(model, "_sampler", lambda kept: sampler)
    monkeypatch.setattr(model.engine, "workers", 2)
    for count in range(1, 25):
        assert model.sample(num_samples=count)[:, 0, 0, 0].tolist() == [
            n % 10 for n in range(count)
        ]
    assert {*rows} == {1, 2, 3, 4, 6, 8, 12}
    rows.clear()
    assert len(model.sample(num_samples=11, batch_size=5)) == 11 and rows == [5, 5, 5]


@pytest.mark.slow
@pytest.mark.jax_only
def test_jax_samples_without_tensorflow(generator, tmp_path):
    script = (
        "import sys; sys.modules['tensorflow'] = None; from t2t.bin import decoder; "
        "sys.exit(decoder.COMMAND.main(sys.argv[1:]))"
    )
    flags = [f"--output_dir={generator}", f"--decode_to_file={tmp_path}", "--backend=jax"]
    subprocess.run([sys.executable, "-c", script, *flags], check=True)
    assert len(list(tmp_path.glob("0*.png"))) == 20


@pytest.mark.slow
def test_a_compiled_sampler_draws_the_same(model, generator, monkeypatch):
    expected = model.complete([image(0)], ["cat"], seed=3)
    monkeypatch.setattr("t2t.tasks.images.generator._VALUES_WORTH_COMPILING", 1)
    assert (t2t.load(generator).complete([image(0)], ["cat"], seed=3) == expected).all()


@pytest.mark.slow
def test_python_refuses_what_a_generator_cannot_do(model):
    for call, fault in [
        (lambda: model.sample(["dgo"]), "not one of the 10 classes"),
        (lambda: model.sample(num_samples=10**12), "The limit is"),
        (lambda: model.sample(top_k=3), "with a temperature"),
        (lambda: model.complete([image(0)]), "a label for each"),
        (lambda: model.decode(["cat"]), "Call its sample"),
    ]:
        with pytest.raises(UserError, match=fault):
            call()


@pytest.mark.slow
def test_the_decoder_writes_images_and_a_sheet(model, generator, command, tmp_path):
    flags = {"output_dir": generator, "decode_to_file": tmp_path}
    rows, _ = command(decoder, **flags, decode_hparams="num_samples=11,seed=4")
    assert [label for _, label in rows] == [*model.classes, "airplane"]
    assert (written(rows) == model.sample(num_samples=11, seed=4)).all()
    assert (images.read(tmp_path / "sheet.png") == contact_sheet(written(rows), 10)).all()

    (tmp_path / "labels").write_text("dog\ndgo\n\ncat\n")
    flags |= {"decode_from_file": tmp_path / "labels", "decode_to_file": tmp_path / "new/pets.png"}
    rows, log = command(decoder, **flags, decode_hparams="num_samples=2,temperature=0", status=2)
    assert (written(rows) == model.sample(["dog", "cat"], num_samples=2, temperature=0)).all()
    assert "'dgo' is not one" in log and len(list(tmp_path.glob("new/pets*.png"))) == 5


@pytest.mark.slow
def test_the_decoder_completes_a_folder_and_the_dev_split(model, generator, command, tmp_path):
    # Datagen would have read the second folder's name as "dog".
    paths = write_images(tmp_path / "in", "cat/a.png", "dog /b.png", "other/c.png")
    expected = model.complete(paths[:2], ["cat", "dog"], seed=2)
    flags = {"output_dir": generator, "decode_to_file": tmp_path / "out", "random_seed": 2}
    rows, log = command(decoder, **flags, decode_from_file=tmp_path / "in", status=2)
    assert (written(rows) == expected).all() and "c.png needs a class" in log
    assert [source for *_, source in rows] == paths[:2]
    write_dev_split(tmp_path, [3, 5])
    assert (written(command(decoder, **flags, data_dir=tmp_path)[0]) == expected).all()


@pytest.mark.slow
@pytest.mark.jax
def test_a_language_model_of_pixels_draws_too(tmp_path, forget_usr_dirs):
    @registry.register_problem
    class TinyFlat(ImageCifar10PlainGenFlat):
        stored_size = (4, 2)

    model = t2t.load(write_run(tmp_path, "tiny_flat_rev", "transformer", "transformer_tiny", SMALL))
    [likeliest] = model.sample(temperature=0)
    assert (model.complete([likeliest], temperature=0)[0] == likeliest).all()
    first, second = model.complete([image(0, 4, 2)], num_samples=2, seed=1)
    assert (first[:2] == image(0, 4, 2)[:2]).all() and (first[2:] != second[2:]).any()
    with pytest.raises(UserError, match="takes no label"):
        model.sample(["cat"])
