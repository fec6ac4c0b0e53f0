"""EPVA: the recipe of docs/epva.md."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Result
from benchmarks.video_rows import shapes_recipe

_RECIPE_STEPS = 4000


def epva(bench: Bench) -> Iterator[Result]:
    """EPVA's roll-outs of held-out shapes, beside the baselines."""
    goal = "Beats the last frame in 20 minutes"
    yield shapes_recipe(bench, "next_frame_epva", "next_frame_epva_tiny", _RECIPE_STEPS, goal)


ROWS = {"epva": epva}
