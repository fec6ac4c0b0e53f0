"""The record in which a model family declares what the rest of t2t needs to know of it.

A built-in family declares `FAMILY` in its package's `__init__.py`, which imports no framework. A
user's model declares the class attribute `family`. See docs/contributing.md.
"""

import dataclasses
import importlib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from t2t import registry, registry_index
from t2t.errors import UserError
from t2t.hparams import HParams, keys, rules

if TYPE_CHECKING:
    from t2t.data_generators.task import Task

Keys = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Family:
    """Make one with `BASE.but(...)`, or from another family in the same way."""

    # The hparams. `hparams.keys` describes the first four tables, and holds their shared part.
    architecture: frozenset[str]
    inert: Mapping[str, str]
    refused: Mapping[str, tuple[Any, str]]
    choices: Mapping[str, tuple[Any, ...]]
    bounds: Mapping[str, rules.Bound] = dataclasses.field(default_factory=dict)
    # Each raises a `UserError` for values that do not fit together.
    checks: tuple[Callable[[HParams], None], ...] = ()
    # Architecture keys that a warm start may change, because the loaded weights keep their meaning.
    free_in_warm_start: Keys = ()
    # Values that hold for every run that Tensor2Tensor trained, whatever its hparams.json says.
    tf1_hparams: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    # Tensor2Tensor's checkpoints. The patterns are regular expressions for its weight names, from
    # `body/` on. `tf1_names` maps a pattern to t2t's name, which may refer to its groups.
    tf1_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # For weights that do not carry over: a pattern for the start of a name, and the error message.
    tf1_refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Where a table is not enough: a module whose `convert(tensors, task)` returns the tensors under
    # t2t's names. It is called if a name starts with its pattern `MARK`.
    tf1_converter: str | None = None
    # A module that loads pretrained weights. `checkpoints.restore.Pretrained` lists its functions.
    pretrained: str | None = None
    # A module that converts checkpoints of `transformers`. `checkpoints.pretrained` describes it.
    hub_names: str | None = None
    ctranslate2: str | None = None  # A module that describes the model to CTranslate2.

    # Takes the hparams and the encoders, and sets the hparams that follow from a vocabulary.
    fit_to_encoders: Callable[[HParams, Mapping[str, Any]], None] | None = None
    # Returns the module of the kind of task, where the task's features alone do not decide it.
    task_kind: Callable[["Task"], str | None] | None = None
    has_headline_metric: bool = True  # False if the models' `headline_metric` is None.
    suits_onednn: bool = False  # Turns oneDNN on for text. For images and video it is always on.
    suits_bfloat16: bool = False  # Whether it is the default on a device that is made for it.
    needs_wordpiece: bool = False
    # Tensor2Tensor's version modelled a problem's input images, whereas t2t's models its targets.
    reverses_image_problems: bool = False

    def but(
        self,
        *,
        architecture: Keys = (),
        adjustable: Keys = (),
        inert: Mapping[str, Keys] | None = None,
        refused: Mapping[str, tuple[Any, str]] | None = None,
        choices: Mapping[str, tuple[Any, ...]] | None = None,
        bounds: Mapping[rules.Bound, Keys] | None = None,
        checks: tuple[Callable[[HParams], None], ...] = (),
        free_in_warm_start: Keys = (),
        **fields: Any,
    ) -> "Family":
        """Returns a copy with the named arguments added to its tables, and other fields replaced.

        A key moves out of the table that held it. `inert` maps a reason to its keys, and `bounds` a
        bound to its keys. A key in no table is adjustable, so `adjustable` is needed only for keys
        that would otherwise be inert. A key that is also given elsewhere does not become inert.
        """
        fixed, free = _key_set(architecture), _key_set(adjustable)
        named = {*fixed, *free, *(refused or {})}
        reasons = {key: reason for key, reason in _by_key(inert).items() if key not in named}
        moved = {*named, *reasons}

        def unmoved(table: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in table.items() if key not in moved}

        return dataclasses.replace(
            self,
            architecture=(self.architecture - moved) | fixed,
            inert=unmoved(self.inert) | reasons,
            refused=unmoved(self.refused) | dict(refused or {}),
            choices=unmoved(self.choices) | dict(choices or {}),
            bounds={**self.bounds, **_by_key(bounds)},
            checks=(*self.checks, *checks),
            free_in_warm_start=(*self.free_in_warm_start, *sorted(_key_set(free_in_warm_start))),
            **fields,
        )

    def for_user_code(self) -> "Family":
        """Returns the family for a user's model, whose layers may read what this one's ignore."""
        unread = tuple(self.inert.keys() - keys.INERT.keys())
        fixed = tuple(keys.ARCHITECTURE.intersection(unread))
        if not (unread or self.suits_bfloat16):
            return self
        return self.but(architecture=fixed, adjustable=unread, suits_bfloat16=False)

    def hparams_sets(self) -> list[str]:
        """Returns the built-in hparams sets that the family's `checks` were written for."""
        owners = {name: of_module(module) for name, module in registry_index.HPARAMS.items()}
        return [
            name for name, one in owners.items() if one and one.checks and one.checks == self.checks
        ]


