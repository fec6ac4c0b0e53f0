"""Runs a model, or an ensemble, as TensorFlow graphs that are traced once for any shape."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from t2t import runtime
from t2t.inference.engine import Request, ScoredIds, Search, uniforms
from t2t.models.model import Model
from t2t.search import beam, ensemble, loop
from t2t.search.sampling import Sampler, sample
from t2t.tensors import Features, Tensor
from t2t.text.text_encoder import EOS_ID

_XLA_LENGTH_STEP = 16


class TensorFlowEngine:
    """With `use_xla`, batches are padded to a few fixed shapes, and each is compiled."""

    rows_per_batch = 256

    def __init__(self, models: Sequence[Model], use_xla: bool = False) -> None:
        self.models = models
        self._use_xla = use_xla
        self._graphs: dict[Hashable, Any] = {}
        self._tracing = threading.Lock()
        self.workers = 1 if tf.config.list_logical_devices("GPU") else runtime.decoding_workers()

    def search(self, requests: Sequence[Request], search: Search) -> list[list[ScoredIds]]:
        count = len(requests)
        if self._use_xla:
            requests = [*requests, *[requests[0]] * (2 ** (count - 1).bit_length() - count)]
        features = self._with_prefixes(requests)
        limits = np.array([request.limit for request in requests], "int32")
        steps = self._width(int(limits.max()))
        numbers = {
            "limits": limits,
            "steps": np.int32(steps),
            **{key: np.float32(getattr(search, key)) for key in ("alpha", "temperature", "top_p")},
        }
        if search.temperature:
            numbers["uniforms"] = np.stack([uniforms(one.seed, steps) for one in requests])

        # The graph reads these three numbers from tensors, so it serves any of their values.
        kind = dataclasses.replace(
            search, alpha=0, temperature=float(search.temperature > 0), top_p=search.top_p // 1
        )
        graph = functools.partial(search_batch, self.models, kind, self._use_xla)
        ids, lengths, scores = self.run(kind, graph, features, numbers)
        return [
            [
                ScoredIds(row[:length].tolist(), float(score))
                for row, length, score in zip(*found, strict=True)
            ]
            for found in zip(ids[:count], lengths[:count], scores[:count], strict=True)
        ]

    def score(self, requests: Sequence[Request], targets: Sequence[list[int]]) -> list[float]:
        pairs = list(zip(requests, targets, strict=True))
        features = self._inputs(requests)
        features["targets"] = self._padded([request.prefix + ids for request, ids in pairs])
        log_probs = self.run("score", self._target_log_probs, features)
        return [
            float(row[len(request.prefix) :][: len(ids)].sum())
            for row, (request, ids) in zip(log_probs, pairs, strict=True)
        ]

    def next_log_probs(self, requests: Sequence[Request]) -> np.ndarray:
        def graph(features: Features) -> Tensor:
            return tf.nn.log_softmax(loop.first_logits(*_started(self.models, features)))

        return self.run("next", graph, self._with_prefixes(requests))

    def attention(
        self, requests: Sequence[Request], targets: Sequence[list[int]]
    ) -> dict[str, list[np.ndarray]]:
        """Returns the first model's `attention_weights`. Each target follows its prefix."""
        rows = [request.prefix + ids for request, ids in zip(requests, targets, strict=True)]
        features = self._inputs(requests) | {"targets": self._padded(rows)}
        return self.run("attention", self.models[0].attention_weights, features)

    def classify(self, requests: Sequence[Request]) -> np.ndarray:
        graph = functools.partial(class_probabilities, self.models)
        return self.run("classify", graph, self._inputs(requests))

    def _target_log_probs(self, features: Features) -> Tensor:
        labels, logits = features["targets"], _logits(self.models, features)
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def run(self, kind: Hashable, function: Callable[..., Any], *arguments: Features) -> Any:
        """Calls `function` as a graph, which is traced once per `kind` and set of features."""
        key = kind, tuple(name for group in arguments for name in sorted(group))
        with self._tracing:
            if key not in self._graphs:
                specs = tf.nest.map_structure(
                    lambda value: tf.TensorSpec([None] * value.ndim, value.dtype), arguments
                )
                self._graphs[key] = traced(function, *specs, use_xla=self._use_xla)
        results = self._graphs[key](*tf.nest.map_structure(tf.constant, arguments))
        return tf.nest.map_structure(lambda tensor: tensor.numpy(), results)

    def _inputs(self, requests: Sequence[Request]) -> dict[str, np.ndarray]:
        if not self.models[0].task.has_inputs:
            return {"rows": np.zeros(len(requests), "int32")}  # Tells the size of the batch.
        return {"inputs": self._padded([request.inputs for request in requests])}

    def _with_prefixes(self, requests: Sequence[Request]) -> dict[str, np.ndarray]:
        features = self._inputs(requests)
        if any(request.prefix for request in requests):
            prefixes = [request.prefix for request in requests]
            features["prefix"] = self._padded(prefixes)
            features["prefix_lengths"] = np.array(list(map(len, prefixes)), "int32")
        return features

    def _padded(self, sequences: Sequence[list[int]]) -> np.ndarray:
        batch = np.zeros((len(sequences), self._width(max(map(len, sequences)))), "int32")
        for row, ids in zip(batch, sequences, strict=True):
            row[: len(ids)] = ids
        return batch

    def _width(self, length: int) -> int:
        return length + (-length % _XLA_LENGTH_STEP if self._use_xla and length > 1 else 0)


def traced(function: Callable[..., Any], *specs: Any, use_xla: bool = False) -> Any:
    return tf.function(function, autograph=False, jit_compile=use_xla).get_concrete_function(*specs)


def search_batch(
    models: Sequence[Model],
    search: Search,
    fixed_shapes: bool,
    features: Features,
    numbers: Features,
) -> loop.Hypotheses:
    """The graph of a search. `numbers` are as `TensorFlowEngine.search` makes them."""
    step, start = _started(models, features)
    limits = numbers["limits"]
    max_steps = numbers["steps"] if fixed_shapes else None
    with contextlib.ExitStack() as stack:
        for model in models:
            stack.enter_context(model.modalities["targets"].decoding_scope())
        if search.beam_size > 1:
            return beam.beam_search(
                step,
                start,
                limits,
                features.get("prefix_lengths", tf.zeros_like(limits)),
                beam_size=search.beam_size,
                alpha=numbers["alpha"],
                eos_id=EOS_ID,
                best_only=not search.return_beams,
                max_steps=max_steps,
            )
        sampler = None
        if search.temperature:
            top_p = numbers["top_p"] if search.top_p < 1 else None
            sampler = Sampler(numbers["uniforms"], numbers["temperature"], search.top_k, top_p)
        eos_id = EOS_ID if search.stop_at_eos else None
        return sample(step, start, limits, eos_id=eos_id, sampler=sampler, max_steps=max_steps)


def _started(models: Sequence[Model], features: Features) -> tuple[loop.Step, loop.Start]:
    return ensemble.join(
        [model.decoding_step for model in models],
        [model.start_decoding(features) for model in models],
    )


def class_probabilities(models: Sequence[Model], features: Features) -> Tensor:
    """Returns [batch, classes]."""
    batch = tf.shape(next(iter(features.values())))[0]
    targets = tf.zeros([batch, 1], tf.int32)
    return tf.nn.softmax(_logits(models, features | {"targets": targets}))[:, 0]


def _logits(models: Sequence[Model], features: Features) -> Tensor:
    return ensemble.mean_probabilities([model(features).logits for model in models])
