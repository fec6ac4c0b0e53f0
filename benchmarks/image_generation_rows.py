"""The Image Transformer: a training step beside the original's, sampling, and the docs' recipe."""

import dataclasses
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.family_step import compare_steps
from benchmarks.report import Result

_PROBLEM = "image_cifar10_plain_gen_rev"
# An hparams set, overrides and the batch size. With 2 layers instead of 12, a step takes seconds.
_STEPS = [
    ("imagetransformer_tiny", "", 1),
    ("imagetransformer_cifar10_base", "num_decoder_layers=2", 4),
    ("imagetransformer_cifar10_base_dmol", "num_decoder_layers=2", 8),
]
_SAMPLED_SETS = ["imagetransformer_tiny", "imagetransformer_minutes"]
_IMAGES = 8
_RECIPE_STEPS = 3000


def generation_steps(bench: Bench) -> Iterator[Result]:
    """A training step of Image Transformers, at the size of CIFAR-10."""
    for hparams_set, hparams, rows in _STEPS[:1] if bench.quick else _STEPS:
        features = {"inputs": [[rows, 1], 0, 10], "targets": [[rows, 32, 32, 3], 0, 256]}
        for result in compare_steps(
            bench, _PROBLEM, "imagetransformer", hparams_set, features, hparams
        ):
            yield dataclasses.replace(result, work=f"{result.work} {hparams}".strip())


def image_sampling(bench: Bench) -> Iterator[Result]:
    """Sampling images of 16 and of 32 pixels, which should take four times as long."""
    for hparams_set in _SAMPLED_SETS[-1:] if bench.quick else _SAMPLED_SETS:
        for side in (16, 32):
            job = {"hparams_set": hparams_set, "size": side, "rows": _IMAGES}
            measure = bench.call("sampling", "sample", **job, repeats=1 if bench.quick else 5)
            each, cpu_seconds = measure.seconds / side**2 * 1000, measure.details["cpu_seconds"]
            work = f"Sampling {_IMAGES} images of {side} x {side} from {hparams_set}"
            note = f"{each:.2f} ms per pixel; {cpu_seconds:.3g} CPU-s"
            yield Result(work, "t2t", measure, "Linear in pixels", note)


def generation(bench: Bench) -> Iterator[Result]:
    """Bits per dimension of an Image Transformer on the test part of the CIFAR-10 sample.

    That is the problem's dev set, so only the last step is evaluated.
    """
    data = {"problem": _PROBLEM, "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, tmp_dir=bench.data("cifar10"))
    names = {"model": "imagetransformer", "hparams_set": "imagetransformer_minutes"}
    measure = bench.train(**data, **names, output_dir=bench.work / "run", train_steps=_RECIPE_STEPS)
    note = "{bits_per_dim:.2f} bits/dim at step {step:,}".format(**measure.details)
    yield Result("Training imagetransformer_minutes", "t2t", measure, "5.0 in 20 minutes", note)


ROWS = {
    "generation_steps": generation_steps,
    "picture_sampling": image_sampling,
    "generation": generation,
}
