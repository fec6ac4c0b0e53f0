"""Runs the functions in the hparams `bottom`, `top`, `loss` and `weights_fn`.

They are TensorFlow code, and take Tensor2Tensor's shapes: [batch, length, 1, 1] for ids,
[batch, length, 1, width] for vectors and [batch, length, 1, 1, classes] for logits.
"""

import contextvars
import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

from keras import ops

from t2t import backend
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams, rules
from t2t.layers.precision import full
from t2t.modalities import cross_entropy, variables
from t2t.modalities.class_label import ClassLabelModality
from t2t.modalities.modality import Modality
from t2t.modalities.symbol import SymbolModality, UnpaddedSymbolModality
from t2t.tensors import Tensor

_CUSTOMIZABLE = (SymbolModality, UnpaddedSymbolModality, ClassLabelModality)

# While a user's function runs: the method that it replaces, for `symbol_bottom` and its siblings.
replaced: contextvars.ContextVar[Callable[[Tensor], Tensor]] = contextvars.ContextVar("replaced")


def attach(
    modalities: Mapping[str, Modality], hparams: HParams, task: Task, has_own_loss: bool
) -> None:
    """Makes the modalities call the functions that the hparams hold for their features."""
    if not (given := rules.modality_functions(hparams)):
        return
    if backend.NAME != "tensorflow":
        raise UserError(f"The hparams' function {given[0]} needs --backend=tensorflow.")
    if hparams.get("weights_fn") and hparams.prepend_mode != "none":
        raise UserError("prepend_mode decides which targets count, so it takes no weights_fn.")
    # A function for a feature that the problem lacks is never called.
    features = sorted({one.partition(".")[2] for one in given} & task.modalities.keys())
    store = variables.VariableStore()
    for modality in map(modalities.get, features):
        if has_own_loss or modality is None or type(modality) not in _CUSTOMIZABLE:
            raise UserError(
                f"This model cannot call the hparams' function {given[0]}. Such functions are for "
                "the tokens and the labels of text models. See docs/migration.md."
            )
        modality.__class__ = type(type(modality).__name__, (_Functions, type(modality)), {})
        modality.set_up(hparams, task, store)


def in_mode(hparams: HParams, mode: str) -> HParams:
    """Returns the hparams as Tensor2Tensor's layers saw them."""
    seen = copy.copy(hparams)
    seen.mode = mode
    for key in hparams.values() if mode != "train" else ():
        if key.endswith("dropout") or key == "label_smoothing":
            setattr(seen, key, 0.0)
    return seen


class _Functions(Modality):
    def set_up(self, hparams: HParams, task: Task, store: variables.VariableStore) -> None:
        self._hparams, self._store = hparams, store
        self._size = task.table_size(self.name, hparams.vocab_divisor)
        # Features of one kind and size share their variables, unless `name` parts them.
        self._scope = f"{task.modalities[self.name]}_modality_{self._size}"
        if name := hparams.name.get(self.name):
            self._scope = name(hparams, self._size)
        # The functions create their variables when they first run.
        self.embed(ops.ones((1, 2), "int32"))
        if self.name == "targets":
            self.logits(ops.zeros((1, 2, self.width), self.compute_dtype))

    def embed(self, feature: Tensor, training: bool = False) -> Tensor:
        built_in = functools.partial(super().embed, training=training)
        if not (bottom := self._hparams.bottom.get(self.name)):
            return built_in(feature)
        vectors = self._run(bottom, built_in, training, feature[:, :, None, None])
        if vectors.shape[-1] != self.width:
            raise UserError(
                f"The function bottom.{self.name} must return vectors of width {self.width}, but "
                f"returned the shape {vectors.shape}."
            )
        return ops.cast(
            ops.reshape(vectors, (ops.shape(feature)[0], -1, self.width)), self.compute_dtype
        )

    def logits(self, vectors: Tensor, training: bool = False) -> Tensor:
        if not (top := self._hparams.top.get(self.name)):
            return super().logits(vectors)
        logits = self._run(top, super().logits, training, vectors[:, :, None], None)
        return full(ops.reshape(logits, (ops.shape(vectors)[0], -1, self._size)))

    def counted(self, targets: Tensor) -> Tensor:
        if not (weights_fn := self._hparams.weights_fn.get(self.name)):
            return super().counted(targets)
        return ops.reshape(weights_fn(targets[:, :, None, None]), ops.shape(targets))

    def training_loss(self, vectors: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        if self.name not in self._hparams.top:
            return super().training_loss(vectors, targets, smoothing)
        return cross_entropy.from_logits(self.logits(vectors, training=True), targets, smoothing)

    def batch_loss(
        self, losses: Tensor, logits: Tensor, targets: Tensor, weights: Tensor, training: bool
    ) -> Tensor:
        if not (loss := self._hparams.loss.get(self.name)):
            return losses
        total, count = loss(
            logits[:, :, None, None],
            targets[:, :, None, None],
            in_mode(self._hparams, "train" if training else "eval"),
            self._size,
            weights_fn=lambda labels: ops.reshape(weights, ops.shape(labels)),
        )
        return ops.divide_no_nan(ops.sum(total), ops.cast(ops.sum(count), "float32"))

    def _run(self, function: Any, built_in: Any, training: bool, *tensors: Tensor) -> Tensor:
        hparams = in_mode(self._hparams, "train" if training else "eval")
        token = replaced.set(built_in)
        try:
            with variables.entered(variables.Scope(self._store, self._scope)):
                return function(*tensors, hparams, self._size)
        finally:
            replaced.reset(token)
