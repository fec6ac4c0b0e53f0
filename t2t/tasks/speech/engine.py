"""Passes filterbanks through the engine, whose requests are lists of ids."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from t2t.inference.engine import Request
from t2t.inference.keras_engine import KerasEngine
from t2t.modalities.speech import FRAMES_PER_VECTOR
from t2t.tensors import Features
from t2t.text.text_encoder import EOS_ID

# A position costs the convolutions far more memory than a token costs an embedding.
_FEWER_ROWS = 4


class Frames(list[int]):
    """A request's inputs: filterbanks, with a stand-in id for each position of the encoder.

    Batching and padding then treat a recording as they would a text of that length.
    """

    def __init__(self, values: np.ndarray) -> None:
        super().__init__([EOS_ID] * math.ceil(len(values) / FRAMES_PER_VECTOR))
        self.values = values


class SpeechEngine(KerasEngine):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.rows_per_batch //= _FEWER_ROWS

    def _features(self, requests: Sequence[Request], *arguments: Any) -> Features:
        features = super()._features(requests, *arguments)
        rows, width = features["inputs"].shape
        frame = self.models[0].task.shapes["inputs"]
        batch = np.zeros((rows, width * FRAMES_PER_VECTOR, *frame), "float32")
        for row, request in zip(batch, requests, strict=True):
            values = cast(Frames, request.inputs).values
            row[: len(values)] = values
        return features | {"inputs": batch}
