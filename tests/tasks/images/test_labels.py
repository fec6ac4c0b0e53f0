"""Images to labels, from t2t-decoder and from Python."""

import json
from pathlib import Path

import numpy as np
import pytest

import t2t
from t2t.bin import decoder, exporter, visualize
from t2t.errors import UserError
from t2t.io import example, tfrecord
from tests.tasks.images.runs import image, write_dev_split, write_images


@pytest.fixture(scope="module")
def model(classifier):
    return t2t.load(classifier)


def printed(model, *seeds):
    best = [found[0] for found in model.nbest([image(seed) for seed in seeds])]
    return [[label, f"{chance:.4f}"] for label, chance in best]


@pytest.mark.jax
def test_paths_bytes_and_arrays_give_the_models_own_probabilities(model, tmp_path):
    [path] = write_images(tmp_path, "a.png")
    pixels = image(0)
    features = {"inputs": ((pixels - pixels.mean()) / pixels.std())[None].astype("f")}
    odds = np.exp(model.models[0](features | {"targets": np.zeros((1, 1), "i4")}).logits[0, 0])
    expected = dict(zip(model.classes, odds / odds.sum(), strict=True))
    for found in model.nbest([path, Path(path), Path(path).read_bytes(), pixels], batch_size=3):
        assert dict(found) == pytest.approx(expected, abs=1e-5)
    assert model.decode([path]) == [max(expected, key=expected.get)] and model.decode([]) == []
    assert model.score([path], ["cat"]) == pytest.approx([np.log(expected["cat"])], abs=1e-4)


@pytest.mark.parametrize(
    ("images", "fault"),
    [
        ("a.png", "Give a list"),
        (image(0), "Give a list"),
        ([image(0) / 255], "integers from 0 to 255"),
        ([image(0).transpose(2, 0, 1)], r"\[3, 32, 32\]"),
        ([image(0), b"text"], "is not a PNG"),
    ],
)
def test_python_raises_on_what_is_no_image(model, images, fault):
    with pytest.raises(UserError, match=fault):
        model.decode(images)


def test_a_list_gives_a_line_for_a_line_and_names_broken_files(
    model, classifier, command, tmp_path
):
    first, second, broken = write_images(tmp_path, "a b.png", "ü.bmp", "broken.png")
    Path(broken).write_bytes(Path(broken).read_bytes()[:200])
    (tmp_path / "list").write_text(f"{first}\r\n{broken}\r\n\r\nabsent.png\r\n{second} \r\n")
    rows, log = command(
        decoder, output_dir=classifier, decode_from_file=tmp_path / "list", status=2
    )
    one, two = printed(model, 0, 1)
    assert rows == [one, [""], [""], [""], two] and one != two
    assert "broken.png is damaged" in log and "absent.png" in log and "2 of the inputs" in log


def test_labels_never_replace_an_image_of_the_folder(classifier, command, tmp_path):
    [path] = write_images(tmp_path, "deep/a.png")
    before = Path(path).read_bytes()
    flags = {"output_dir": classifier, "decode_from_file": tmp_path, "decode_to_file": path}
    assert "replace the inputs" in command(decoder, **flags, status=2)[1]
    assert Path(path).read_bytes() == before


def test_a_folder_gives_paths_too(model, classifier, command, tmp_path):
    paths = write_images(tmp_path, "a.PNG", "deep/er/b.png", ".hidden/c.png")
    (tmp_path / "notes.txt").write_text("No image.")
    (tmp_path / "z.jpg").write_text("No image.")
    rows, log = command(decoder, output_dir=classifier, decode_from_file=tmp_path, status=2)
    labeled = [[path, *found] for path, found in zip(paths, printed(model, 0, 1), strict=False)]
    assert rows == [*labeled, [str(tmp_path / "z.jpg"), ""]] and "z.jpg is not a PNG" in log
    _, log = command(decoder, output_dir=classifier, decode_from_file=tmp_path / "z.jpg", status=2)
    assert "No image can be read" in log


@pytest.mark.jax
def test_the_dev_split_gives_the_true_labels_too(model, classifier, command, tmp_path):
    write_dev_split(tmp_path, [3, 5, 0])
    rows, _ = command(
        decoder, output_dir=classifier, data_dir=tmp_path, decode_hparams="num_samples=2"
    )
    one, two = printed(model, 0, 1)
    assert rows == [[*one, "cat"], [*two, "dog"]]


@pytest.mark.parametrize(
    ("module", "flags", "fault"),
    [
        (decoder, "--engine=ctranslate2", "It is a model of images"),
        (exporter, "--format=ctranslate2", "It is a model of images"),
        (decoder, "--decode_hparams=return_alignments=True", "Alignments link"),
        (visualize, "--input=a.png", "shows models of text"),
    ],
)
def test_what_is_for_text_refuses(classifier, command, module, flags, fault):
    assert fault in command(module, flags, output_dir=classifier, status=2)[1]


@pytest.mark.slow
def test_files_get_the_originals_likelihood_from_its_checkpoint(shared):
    folder = shared / "reference/runs/xception"
    expected = json.loads((folder / "expected.json").read_text())
    names = {key: expected[key] for key in ("problem", "model", "hparams_set", "hparams")}
    [shard] = (shared / "reference/data/cifar").iterdir()
    records = list(map(example.parse, tfrecord.read_records(str(shard))))
    model = t2t.load(folder, **names)
    labels = [model.classes[one["image/class/label"][0]] for one in records]
    scores = model.score([one["image/encoded"][0] for one in records], labels)
    assert np.mean(scores) == pytest.approx(expected["metrics"]["neg_log_perplexity"], abs=1e-4)
