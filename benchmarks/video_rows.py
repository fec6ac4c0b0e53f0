"""Video: the recipes on moving shapes, and a training step beside the original's."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.family_step import compare_steps
from benchmarks.report import Result

PROBLEM = "video_stochastic_shapes10k"
GIFS = Path("build/gifs")  # The GIFs in docs/models/ are copied from here.
_RECIPE_STEPS, _EPVA_STEPS = 3000, 4000
_GOAL = "Beats the last frame in 20 minutes"
# The name of a model and of its hparams set, its input and target frames, and the batch size.
_STEPS = [("next_frame_basic_deterministic", 4, 1, 4), ("next_frame_basic_recurrent", 2, 2, 1)]


def shapes_recipe(
    bench: Bench, model: str, hparams_set: str, steps: int, goal: str, hparams: str = ""
) -> Result:
    """Trains, and scores the last step on the dev set. Writes `GIFS`/HPARAMS_SET.gif.

    Most of a frame is black, so a black frame is a stronger baseline than the last one.
    """
    data_dir, run = bench.work / "data", bench.work / hparams_set
    data = {"problem": PROBLEM, "data_dir": data_dir}
    if not data_dir.exists():
        bench.command("t2t", "t2t-datagen", **data)
    names = {"model": model, "hparams_set": hparams_set, "hparams": hparams}
    measure = bench.train(**data, **names, output_dir=run, train_steps=steps)
    gif = (bench.work if bench.quick else GIFS) / f"{hparams_set}.gif"
    count = 8 if bench.quick else -1
    drawn = bench.call("video", "illustrate", run=run, gif=gif, max_windows=count)
    scores = measure.details | drawn.details
    parts = [
        f"{label}{scores['psnr' + ending]:.1f} dB, SSIM {scores['ssim' + ending]:.3f}"
        for label, ending in [("", ""), ("last frame ", "_last_frame"), ("black ", "_black")]
    ]
    parts += [f"{scores['bits_per_dim']:.2f} bits/dim"] if "bits_per_dim" in scores else []
    note = f"Step {scores['step']:,}: {'; '.join(parts)}"
    measure = dataclasses.replace(measure, details=scores)
    return Result(f"Training {hparams_set}", "t2t", measure, goal, note)


def next_frame(bench: Bench) -> Iterator[Result]:
    """The recurrent model's roll-outs of held-out shapes, beside the baselines."""
    model = "next_frame_basic_recurrent"
    yield shapes_recipe(bench, model, f"{model}_tiny", _RECIPE_STEPS, _GOAL)


def epva(bench: Bench) -> Iterator[Result]:
    """EPVA's roll-outs of held-out shapes, beside the baselines."""
    model, half_size = "next_frame_epva", "preprocess_resize_frames=[32,32]"
    yield shapes_recipe(bench, model, f"{model}_tiny", _EPVA_STEPS, _GOAL, half_size)


def next_frame_steps(bench: Bench) -> Iterator[Result]:
    """A training step of the basic video models, on frames of 64 x 64."""
    for model, seen, predicted, rows in _STEPS[:1] if bench.quick else _STEPS:
        counts = {"inputs": seen, "targets": predicted}
        features = {name: [[rows, count, 64, 64, 3], 0, 256] for name, count in counts.items()}
        hparams = f"video_num_input_frames={seen},video_num_target_frames={predicted}"
        yield from compare_steps(bench, PROBLEM, model, model, features, hparams)


ROWS = {"next_frame": next_frame, "next_frame_steps": next_frame_steps, "epva": epva}
