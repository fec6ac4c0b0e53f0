"""Glow: the docs' recipes for images, for moving shapes and for real clips."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Result
from benchmarks.video_rows import GIFS, shapes_recipe

_GOAL = "Well below 8 bits/dim in 20 minutes"
_IMAGE_STEPS, _SHAPES_STEPS, _CLIP_STEPS = 1200, 800, 80
_VIDEO = "next_frame_glow"


def glow(bench: Bench) -> Iterator[Result]:
    """Bits per dimension of Glow on the test part of the CIFAR-10 sample."""
    data = {"problem": "image_cifar10_plain_gen", "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, tmp_dir=bench.data("cifar10"))
    yield _trained(bench, "glow", "CIFAR-10", _IMAGE_STEPS, data)


def next_frame_glow(bench: Bench) -> Iterator[Result]:
    """Bits per dimension of held-out shapes, given two frames. It also writes an interpolation."""
    two_frames = "video_num_input_frames=2,num_cond_latents=2"
    yield shapes_recipe(bench, _VIDEO, f"{_VIDEO}_tiny", _SHAPES_STEPS, _GOAL, two_frames)
    bench.command(
        "t2t",
        "t2t-interpolate",
        output_dir=bench.work / f"{_VIDEO}_tiny",
        decode_to_file=(bench.work if bench.quick else GIFS) / "interpolation.gif",
        decode_hparams="num_samples=1,frames_per_second=5",
    )


def glow_clips(bench: Bench) -> Iterator[Result]:
    """Bits per dimension of held-out real clips: each frame alone, and given the one before."""
    data = {"problem": "video_folder", "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, source=bench.data("video"))
    yield _trained(bench, "glow", "real clips", _CLIP_STEPS, data, "batch_size=2")
    yield _trained(bench, _VIDEO, "real clips", _CLIP_STEPS, data)


def _trained(
    bench: Bench, model: str, label: str, steps: int, data: dict[str, object], hparams: str = ""
) -> Result:
    names = {"model": model, "hparams_set": f"{model}_tiny", "hparams": hparams}
    measure = bench.train(**data, **names, output_dir=bench.work / model, train_steps=steps)
    note = "{bits_per_dim:.2f} bits/dim at step {step:,}".format(**measure.details)
    return Result(f"Training {model}_tiny on {label}", "t2t", measure, _GOAL, note)


ROWS = {"glow": glow, "next_frame_glow": next_frame_glow, "glow_clips": glow_clips}
