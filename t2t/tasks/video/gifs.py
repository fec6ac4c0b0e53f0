"""Lays clips out side by side, and names the GIFs that show them."""

import math
import os
from collections.abc import Sequence

import numpy as np

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import records
from t2t.io import files

_GIVEN, _FOLLOWING = (0, 0, 255), (255, 0, 0)
_MIN_SIDE = 64  # Smaller frames are enlarged, or nobody could see them.


def side_by_side(
    context: np.ndarray, continuations: Sequence[np.ndarray], options: HParams
) -> np.ndarray:
    """Each panel plays the context within a blue border, and then its own frames within a red."""
    given = _framed(context, _GIVEN, options.border_percent)
    panels = [
        np.concatenate([given, _framed(frames, _FOLLOWING, options.border_percent)])
        for frames in continuations
    ]
    return np.concatenate(panels, axis=2)


def _framed(frames: np.ndarray, colour: tuple[int, int, int], percent: float) -> np.ndarray:
    """The border goes around the frame, so that it hides nothing."""
    zoom = math.ceil(_MIN_SIDE / max(frames.shape[1:3]))
    frames = frames[..., : 3 if frames.shape[3] >= 3 else 1].repeat(zoom, 1).repeat(zoom, 2)
    count, height, width, _ = frames.shape
    edge = math.ceil(max(height, width) * percent / 100)
    result = np.full((count, height + 2 * edge, width + 2 * edge, 3), colour, "uint8")
    result[:, edge : edge + height, edge : edge + width] = frames
    return result


def gif_paths(count: int, options: HParams, inputs: Sequence[str]) -> list[str]:
    """`inputs` are files and folders. No GIF may replace one, or lie directly in one."""
    target = options.decode_to_file or "predictions"
    if target.lower().endswith(".gif"):
        stem = records.shard_of(target[: -len(".gif")], options)
        paths = [f"{stem}-{n:05d}.gif" for n in range(count)] if count > 1 else [f"{stem}.gif"]
    elif target == "-" or files.is_file(target):
        raise UserError(f"{target} cannot take GIFs. Name a folder, or a file such as x.gif.")
    else:
        folder = records.shard_of(target, options)
        paths = [os.path.join(folder, f"{n:05d}.gif") for n in range(count)]
    folder = os.path.dirname(paths[0]) or "."
    records.refuse_overwriting([folder, *paths], inputs)
    files.make_dirs(folder)
    return paths
