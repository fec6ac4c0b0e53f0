"""The base of all models."""

import abc
import functools
import pkgutil
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
from keras import ops

from t2t import backend
from t2t.data_generators.task import Task
from t2t.errors import NoAttentionError, UserError
from t2t.hparams import HParams
from t2t.layers import attention, precision
from t2t.modalities import custom
from t2t.modalities.build import build_modalities
from t2t.modalities.modality import Modality
from t2t.models import finetuning
from t2t.models.family import BASE, Family, of_module
from t2t.search.loop import Start
from t2t.tensors import Features, Tensor


class Output(NamedTuple):
    """All float32, in any precision."""

    logits: Tensor  # [batch, length, classes]
    weights: Tensor  # [batch, length]: 1 where a target counts, else 0.
    # Each loss is a sum over the counted targets, to be divided by the sum of `weights`.
    losses: dict[str, Tensor]
    measures: Mapping[str, tuple[Tensor, Tensor]] = {}  # A sum and a count for `own_metrics`.


def per_example(
    features: Features, losses: Features, measures: Features | None = None, logits: Tensor = None
) -> Output:
    """The output of a model whose losses and measures are one number per example, [batch]."""
    weights = ops.ones_like(next(iter(losses.values())), "float32")
    if "is_example" in features:
        weights *= ops.cast(features["is_example"], "float32")

    def total(values: Tensor) -> Tensor:
        return ops.sum(precision.full(values) * weights)

    return Output(
        logits,
        weights[:, None],
        {name: total(values) for name, values in losses.items()},
        {name: (total(values), ops.sum(weights)) for name, values in (measures or {}).items()},
    )


