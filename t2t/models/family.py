"""A family of models: what the hparams mean to it, where that differs from `keys`."""

import dataclasses
import importlib
from collections.abc import Callable, Mapping
from typing import Any

from t2t import registry_index
from t2t.hparams import HParams
from t2t.hparams_sets import keys


@dataclasses.dataclass(frozen=True)
class Family:
    """The first five are like their namesakes in `keys`."""

    architecture: frozenset[str]
    adjustable: frozenset[str]
    inert: Mapping[str, str]
    refused: Mapping[str, tuple[Any, str]]
    choices: Mapping[str, tuple[Any, ...]]
    # Each raises a `UserError`, for values that are wrong or do not fit together.
    rules: tuple[Callable[[HParams], None], ...] = ()
    # Values that hold for a run that Tensor2Tensor trained, unless flags say otherwise.
    of_original: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    suits_onednn: bool = False  # For text. All models of images and video do.
    needs_wordpiece: bool = False
    # Tensor2Tensor's version modelled a problem's input images. t2t's generators model targets.
    reverses_image_problems: bool = False

    def but(
        self,
        *,
        architecture: str = "",
        adjustable: str = "",
        inert: Mapping[str, str] | None = None,
        refused: Mapping[str, tuple[Any, str]] | None = None,
        choices: Mapping[str, tuple[Any, ...]] | None = None,
        rule: Callable[[HParams], None] | None = None,
        of_original: Mapping[str, Any] | None = None,
        **traits: Any,
    ) -> "Family":
        """Returns a family in which the keys given have this meaning, and no longer their old one.

        Keys are separated by spaces. `inert` maps a reason to its keys. `traits` set fields.
        """
        fixed, free = set(architecture.split()), set(adjustable.split())
        idle = {key: reason for reason, some in (inert or {}).items() for key in some.split()}
        given = {*fixed, *free, *idle, *(refused or {})}

        def others(table: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in table.items() if key not in given}

        return dataclasses.replace(
            self,
            architecture=(self.architecture - given) | fixed,
            adjustable=(self.adjustable - given) | free,
            inert=others(self.inert) | idle,
            refused=others(self.refused) | dict(refused or {}),
            choices=others(self.choices) | dict(choices or {}),
            rules=(*self.rules, rule) if rule else self.rules,
            of_original={**self.of_original, **(of_original or {})},
            **traits,
        )


TRANSFORMER = Family(keys.ARCHITECTURE, keys.ADJUSTABLE, keys.INERT, keys.REFUSED, keys.CHOICES)
# Every set has these keys for whichever model wants them, as a user's own may.
_OF_USERS = TRANSFORMER.but(
    adjustable="compress_steps dropout kernel_height kernel_width video_num_input_frames "
    "video_num_target_frames"
)


def of(model: str | None, hparams_set: str | None = None) -> Family:
    """Without a built-in model, the family is that of the set."""
    module = registry_index.MODELS.get(model or "") or registry_index.HPARAMS.get(hparams_set or "")
    if module and module.count(".") == 3:
        package, _, name = module.rpartition(".")
        sets = "hparams_next_frame" if name.endswith("next_frame") else "hparams"
        if found := getattr(importlib.import_module(f"{package}.{sets}"), "FAMILY", None):
            return found
    return _OF_USERS if model and model not in registry_index.MODELS else TRANSFORMER
