"""The base for tasks whose output is made of parts of its WordPiece input: masks and spans.

Each window of a text runs alone, and several run concurrently.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from keras import tree

from t2t import backend
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference import batching, limits
from t2t.inference.engine import asks_to_sample
from t2t.inference.hypotheses import NO_OUTPUT, Hypothesis
from t2t.inference.keras_engine import KerasEngine
from t2t.inference.loaded_model import LoadedModel
from t2t.text.text_encoder import EOS_ID

_MIN_WIDTH, _WIDTH_STEP = 32, 128  # Fixed widths double up to the step, and then grow by it.


class UnbatchedModel(LoadedModel):
    engine: KerasEngine

    def __init__(
        self, run: Experiment, models: Sequence[Any], step: int, use_xla: bool = False
    ) -> None:
        if len(models) > 1:
            raise UserError(f"Of the runs of {run.model_name}, only classifiers form an ensemble.")
        super().__init__(run, KerasEngine(models), step)
        [self.model] = models
        self._pieces = run.encoders["targets"]

    def decode_texts(
        self, texts: Sequence[str], prefixes: Sequence[str] | None, options: HParams
    ) -> list[list[Hypothesis]]:
        if prefixes is not None or asks_to_sample(options):
            raise UserError(f"This model {self.purpose}. It neither samples nor takes prefixes.")
        encoded = [self._encode(text, line) for line, text in enumerate(texts)]
        limit = limits.input_limit(options, self.experiment)
        may_cut = options.max_input_size > 0
        limits.fit([ids for ids, _ in encoded], range(len(texts)), limit, self.experiment, may_cut)
        # `fit` may shorten the first text of a pair, which would invalidate the offsets.
        encoded = [([*ids[: limit - 1], EOS_ID], offsets) for ids, offsets in encoded]
        for line, (ids, _) in enumerate(encoded):
            self._check(ids, line)

        def decode(batch: list[int]) -> list[list[Hypothesis]]:
            [line] = batch
            if not texts[line].strip():
                return [[NO_OUTPUT]]
            return [self._decode(texts[line], *encoded[line], options)]

        batches = batching.consecutive_batches(len(texts), 1)
        return batching.run_batches(decode, batches, self.engine.workers, "Decoding")

    def score_texts(self, sources: Sequence[str], targets: Sequence[str], _: HParams) -> NoReturn:
        raise UserError(f"This model {self.purpose}, and does not score given texts.")

    def stored_texts(self, split_name: str) -> Iterator[tuple[str, list[str]]]:
        """Yields the inputs of a split as text, each with its correct outputs."""
        raise NotImplementedError

    def _in_windows(
        self, function: Callable[..., Any], windows: np.ndarray, **integers: int
    ) -> Any:
        """Runs `function(model, window, **integers)`, compiled, on each row. Stacks the results.

        With static shapes, zeros pad the windows to one of a few widths.
        """
        if backend.HAS_STATIC_SHAPES:
            needed = windows.shape[1] + 1  # With [CLS].
            step = min(max(1 << (needed - 1).bit_length(), _MIN_WIDTH), _WIDTH_STEP)
            width = min(needed + -needed % step, self.model.embeddings.length)
            windows = np.pad(windows, [(0, 0), (0, max(width - needed, 0))])

        def run(batch: list[int]) -> list[Any]:
            given = {"window": windows[batch[0]], **integers}
            arrays = {name: np.array(value, "int32") for name, value in given.items()}
            return [self.engine.run(function, lambda one: function(self.model, **one), arrays)]

        batches = batching.consecutive_batches(len(windows), 1)
        results = batching.run_batches(run, batches, self.engine.workers)
        return tree.map_structure(lambda *each: np.stack(each), *results)

    def _decode(
        self, text: str, ids: list[int], offsets: list[Any], options: HParams
    ) -> list[Hypothesis]:
        """`offsets` are the start and the end of each id among the text's characters."""
        raise NotImplementedError

    def _check(self, ids: list[int], line: int) -> None:
        """Refuses a text that the model cannot read."""

    def _encode(self, text: str, line: int) -> tuple[list[int], list[Any]]:
        try:
            return self._pieces.encode_with_offsets(text)
        except UserError as error:
            raise UserError(f"Cannot encode line {line + 1}: {error}") from error
