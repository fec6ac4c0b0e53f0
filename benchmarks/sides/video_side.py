"""Draws a trained video model's predictions for the docs."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import timing

import t2t

_SHOWN = 4


def illustrate(run: str, gif: str, max_windows: int) -> dict[str, Any]:
    """Writes the first dev windows beside their predictions, and scores an all-black baseline."""
    model: Any = t2t.load(run)
    from t2t.inference.decode_hparams import decode_hparams
    from t2t.io import videos
    from t2t.metrics.frames import FRAME_METRICS
    from t2t.tasks.video.gifs import side_by_side

    options = decode_hparams("")
    windows = list(itertools.islice(model.windows("dev", options), max_windows))
    panels = []
    for seed, window in enumerate(windows[:_SHOWN]):
        predicted = model.predict(window["inputs"], seed=seed)
        panels.append(side_by_side(window["inputs"], [window["targets"], predicted], options))
    Path(gif).parent.mkdir(parents=True, exist_ok=True)
    Path(gif).write_bytes(videos.to_gif(np.concatenate(panels, axis=2), 2))
    scores = {
        f"{name}_black": float(np.mean([metric(np.zeros(1), one["targets"]) for one in windows]))
        for name, metric in FRAME_METRICS.items()
    }
    return {"seconds": 0.0, **scores}


if __name__ == "__main__":
    timing.main(illustrate)
