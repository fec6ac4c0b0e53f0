"""`video_stochastic_shapes10k`: a shape leaves the middle in one of eight directions."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from t2t import registry
from t2t.data_generators.video_utils import ReadingSpec, VideoProblem, reading_spec
from t2t.errors import UserError

_DIRECTIONS = [step for step in itertools.product((1, 0, -1), repeat=2) if any(step)]
_COLOURS = [(0, 0, 255), (0, 128, 0), (255, 0, 0), (0, 191, 191), (191, 0, 191), (191, 191, 0)]
_SHAPES = ("circle", "square", "triangle")
# Tensor2Tensor plotted a field of 10 by 10 units, which overhung the image on all sides.
_UNITS_PER_SIDE = 10 * 18 / 23
_LINES_PER_ROW = (np.arange(8) + 0.5) / 8


@registry.register_problem
class VideoStochasticShapes10k(VideoProblem):
    """The first frame does not reveal the direction, but any two frames do."""

    frame_height = 64
    frame_width = 64
    video_length = 5
    random_skip = False

    @property
    def total_number_of_frames(self) -> int:
        return 10_000 * self.video_length

    @property
    def extra_reading_spec(self) -> ReadingSpec:
        return reading_spec()

    def generate_stochastic_shape_instance(self) -> Iterator[np.ndarray]:
        """Yields the frames of one clip, by the draws that Tensor2Tensor makes from NumPy."""
        side = self.frame_height
        if side != self.frame_width:
            raise UserError(f"{self.name} needs square frames, not {side} by {self.frame_width}.")
        right, up = _DIRECTIONS[np.random.randint(len(_DIRECTIONS))]
        colour = np.array(_COLOURS[np.random.randint(len(_COLOURS))], "float32")
        shape = _SHAPES[np.random.randint(len(_SHAPES))]
        unit = side / _UNITS_PER_SIDE
        radius = np.random.uniform(0.5, 1.5) * unit
        shades = np.rint(np.linspace(0, 1, 256)[:, None] * colour).astype("uint8")
        for time in range(self.video_length):
            x, y = side / 2 + time * right * unit, side / 2 - time * up * unit
            yield shades.take(_coverage(shape, x, y, radius, side), axis=0)

    def generate_samples(
        self, data_dir: str, tmp_dir: str, dataset_split: str
    ) -> Iterator[dict[str, Any]]:
        samples = (
            {"frame": frame, "frame_number": [number]}
            for _ in itertools.count()
            for number, frame in enumerate(self.generate_stochastic_shape_instance())
        )
        return itertools.islice(samples, self.total_number_of_frames)


def _coverage(shape: str, x: float, y: float, radius: float, side: int) -> np.ndarray:
    """Returns how much of each pixel the shape covers, from 0 to 255. `y` counts downwards."""
    covered = np.zeros((side, side), "uint8")
    bottom = y + radius
    top = bottom - radius * (math.sqrt(3) if shape == "triangle" else 2)
    if shape == "square":  # Its edges snap to the pixels.
        edges = np.floor(np.array([top, bottom, x - radius, x + radius]) + 0.5).clip(0).astype(int)
        covered[edges[0] : edges[1], edges[2] : edges[3]] = 255
        return covered
    rows, columns = _pixels(top, bottom, side), _pixels(x - radius, x + radius, side)
    upper, lower = np.maximum(rows, top)[:, None], np.minimum(rows + 1, bottom)[:, None]
    depths = upper + (lower - upper) * _LINES_PER_ROW - top  # [rows, lines]
    is_round = shape == "circle"
    reach = np.sqrt(depths * (2 * radius - depths).clip(0)) if is_round else depths / math.sqrt(3)
    left, right = x - reach[..., None] - columns, x + reach[..., None] - columns
    share = (right.clip(0, 1) - left.clip(0, 1)).mean(axis=1) * (lower - upper)
    covered[rows[:, None], columns] = np.rint(255 * share)
    return covered


def _pixels(start: float, end: float, side: int) -> np.ndarray:
    return np.arange(max(math.floor(start), 0), min(math.ceil(end), side))
