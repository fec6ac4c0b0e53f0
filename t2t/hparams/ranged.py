"""The ranges within which hparams are tuned."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from t2t.errors import UserError


@dataclasses.dataclass(frozen=True)
class Range:
    """What one hparam may be. `values` are the choices, or for float and int the two bounds."""

    kind: str  # "categorical", "discrete", "float" or "int"
    values: Sequence[Any]
    scale: int | None = None
    length: int | None = None


class RangedHParams:
    """A search space, which a function registered with `register_ranged_hparams` fills."""

    LINEAR_SCALE = 1
    LOG_SCALE = 2
    REVERSE_LOG_SCALE = 3

    def __init__(self) -> None:
        self.ranges: dict[str, Range] = {}

    def set_categorical(
        self, name: str, categories: Iterable[Any], length: int | None = None
    ) -> None:
        self._set(name, Range("categorical", tuple(categories), None, length))

    def set_discrete(
        self,
        name: str,
        feasible_points: Iterable[float],
        scale: int | None = None,
        length: int | None = None,
    ) -> None:
        self._set(name, Range("discrete", tuple(feasible_points), scale, length))

    def set_float(
        self,
        name: str,
        min_val: float,
        max_val: float,
        scale: int | None = None,
        length: int | None = None,
    ) -> None:
        self._set(name, Range("float", (min_val, max_val), scale, length))

    def set_int(
        self,
        name: str,
        min_val: int,
        max_val: int,
        scale: int | None = None,
        length: int | None = None,
    ) -> None:
        self._set(name, Range("int", (min_val, max_val), scale, length))

    def _set(self, name: str, new: Range) -> None:
        kind = self.ranges.get(name, new).kind
        if kind != new.kind:
            raise UserError(f"The range of {name} is {kind}, and cannot become {new.kind}.")
        self.ranges[name] = new
