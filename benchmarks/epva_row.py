"""EPVA: the recipe of docs/models/next-frame.md."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Result
from benchmarks.video_rows import shapes_recipe

_RECIPE_STEPS = 4000
_HALF_SIZE = "preprocess_resize_frames=[32,32]"


def epva(bench: Bench) -> Iterator[Result]:
    """EPVA's roll-outs of held-out shapes, beside the baselines."""
    model, goal = "next_frame_epva", "Beats the last frame in 20 minutes"
    yield shapes_recipe(bench, model, f"{model}_tiny", _RECIPE_STEPS, goal, _HALF_SIZE)


ROWS = {"epva": epva}
