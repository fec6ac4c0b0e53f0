"""ImageNet and CelebA, from small files in their real layouts."""

import io
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.io
from PIL import Image

from t2t import registry, settings
from t2t.data_generators.datasets import celeba, imagenet
from t2t.data_generators.image_utils import ENCODED, FORMAT, LABEL, image_record
from t2t.data_generators.problem import DatasetSplit
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.io import example, images, tfrecord

TENCH, FOX = "n01440764", "n02119789"


def photo(level, size=(30, 20), kind="JPEG", mode="RGB"):
    buffer = io.BytesIO()
    Image.new("RGB", size, (level,) * 3).convert(mode).save(buffer, kind)
    return buffer.getvalue()


def packed(name, members):
    buffer = io.BytesIO()
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as zipped:
            for path, content in members.items():
                zipped.writestr(path, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz" if name.endswith("gz") else "w") as tar:
            for path, content in members.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return {name: buffer.getvalue()}


def saved(write, *arguments, **arrays):
    write(buffer := io.BytesIO(), *arguments, **arrays)
    return buffer.getvalue()


def lay_out(folder, members):
    for path, content in members.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def first_example(name, folder, mode):
    hparams = settings.build_hparams("basic_1").replace(data_dir=str(folder))
    found = registry.problem(name).dataset(mode, str(folder), hparams=hparams)
    return next(found.as_numpy_iterator())


@pytest.fixture(autouse=True)
def few_shards(monkeypatch):
    for problem in (imagenet.ImageImagenet, imagenet.ImageImagenet32Gen):
        monkeypatch.setattr(problem, "train_shards", 2)
        monkeypatch.setattr(problem, "dev_shards", 1)
    monkeypatch.setattr(celeba, "_SHARDS", dict.fromkeys(celeba._SHARDS, 1))


# The real set has a PNG that is named as a JPEG, and JPEGs in grey and in CMYK.
TRAIN = {
    f"{FOX}_7.JPEG": photo(10, kind="PNG"),
    f"{FOX}_8.JPEG": photo(20, mode="CMYK"),
    f"{TENCH}_18.JPEG": photo(30, mode="L"),
}
VAL = {"ILSVRC2012_val_00000001.JPEG": photo(40), "ILSVRC2012_val_00000002.JPEG": photo(50)}
ANSWERS = dict(zip(VAL, [TENCH, FOX], strict=True))


def official():
    by_class = {}
    for wnid in (FOX, TENCH):
        by_class |= packed(f"{wnid}.tar", {k: v for k, v in TRAIN.items() if k.startswith(wnid)})
    rows = [[(1, FOX, "kit fox, Vulpes macrotis")], [(2, TENCH, "tench, Tinca tinca")]]
    synsets = np.array(rows, [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O")])
    devkit = {
        "ILSVRC2012_devkit_t12/data/meta.mat": saved(scipy.io.savemat, {"synsets": synsets}),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": b"2\n1\n",
    }
    return (
        packed("ILSVRC2012_img_train.tar", by_class)
        | packed("ILSVRC2012_img_val.tar", VAL)
        | packed("ILSVRC2012_devkit_t12.tar.gz", devkit)
    )


def kaggle():
    rows = "".join(
        f"{name[:-5]},{wnid} 1 2 3 4 {wnid} 5 6 7 8 \n" for name, wnid in ANSWERS.items()
    )
    return {
        **{f"ILSVRC/Data/CLS-LOC/train/{name[:9]}/{name}": one for name, one in TRAIN.items()},
        **{f"ILSVRC/Data/CLS-LOC/val/{name}": one for name, one in VAL.items()},
        "ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG": photo(60),
        f"ILSVRC/Annotations/CLS-LOC/train/{FOX}/{FOX}_7.xml": b"<annotation/>",
        # One row has a space after its comma.
        "LOC_val_solution.csv": (
            "ImageId,PredictionString\n" + rows.replace(",", ", ", 1)
        ).encode(),
        "LOC_synset_mapping.txt": f"{TENCH} tench, Tinca tinca\n{FOX} kit fox\n".encode(),
    }


LAYOUTS = {
    "official": official,
    "kaggle": kaggle,
    "kaggle_zip": lambda: packed("imagenet-object-localization-challenge.zip", kaggle()),
    "folders": lambda: (
        {f"train/{name[:9]}/{name}": one for name, one in TRAIN.items()}
        | {f"val/{ANSWERS[name]}/{name}": one for name, one in VAL.items()}
        | {f"train/{FOX}/._{FOX}_7.JPEG": b"macOS", f"train/{FOX}/{FOX}_9.JPEG": photo(1)[:-9]}
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_of_imagenet_gives_the_same_records(layout, folders):
    lay_out(folders.tmp, LAYOUTS[layout]())
    folders.generate("image_imagenet224")
    for split, files, labels in [("train", TRAIN, [2, 2, 1]), ("eval", VAL, [1, 2])]:
        records = folders.ids("image_imagenet", split)
        found = sorted((one[ENCODED][0], one[LABEL][0]) for one in records)
        assert found == sorted(zip(files.values(), labels, strict=True))
    names = registry.problem("image_imagenet").get_feature_encoders(str(folders.data))["targets"]
    assert names.decode([2]) == (FOX if layout == "folders" else f"{FOX} kit fox")


def test_every_kind_of_imagenets_files_trains_and_small_crops_keep_their_fractions(folders):
    lay_out(folders.tmp, official())
    folders.generate("image_imagenet")
    problem = registry.problem("image_imagenet32")
    crops = [one["inputs"].numpy() for one in problem.dataset("train", str(folders.data))]
    assert [one.shape for one in crops] == [(32, 32, 3)] * 3
    levels = sorted(255 * (one[..., 0].mean() * 0.229 + 0.485) for one in crops)
    assert levels == pytest.approx([10, 20, 30], abs=1.5)
    shapes = Task.of(registry.problem("img2img_imagenet"), settings.build_hparams("basic_1")).shapes
    assert shapes == {"inputs": (8, 8, 3), "targets": (32, 32, 3)}


def test_the_last_label_of_the_originals_records_becomes_a_class(tmp_path):
    record = example.serialize(image_record(np.zeros((9, 7, 3)), 1000))
    tfrecord.write_records([record], str(tmp_path / "image_imagenet-dev-00000-of-00001"))
    assert first_example("image_imagenet64", tmp_path, DatasetSplit.EVAL)["targets"] == [0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ILSVRC2012_img_val.tar", None, "needs a login"),
        ("ILSVRC2012_devkit_t12.tar.gz", None, "class of ILSVRC2012_val_00000001 .* not known"),
        ("ILSVRC2012_img_train.tar", 3000, "damaged or incomplete"),
    ],
)
def test_what_is_missing_of_imagenet_is_named(name, content, message, folders):
    files = official()
    whole = files.pop(name)
    lay_out(folders.tmp, files | ({name: whole[:content]} if content else {}))
    with pytest.raises(UserError, match=message):
        folders.generate("image_imagenet")


@pytest.mark.parametrize("kind", ["png", "npz"])
def test_both_versions_of_downsampled_imagenet(kind, folders):
    pixels = np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype="uint8")
    with pytest.raises(UserError, match=r"Imagenet64_train_part2_npz\.zip"):
        folders.generate("image_imagenet64_gen")
    if kind == "png":
        first, second, third = map(images.to_png, pixels)
        train = {"train_64x64/0000001.png": first, "train_64x64/0000002.png": second}
        lay_out(folders.tmp, packed("train_64x64.tar", train) | {"valid_64x64/00001.png": third})
    else:
        for one, part in zip(pixels, ["train_part1", "train_part2", "val"], strict=True):
            arrays = saved(np.savez, data=one.transpose(2, 0, 1).reshape(1, -1), labels=[5])
            stem = f"Imagenet64_{part}_npz"
            lay_out(folders.tmp, packed(f"{stem}.zip", {f"{stem}/batch.npz": arrays}))
    folders.generate("image_imagenet64_gen")
    assert len(folders.ids("image_imagenet64_gen")) == 2
    found = first_example("image_imagenet64_gen_rev", folders.data, DatasetSplit.EVAL)
    np.testing.assert_equal(found, {"inputs": [0], "targets": pixels[2]})


NUMBERS = (1, 162_770, 162_771, 182_637, 182_638)
FACES = {f"{number:06d}.jpg": photo(40 * n, (178, 218)) for n, number in enumerate(NUMBERS)}


def celeba_list(values, separator):
    head = f"{len(FACES)}\nBald Young " if separator == "  " else "image_id,Bald,Young"
    return "\r\n".join([head, *(separator.join([name, *values]) for name in FACES), ""]).encode()


@pytest.mark.parametrize("origin", ["makers", "kaggle"])
def test_celeba_has_the_official_splits_and_the_originals_features(origin, folders):
    kind, separator = ("txt", "  ") if origin == "makers" else ("csv", ",")
    lists = {
        f"list_attr_celeba.{kind}": celeba_list(["-1", "1"] * 20, separator),
        f"list_landmarks_align_celeba.{kind}": celeba_list(["69"] * 10, separator),
    }
    faces = {f"img_align_celeba/{name}": one for name, one in FACES.items()}
    nested = {f"img_align_celeba/{name}": one for name, one in faces.items()}
    makers = packed("img_align_celeba.zip", faces) | lists
    lay_out(folders.tmp, makers if origin == "makers" else packed("archive.zip", nested | lists))
    folders.generate("image_celeba")
    contents = list(FACES.values())
    for split, part in {"train": contents[:2], "eval": contents[2:4], "test": contents[4:]}.items():
        records = folders.ids("image_celeba", split)
        assert sorted(one[ENCODED][0] for one in records) == sorted(part)
    expected = {FORMAT: [b"jpeg"], "attributes": [-1, 1] * 20, "landmarks": [69] * 10}
    assert {key: list(records[0][key]) for key in expected} == expected
    found = first_example("img2img_celeba", folders.data, DatasetSplit.TEST)
    assert found["inputs"].shape == (8, 8, 3) and abs(found["targets"].mean() - 160) < 2
    shapes = Task.of(registry.problem("image_celeba_rev"), settings.build_hparams("basic_1")).shapes
    assert shapes == {"targets": (218, 178, 3)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "img_align_celeba.zip"),
        ({"img_align_celeba.zip": b"<html>Quota exceeded</html>"}, "damaged or incomplete"),
        ({"img_align_celeba/000001.jpg": photo(0)}, "of 218 by 178 pixels"),
        ({"img_align_celeba/000001.jpg": b"", "celeba_attr": b"<html>"}, "list of attributes"),
    ],
)
def test_wrong_files_of_celeba_are_named(files, message, folders):
    lay_out(folders.tmp, files)
    with pytest.raises(UserError, match=message):
        folders.generate("image_celeba")
