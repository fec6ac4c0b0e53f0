"""Image classifiers: a training step compared with the original's, and the docs' recipes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, SideError
from benchmarks.family_step import compare_steps
from benchmarks.report import Result
from t2t.data_generators.datasets.cifar import cifar_generator
from t2t.data_generators.datasets.mnist import DEBIAN_FASHION_MNIST

# Without bottlenecks, the original's RevNet skips half of its convolutions, so it is not compared.
# With them, it has more weights than t2t's, because it rebuilds activations with a second copy.
_STEPS = [
    ("xception", "xception_tiny", "", 32),
    ("revnet", "revnet_164_cifar", "", 32),
    ("resnet", "resnet_cifar_32", "use_nchw=False", 32),
]
_CIFAR = "image_cifar10"
_FASHION_STEPS = {"xception": 1000, "revnet": 1000}
_FOLDER_MINUTES = 3


def image_steps(bench: Bench) -> Iterator[Result]:
    """A training step of each image classifier, at the size of CIFAR-10."""
    for model, hparams_set, hparams, rows in _STEPS[-1:] if bench.quick else _STEPS:
        yield from compare_steps(bench, _CIFAR, model, hparams_set, _cifar_batch(rows), hparams)


def dense_step(bench: Bench) -> Iterator[Result]:
    """The same for basic_fc_small, whose steps are so short that it times 500."""
    batch = _cifar_batch(128)
    return compare_steps(bench, _CIFAR, "basic_fc_relu", "basic_fc_small", batch, repeats=500)


def _cifar_batch(rows: int) -> dict[str, list[Any]]:
    return {"inputs": [[rows, 32, 32, 3]], "targets": [[rows, 1], 0, 10]}


def fashion(bench: Bench) -> Iterator[Result]:
    """Test accuracy of Xception and RevNet on Fashion-MNIST, from Debian's package.

    The test set is the problem's dev set, so only the last step is evaluated.
    """
    if not Path(DEBIAN_FASHION_MNIST).is_dir():
        raise SideError("It needs: apt-get install dataset-fashion-mnist")
    data = {"problem": "image_fashion_mnist", "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, tmp_dir=DEBIAN_FASHION_MNIST)
    for model, steps in _FASHION_STEPS.items():
        flags = {"model": model, "hparams_set": f"{model}_fashion", "train_steps": steps}
        yield _train(bench, f"{model} on Fashion-MNIST", "88% in 20 minutes", **data, **flags)


def image_folder(bench: Bench) -> Iterator[Result]:
    """The default model of image_folder, on the sample of CIFAR-10 as PNG files."""
    for split in ("train", "test"):
        count = 50 if bench.quick else 50_000
        records = cifar_generator("cifar10", str(bench.data("cifar10")), split == "train", count)
        for number, record in enumerate(records):
            folder = bench.work / "images" / split / str(record["image/class/label"][0])
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.png").write_bytes(record["image/encoded"][0])
    data = {"problem": "image_folder", "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, source=bench.work / "images")
    yield _train(bench, "a folder of images", "", **data, train_minutes=_FOLDER_MINUTES)


def _train(bench: Bench, work: str, goal: str, **flags: object) -> Result:
    measure = bench.train(**flags, output_dir=bench.work / work)
    note = "Test accuracy {accuracy:.2%} at step {step:,}".format(**measure.details)
    return Result(f"Training {work}", "t2t", measure, goal, note)


ROWS = {
    "image_steps": image_steps,
    "dense_step": dense_step,
    "fashion": fashion,
    "image_folder": image_folder,
}
