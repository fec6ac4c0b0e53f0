"""CIFAR, MNIST and a user's own problem, from small files in their real layouts."""

import dataclasses
import gzip
import io
import json
import struct
import tarfile

import numpy as np
import pytest
import tensorflow as tf

from t2t import registry, settings
from t2t.data_generators import image_transforms, image_utils, inspection
from t2t.data_generators.datasets import cifar, mnist
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.io import example, images, tfrecord
from t2t.pipeline.batches import DataPosition, Shapes, TrainingBatches
from t2t.pipeline.evaluation import EvaluationBatches
from t2t.pipeline.examples import Split

PIXELS = np.random.default_rng(0).integers(1, 256, (30, 32, 32, 3), "uint8")
GREY = PIXELS[:, :28, :28, :1]


def rows(arrays, *labels):
    planes = arrays.transpose(0, 3, 1, 2).reshape(len(arrays), -1)
    return np.column_stack([*labels, planes]).astype("uint8").tobytes()


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def stored(records):
    """Returns each image's label, by its pixels."""
    return {
        images.read(one["image/encoded"][0])[..., 0].tobytes(): one["image/class/label"][0]
        for one in records
    }


def labeled(arrays, labels):
    return {one[..., 0].tobytes(): label for one, label in zip(arrays, labels, strict=True)}


def split_of(problem, folder, name):
    problem = registry.problem(problem) if isinstance(problem, str) else problem
    hparams = settings.build_hparams("basic_fc_small", "batch_size=4").replace(data_dir=str(folder))
    return Split(problem, Task.of(problem, hparams), hparams, str(folder), name)


@pytest.fixture
def cifar10(folders):
    for number, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        part = slice(5 * number, 5 * number + 5)
        (folders.tmp / f"{name}.bin").write_bytes(rows(PIXELS[part], np.arange(30)[part] % 10))
    return folders


def write_mnist(folder, prefix="", pack=gzip.compress, ending=".gz"):
    labels = (np.arange(30) % 10).astype("uint8")
    for name, part in [("train", slice(24)), ("t10k", slice(24, None))]:
        for kind, array in [("images-idx3", GREY[..., 0]), ("labels-idx1", labels)]:
            (folder / f"{prefix}{name}-{kind}-ubyte{ending}").write_bytes(pack(idx(array[part])))


@pytest.mark.slow
def test_every_required_problem_has_a_task(shared):
    required = json.loads((shared / "reference/required.json").read_text())["problems"]["image"]
    for name in required:
        side = 28 if "mnist" in name else 8 if name.endswith("plain8") else 32
        shape = (3072,) if name.endswith("flat") else (side, side, 1 if side == 28 else 3)
        assert split_of(f"{name}_rev", "", "train").task.shapes == {"targets": shape}, name


def test_records_of_cifar10_are_the_originals(shared):
    (shard,) = (shared / "reference/data/cifar").iterdir()
    theirs = [example.parse(record) for record in tfrecord.read_records(shard)]
    ours = list(cifar.cifar_generator("cifar10", str(shared / "data/cifar10"), False, 1000))
    assert stored(theirs).items() <= stored(ours).items()

    def others(record):
        return {name: record[name] for name in ("image/format", "image/height", "image/width")}

    assert ours[0].keys() == theirs[0].keys()
    assert example.parse(example.serialize(others(ours[0]))) == others(theirs[0])


def test_tuning_forms_hold_out_training_images(cifar10):
    write_mnist(cifar10.tmp)
    for name, arrays, border, end in [("cifar10", PIXELS, 24, 25), ("mnist", GREY, 22, 24)]:
        cifar10.generate(f"image_{name}_tune")
        for split, part in [("train", slice(border)), ("eval", slice(border, end))]:
            expected = labeled(arrays[part], np.arange(30)[part] % 10)
            assert stored(cifar10.ids(f"image_{name}_tune", split)) == expected


def test_cifar100_is_downloaded_and_has_both_kinds_of_label(folders, site, monkeypatch):
    with tarfile.open(site[0] / "cifar-100-binary.tar.gz", "w:gz") as archive:
        for name in ("train", "test"):
            content = rows(PIXELS[:3], [4, 1, 19], [0, 1, 89])
            member = tarfile.TarInfo(f"cifar-100-binary/{name}.bin")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    expected = {
        "cifar100": ["apple", "aquarium_fish", "tractor"],
        "cifar20": ["fish", "fruit and vegetables", "vehicles 2"],
    }
    for name, labels in expected.items():
        here = dataclasses.replace(cifar._VERSIONS[name], url=site[1] + "cifar-100-binary.tar.gz")
        monkeypatch.setitem(cifar._VERSIONS, name, here)
        folders.generate(f"image_{name}")
        shown = inspection.decoded_examples(
            registry.problem(f"image_{name}"), folders.data, "train"
        )
        assert sorted(one["targets"] for one in shown) == labels
        assert len(set(here.labels)) == int(name[5:])


