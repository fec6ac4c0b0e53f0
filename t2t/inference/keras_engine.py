"""Runs a model, or an ensemble, on Keras's back end."""

import dataclasses
import functools
import itertools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from keras import ops, tree

from t2t import backend, runtime
from t2t.inference.engine import Request, ScoredIds, Search, uniforms
from t2t.inference.padding import ROWS_PER_BATCH, Padding, Shape, padded_terms
from t2t.inference.search_graph import read_prefix, search_batch, started
from t2t.modalities import cross_entropy
from t2t.models.model import Model
from t2t.search import ensemble, loop
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID

_ORDINARY_LENGTHS = (16, 32)


class KerasEngine:
    """On JAX, or with `use_xla`, batches are padded to a few shapes, and each is compiled.

    Otherwise one graph serves all shapes. Each call reads the models' current weights.
    """

    def __init__(self, models: Sequence[Model], use_xla: bool = False) -> None:
        self.models = models
        self._use_xla = use_xla
        self._functions: dict[Hashable, Any] = {}
        self._lock = threading.Lock()
        self.is_accelerated = is_accelerated = backend.accelerator() is not None
        self._padding = Padding(is_accelerated) if use_xla or backend.HAS_STATIC_SHAPES else None
        self.rows_per_batch = self._padding.rows_per_batch if self._padding else ROWS_PER_BATCH
        self.workers = 1 if is_accelerated else runtime.decoding_workers()

    def search(self, requests: Sequence[Request], search: Search) -> list[list[ScoredIds]]:
        if self._padding is None:
            return self._search(requests, search, None)
        found: dict[int, list[ScoredIds]] = {}
        shape, waiting = None, list(range(len(requests)))
        while waiting:  # The few outputs that outgrow the cache start again in a longer one.
            shape = self._padding.for_search([requests[n] for n in waiting], search, shape)
            for first in range(0, len(waiting), shape.rows):
                batch = waiting[first : first + shape.rows]
                results = self._search([requests[n] for n in batch], search, shape)
                found.update(zip(batch, results, strict=True))
            waiting = [
                n for n in waiting if not found[n][0].ids and requests[n].limit > shape.steps
            ]
        return [found[n] for n in range(len(requests))]

    def score(self, requests: Sequence[Request], targets: Sequence[list[int]]) -> list[float]:
        return list(map(math.fsum, self.token_log_probs(requests, targets)))

    def token_log_probs(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> list[list[float]]:
        log_probs = self._run_on_rows("score", self._target_log_probs, requests, targets)
        return [
            row[len(request.prefix) :][: len(ids)].tolist()
            for row, request, ids in zip(log_probs, requests, targets, strict=True)
        ]

    def next_log_probs(self, requests: Sequence[Request]) -> np.ndarray:
        def compute(features: Features) -> Tensor:
            return ops.log_softmax(loop.first_logits(*started(self.models, features)))

        def compute_all(features: Features) -> Tensor:
            logits = _logits(self.models, features)
            return ops.log_softmax(backend.gather_rows(logits, features["prefix_lengths"]))

        if read_prefix(self.models):
            return self._run_on_rows("next", compute, requests)
        return self._run_on_rows("next", compute_all, requests, [[EOS_ID]] * len(requests))

    def attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> dict[str, list[np.ndarray]]:
        """Returns the first model's `attention_weights`, which may run on into padding."""
        return self._run_on_rows("attention", self.models[0].attention_weights, requests, targets)

    def classify(self, requests: Sequence[Request]) -> np.ndarray:
        compute = functools.partial(class_probabilities, self.models)
        return self._run_on_rows("classify", compute, requests)

    def warm_up(
        self, make_request: Callable[[int], Request], search: Search | None, max_count: int
    ) -> None:
        """Compiles the shapes of sentences of ordinary length, to search or else to classify.

        `make_request` takes a length, and `max_count` is the most requests that come at once.
        """
        assert self._padding
        shapes = {}
        for length, count in itertools.product(_ORDINARY_LENGTHS, range(1, max_count + 1)):
            requests = [make_request(length)] * count
            if search is None:
                shapes[self._padding.for_one_pass(requests)] = requests
                continue
            shapes[shape := self._padding.for_search(requests, search)] = requests[:1]
            if count == 1 and requests[0].limit > shape.steps:
                shapes[self._padding.for_search(requests, search, shape)] = requests

        def compile_shape(shape: Shape, requests: list[Request]) -> None:
            if search is None:
                self.classify(requests)
            else:
                self._search([dataclasses.replace(requests[0], limit=1)], search, shape)

        with ThreadPoolExecutor(runtime.decoding_workers()) as pool:
            list(pool.map(compile_shape, shapes, shapes.values()))

    def run(self, kind: Hashable, function: Callable[..., Any], *arguments: Features) -> Any:
        """Calls `function`, compiled once per `kind` and set of features, and returns arrays."""
        key = kind, tuple(name for group in arguments for name in sorted(group))
        with self._lock:
            if key not in self._functions:
                self._functions[key] = backend.function(function, self.models, xla=self._use_xla)
        return backend.to_numpy(self._functions[key](*arguments))

    def run_search(
        self, search: Search, features: Features, numbers: Features, max_steps: int | None
    ) -> loop.Hypotheses:
        # The graph reads these three numbers from tensors, so it serves any of their values.
        kind = dataclasses.replace(
            search, alpha=0, temperature=float(search.temperature > 0), top_p=search.top_p // 1
        )

        def compute(features: Features, numbers: Features) -> loop.Hypotheses:
            return search_batch(self.models, kind, features, numbers, max_steps)

        return self.run((kind, max_steps), compute, features, numbers)

    def _search(
        self, requests: Sequence[Request], search: Search, shape: Shape | None
    ) -> list[list[ScoredIds]]:
        count = len(requests)
        if shape:  # The rows that fill the batch end at once.
            filler = dataclasses.replace(requests[0], limit=1, words=0)
            requests = [*requests, *[filler] * (shape.rows - count)]
        limits = np.array([request.limit for request in requests], "int32")
        numbers = {
            "limits": limits,
            **{key: np.float32(getattr(search, key)) for key in ("alpha", "temperature", "top_p")},
        }
        if search.temperature:
            steps = shape.steps if shape else limits.max()
            numbers["uniforms"] = np.stack([uniforms(one.seed, steps) for one in requests])
        width = shape.width if shape else 0
        if any(one.forced for one in requests) and read_prefix(self.models):
            cuts = [(one.prefix, len(one.prefix) - one.forced) for one in requests]
            numbers["forced"] = _padded([ids[cut:] for ids, cut in cuts], width)
            numbers["forced_lengths"] = np.array([one.forced for one in requests], "int32")
            requests = [
                dataclasses.replace(one, prefix=ids[:cut])
                for one, (ids, cut) in zip(requests, cuts, strict=True)
            ]
        if search.closers:
            numbers["words"] = np.array([one.words for one in requests], "int32")
        if search.word_edges:
            numbers["deadlines"] = np.array(
                [one.deadline or one.limit for one in requests], "int32"
            )
            numbers["terms"] = padded_terms([one.terms for one in requests], bool(shape))
            if not read_prefix(self.models):
                prompts = [len(one.prefix) - one.forced for one in requests]
                numbers["prompt_lengths"] = np.array(prompts, "int32")
        features = self._features(requests, None, width)
        found = self.run_search(search, features, numbers, shape.steps if shape else None)
        return [
            [
                ScoredIds(ids[:length].tolist(), float(score))
                for rank, (ids, length, score) in enumerate(zip(*one, strict=True))
                if length or not rank
            ]
            for one in zip(*(values[:count] for values in found), strict=True)
        ]

    def _run_on_rows(
        self,
        kind: str,
        function: Callable[[Features], Any],
        requests: Sequence[Request],
        targets: Sequence[list[int]] | None = None,
    ) -> Any:
        """Runs a function whose results have a row for each request."""
        if self._padding is None:
            return self.run(kind, function, self._features(requests, targets, 0))
        shape = self._padding.for_one_pass(requests, targets)
        order = np.minimum(np.arange(shape.rows), len(requests) - 1)
        features = self._features(requests, targets, shape.width)
        results = self.run(kind, function, {name: one[order] for name, one in features.items()})
        return tree.map_structure(lambda values: values[: len(requests)], results)

    def _target_log_probs(self, features: Features) -> Tensor:
        return -cross_entropy.from_logits(_logits(self.models, features), features["targets"], 0.0)

    def _features(
        self, requests: Sequence[Request], targets: Sequence[list[int]] | None, width: int
    ) -> Features:
        """Pads sequences to at least `width`. Each of the `targets` follows its prefix."""
        task, prefixes = self.models[0].task, [request.prefix for request in requests]
        if task.has_inputs:
            features = {"inputs": _padded([request.inputs for request in requests], width)}
        else:
            features = {"rows": np.zeros(len(requests), "int32")}  # Tells the size of the batch.
        if targets is not None:
            rows = [prefix + ids for prefix, ids in zip(prefixes, targets, strict=True)]
            features["targets"] = _padded(rows, 0 if task.is_classification else width)
        elif any(prefixes):
            features["prefix"] = _padded(prefixes, width)
        else:
            return features
        return features | {"prefix_lengths": np.array(list(map(len, prefixes)), "int32")}


def _padded(sequences: Sequence[list[int]], width: int) -> np.ndarray:
    batch = np.zeros((len(sequences), max(width, *map(len, sequences))), "int32")
    for row, ids in zip(batch, sequences, strict=True):
        row[: len(ids)] = ids
    return batch


def class_probabilities(models: Sequence[Model], features: Features) -> Tensor:
    """Returns [batch, classes]."""
    batch = ops.shape(next(iter(features.values())))[0]
    targets = ops.zeros((batch, 1), "int32")
    return ops.softmax(_logits(models, features | {"targets": targets}))[:, 0]


def _logits(models: Sequence[Model], features: Features) -> Tensor:
    return ensemble.mean_probabilities([model(features).logits for model in models])