@dataclasses.dataclass(frozen=True)
class Converted:
    """What a `hub_names` module makes of a checkpoint. Its tokens keep their own order."""

    hparams_set: str
    hparams: dict[str, Any]  # What differs from the set.
    weights: dict[str, Any]
    target_start: list[int]
    translates: bool = False  # Whether it was trained on single sentences.


def _key_set(names: Iterable[str]) -> frozenset[str]:
    if isinstance(names, str):
        raise UserError(f"A family takes a tuple of hparam names, such as ({names!r},).")
    return frozenset(names)


def _by_key(groups: Mapping[Any, Keys] | None) -> dict[str, Any]:
    return {key: one for one, names in (groups or {}).items() for key in sorted(_key_set(names))}


# The family of a model that declares none.
BASE = Family(keys.ARCHITECTURE, keys.INERT, keys.REFUSED, keys.CHOICES).but(
    bounds=rules.BOUNDS,
    free_in_warm_start=(
        *keys.ADAPTERS, "img_len", "num_decoder_layers", "num_encoder_layers", "num_hidden_layers",
        "prepend_mode", "shared_embedding", "shared_embedding_and_softmax_weights", "vocab_divisor",
    ),
)  # fmt: skip
# What the subclasses of `ImageClassifier` start from.
IMAGE_CLASSIFIER = BASE.but(
    architecture=keys.IMAGES,
    inert={
        "Only models of sequences read it.": (
            *keys.TEXT_ONLY, *keys.SAMPLING, "batch_shuffle_size", "multiply_embedding_mode",
        ),
        keys.UNREAD: (*keys.MODEL_SPECIFIC, *keys.TRANSFORMER),
    },
    refused={
        "pack_dataset": (False, "the packing of images"),
        "prepend_mode": ("none", "an image before its label"),
    },
    bounds={
        rules.BELOW_ONE: ("dropout",),
        rules.at_least(1): ("init_stride", "kernel_height", "kernel_width"),
    },
    tf1_hparams={"integer_standardization": True},
)  # fmt: skip

# What the subclasses of `VideoModel` start from.
VIDEO = BASE.but(
    architecture=("preprocess_resize_frames",),
    adjustable=("video_num_input_frames", "video_num_target_frames"),
    inert={
        "Only models of text read it.": (
            *keys.TEXT_ONLY, *keys.SAMPLING, "multiply_embedding_mode", "vocab_divisor",
        ),
        keys.UNREAD: (*keys.MODEL_SPECIFIC, *keys.TRANSFORMER),
    },
    refused={
        "pack_dataset": (False, "the packing of clips"),
        "prepend_mode": ("none", "inputs before their own targets"),
    },
    bounds={
        rules.at_least(1): ("video_num_input_frames", "video_num_target_frames"),
        rules.NON_NEGATIVE: ("shuffle_buffer_size", "video_l1_weight"),
        rules.BELOW_ONE: ("dropout", "video_modality_input_noise"),
    },
    free_in_warm_start=("preprocess_resize_frames",),
)  # fmt: skip

_HPARAMS_FIELDS = (
    "architecture", "inert", "refused", "choices", "bounds", "checks", "free_in_warm_start",
    "tf1_hparams",
)  # fmt: skip


def of(model: str | None, hparams_set: str | None = None) -> Family:
    """Returns a model's family without importing its code.

    A user's model that neither declares nor inherits one, or whose code is not at hand, has its
    hparams checked by the family of its hparams set.
    """
    if model_class := registry.Registries.models.of_user(model):
        if (declared := getattr(model_class, "family", BASE)) is not BASE:
            return declared
    elif model in registry_index.MODELS:
        return of_module(registry_index.MODELS[model]) or BASE
    of_set = of_module(registry_index.HPARAMS.get(hparams_set or "", "")) or BASE
    if not model:
        return of_set
    tables = {name: getattr(of_set, name) for name in _HPARAMS_FIELDS}
    return dataclasses.replace(BASE, **tables).for_user_code()


def of_module(module: str) -> Family | None:
    """Returns the family in whose folder a module of t2t lies, if there is one."""
    folder = re.match(r"t2t\.models\.\w+(?=\.)", module)
    return getattr(importlib.import_module(folder[0]), "FAMILY", None) if folder else None