class _RestoresPolicy(abc.ABCMeta):
    """Ends the dtype policy that `Model.__init__` sets, once the subclass has made its layers."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if "task" not in kwargs and all(isinstance(mode, str) for mode in args[1:2]):
            # Tensor2Tensor's notebooks call a model's class with hparams and a mode.
            return pkgutil.resolve_name("t2t.compat.scripts.model:EagerModel")(cls, *args, **kwargs)
        with precision.building_with(keras.config.dtype_policy()):
            return super().__call__(*args, **kwargs)


class Model(keras.Model, metaclass=_RestoresPolicy):
    """Turns features into logits and named losses. A subclass supplies `body`.

    Decoding works for any causal body, by running it again for each token. A model decodes
    faster if it overrides `start_decoding` and `decoding_step` to use a cache.

    The hparams decide `compute_dtype`, for the model and for every layer that it makes.
    """

    REGISTERED_NAME: ClassVar[str] = "model"
    # A user's model may declare its own. A built-in model gets the one that its folder declares.
    family: ClassVar[Family] = BASE
    # On a CPU, XLA's convolutions take 2 to 25 times as long as those of a plain graph.
    suits_xla_on_cpu: ClassVar[bool] = True
    # Names in `Output.measures`. If there are any, they replace the metrics on logits.
    own_metrics: tuple[str, ...] = ()
    # The metric that chooses the best checkpoint, or None to take the newest one.
    headline_metric: str | None = "loss"
    examples_to_initialize = 0  # See `initialize`.
    # Whether `start_decoding` reads a prompt in one pass. If not, search forces it token by token.
    reads_prefix: ClassVar[bool] = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not isinstance(cls.family, Family):
            raise UserError(f"{cls.__name__}.family must be a Family, such as BASE.but(...).")
        if "family" in vars(cls):
            return
        # Setting it only where it differs lets a mixin leave the choice to the other base class.
        if (found := of_module(cls.__module__) or cls.family.for_user_code()) is not cls.family:
            cls.family = found

    def __init__(self, hparams: HParams, task: Task) -> None:
        keras.config.set_dtype_policy(precision.policy(_compute_dtype(hparams, self.family)))
        super().__init__(name=self.REGISTERED_NAME, autocast=False)
        self.built = True  # See `create_weights`.
        # Set while a checkpoint of Tensor2Tensor is evaluated. Where its result depended on the
        # batch, a model then gives that result, and not the one that it gives an example alone.
        self.repeats_original_scores = False
        self.hparams = hparams
        self.task = task
        self.modalities = self.make_modalities()
        custom.attach(self.modalities, hparams, task, type(self).call is not Model.call)

    def make_modalities(self) -> dict[str, Modality]:
        """Returns a modality for each feature. The default ones are for text and its labels."""
        return build_modalities(self.task, self.hparams)

    def body(self, features: Features, training: bool) -> Tensor | tuple[Tensor, dict[str, Tensor]]:
        """Returns vectors, [batch, length, hidden_size], and optionally named mean losses.

        `features["inputs"]` and `features["targets"]` are embedded, with zeros for padding. The
        ids are under `inputs_raw` and `targets_raw`.
        """
        raise NotImplementedError

    @property
    def packs_exactly(self) -> bool:
        """Whether examples packed into one row get the same losses as in separate rows."""
        return False

    @property
    def unused_weights(self) -> frozenset[str]:
        """Weights to ignore in a checkpoint, because Tensor2Tensor made but never read them."""
        return frozenset()

    @property
    def frozen_layers(self) -> list[keras.Layer]:
        """Layers that training calls but that are no part of the model, such as a teacher."""
        return []

    def layer_depths(self, weight_names: Collection[str]) -> dict[str, int]:
        """Returns how many layers lie above each weight, for layer-wise learning rate decay.

        A model that returns nothing cannot be trained with that decay.
        """
        return {}

    def is_head(self, weight_name: str) -> bool:
        """Whether a weight belongs to the task alone, so that LoRA trains all of it."""
        return self.task.is_classification and weight_name.startswith("targets/")

    def initialize(self, features: Features) -> None:
        """Sets weights from `examples_to_initialize` training examples, before the first step."""

    def call(self, features: Features, training: bool = False) -> Output:
        vectors, extra_losses = self._run_body(features, training)
        modality = self.modalities["targets"]
        targets = modality.by_position(features["targets"])
        logits = modality.logits(vectors)  # A compiled training step never computes these.
        if training:
            losses = modality.training_loss(vectors, targets, self.hparams.label_smoothing)
        else:
            losses = modality.negative_log_likelihood(logits, targets)
        weights = self._target_weights(targets, training)
        if "is_example" in features:  # Rows that only fill a batch to its fixed shape do not count.
            weights *= ops.cast(features["is_example"], weights.dtype)[:, None]
        if "targets_scored" in features:  # The others are only context.
            weights *= ops.cast(features["targets_scored"], weights.dtype)
        losses = modality.batch_loss(losses, logits, targets, weights, training)
        summed = {
            name: precision.full(loss) * ops.sum(weights) for name, loss in extra_losses.items()
        }
        summed["targets"] = ops.sum(losses * weights) * self.task.loss_multiplier
        return Output(logits, weights, summed)

    def attention_weights(self, features: Features) -> dict[str, list[Tensor]]:
        """Returns each layer's softmax weights, [batch, heads, queries, keys], without dropout.

        The keys are those of `encoder`, `decoder` and `cross` that the model has. The decoder's
        query n predicts target n, and its key n holds target n - 1.
        """
        with attention.recorded_weights() as record:
            self(features)
        if not record:
            raise NoAttentionError(f"The model {self.name} has no attention to show.")
        return record

    def create_weights(self) -> None:
        """Builds the layers that wait for a first call, as most of Keras's own do."""
        if not all(layer.built for layer in self._flatten_layers(include_self=False)):
            with precision.building_with(self.dtype_policy):
                self(self._dummy_batch())
        finetuning.prepare(self)
        recomputes = any(getattr(layer, "recomputes", False) for layer in self._flatten_layers())
        if self.hparams.get("recompute_layers") and not recomputes:
            raise UserError(
                f"The model {self.name} has no layer that recompute_layers applies to. "
                "See docs/optimization.md."
            )

    def embed(self, features: Features, training: bool = False) -> Features:
        embedded = dict(features)
        for name, modality in self.modalities.items():
            if name in features:
                embedded[name] = modality.embed(features[name], training)
                embedded[f"{name}_raw"] = features[name]
        return embedded

    def start_decoding(self, features: Features) -> Start:
        """Reads `inputs`, and a prompt as `prefix` with `prefix_lengths`, each if given."""
        batch = ops.shape(next(iter(features.values())))[0]
        zeros = ops.zeros((batch,), "int32")
        memory = {"prefix": zeros[:, None], "prefix_lengths": zeros} | features
        return Start(zeros, 0, memory, ops.zeros((batch, 0, 1), "int32"))

    def decoding_step(
        self, ids: Tensor, index: Tensor, memory: Any, cache: Any
    ) -> tuple[Tensor, Any]:
        """Reads the last token of each row and returns the next one's logits. See `search.loop`."""
        cache = backend.write_slot(cache, ids[:, None, None], index)
        beams = ops.shape(ids)[0] // ops.shape(memory["prefix"])[0]
        features = {name: ops.repeat(value, beams, axis=0) for name, value in memory.items()}
        prefix, lengths = features.pop("prefix"), features.pop("prefix_lengths")[:, None]

        # Slot 0 holds the start symbol, and slot n the nth token after the prefix.
        pieces = ops.concatenate([prefix, ops.roll(cache[..., 0], -1, axis=1)], axis=1)
        columns = ops.arange(ops.shape(pieces)[1])[None]
        sources = ops.where(columns < lengths, columns, columns - lengths + ops.shape(prefix)[1])
        targets = ops.take_along_axis(pieces, ops.minimum(sources, columns[:, -1:]), axis=1)
        features["targets"] = ops.where(columns < lengths + index, targets, 0)

        vectors, _ = self._run_body(features, training=False)
        last = ops.take_along_axis(vectors, (lengths + index)[..., None], axis=1)
        return self.modalities["targets"].logits(last)[:, 0], cache

    def _dummy_batch(self) -> Features:
        shapes = {name: self.task.example_shape(name) for name in self.modalities}
        return {name: np.ones((1, *shape), "int32") for name, shape in shapes.items()}

    def _run_body(self, features: Features, training: bool) -> tuple[Tensor, dict[str, Tensor]]:
        body = functools.partial(self.body, self.embed(features, training), training)
        is_mixed = self.compute_dtype != "float32"
        result = precision.with_weights_as(self.compute_dtype, body) if is_mixed else body()
        vectors, losses = result if isinstance(result, tuple) else (result, {})
        width, shape = self.modalities["targets"].width, list(vectors.shape)
        if width and shape[2:] not in ([width], [None]):
            raise UserError(
                f"The body of {self.name} must return [batch, length, {width}], but returned "
                f"{shape}. See docs/contributing.md."
            )
        return vectors, losses

    def _target_weights(self, targets: Tensor, training: bool) -> Tensor:
        counted = self.modalities["targets"].counted(targets)
        mode = self.hparams.prepend_mode
        # Prepended inputs end at a 0. They are only learned, and only where they are not seen.
        if mode == "prepend_inputs_full_attention" or (mode != "none" and not training):
            counted &= ops.cumsum(ops.cast(targets == 0, "int32"), axis=1) > 0
        return ops.cast(counted, "float32")


def _compute_dtype(hparams: HParams, family: Family) -> str:
    if (dtype := hparams.get("activation_dtype") or "float32") != "float32":
        return dtype
    if hparams.get("gpu_automatic_mixed_precision"):
        return "float16"
    may_choose = family.suits_bfloat16 and hparams.get("auto_bfloat16", True)
    return "bfloat16" if may_choose and backend.has_fast_bfloat16() else "float32"