def test_fashion_mnist_is_not_mistaken_for_mnist(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(mnist, "DEBIAN_FASHION_MNIST", str(tmp_path / "absent"))
    write_mnist(folders.tmp)
    problem = registry.problem("image_fashion_mnist")
    other = tmp_path / "a/b"
    other.mkdir(parents=True)
    write_mnist(other)
    assert all("/fashion-t" in path for path in problem.source_files(str(other)))
    own = tmp_path / "fashion-mnist"
    own.mkdir()
    write_mnist(own, pack=bytes, ending="")
    folders.generate(problem, own)
    assert stored(folders.ids(problem, "eval")) == labeled(GREY[24:], [4, 5, 6, 7, 8, 9])


@pytest.mark.parametrize(
    ("problem", "name", "content"),
    [
        ("image_cifar10", "data_batch_2.bin", rows(PIXELS[:2], [1, 2])[:-1]),
        ("image_cifar10", "test_batch.bin", rows(PIXELS[:2], [1, 10])),
        ("image_mnist", "train-images-idx3-ubyte.gz", gzip.compress(idx(GREY[..., 0]))[:-99]),
        ("image_mnist", "train-images-idx3-ubyte.gz", idx(PIXELS[..., 0])),
        ("image_mnist", "t10k-labels-idx1-ubyte.gz", idx(np.zeros(5, "uint8"))),
    ],
)
def test_a_damaged_file_is_named(problem, name, content, cifar10):
    write_mnist(cifar10.tmp)
    (cifar10.tmp / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        cifar10.generate(problem)
    assert not list(cifar10.data.glob("image_*"))


def test_evaluation_reads_each_image_once_and_rev_leaves_its_pixels(cifar10):
    cifar10.generate("image_cifar10_plain")
    batches = list(
        iter(EvaluationBatches(split_of("image_cifar10_plain_rev", cifar10.data, "eval")))
    )
    arrays, labels = (
        np.concatenate([one[key] for one in batches]) for key in ("targets", "inputs")
    )
    assert labeled(arrays.astype("uint8"), labels[:, 0]) == labeled(PIXELS[25:], range(5, 10))
    batch = next(iter(EvaluationBatches(split_of("image_cifar10_plain", cifar10.data, "eval"))))
    assert (batch["inputs"].mean(), batch["inputs"].std()) == pytest.approx((0, 1), abs=1e-4)


def test_augmentation_follows_the_seed(cifar10):
    cifar10.generate("image_cifar10")

    def second_batch(seed, position):
        split = split_of("image_cifar10_rev", cifar10.data, "train")
        batches = TrainingBatches(split, seed, may_pack=True, shapes=Shapes.MANY)
        return batches.stream(position).take(2 - position.batches)[-1]["targets"]

    first = second_batch(1, DataPosition())
    np.testing.assert_array_equal(first, second_batch(1, DataPosition(0, 1)))
    assert len({np.count_nonzero(one) for one in first}) > 1  # Each has a shift of its own.
    assert np.any(first != second_batch(2, DataPosition()))


def test_shifts_reach_as_far_as_they_should():
    dot = np.zeros((20, 30, 1), "uint8")
    dot[10, 12] = 1

    def places(transform):
        moved = tf.data.Dataset.from_tensors(dot).repeat(600).map(transform).batch(600)
        _, down, across, _ = np.nonzero(next(iter(moved)))
        return set(down), set(across)

    down, across = places(image_utils.cifar_image_augmentation)
    assert (down, across) == (set(range(6, 15)), set(range(8, 22)))
    down, across = places(image_transforms.random_shift)
    assert (down, across) == (set(range(8, 13)), set(range(9, 16)))


class Snapshots(image_utils.Image2ClassProblem):
    """As users wrote them: it does not tell the images' size."""

    name, is_small, num_classes, train_shards = "snapshots", False, 2, 1

    def generator(self, data_dir, tmp_dir, is_training):
        return image_utils.image_generator(PIXELS[:6, :5, :9], [0, 1] * 3)


def test_the_first_example_tells_the_size_of_a_users_images(folders):
    folders.generate(Snapshots())
    split = split_of(Snapshots(), folders.data, "train")
    assert split.task.shapes == {"inputs": (5, 9, 3)}
    spec = TrainingBatches(split, 0, may_pack=True, shapes=Shapes.FEW).spec
    assert (spec["inputs"].shape, spec["targets"].shape) == ((4, 5, 9, 3), (4, 1))


def test_a_task_of_an_older_run_folder_has_no_shapes():
    older = {"modalities": {"targets": "symbol"}, "vocab_sizes": {"targets": 9}}
    assert Task(**older).shapes == {}
    task = split_of("image_mnist", "", "train").task
    assert Task(**json.loads(json.dumps(dataclasses.asdict(task)))) == task
