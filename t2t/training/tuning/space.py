"""A range of hparams, as what Optuna can draw."""

import dataclasses
import logging
import math
from collections.abc import Collection, Mapping
from typing import Any

from t2t import registry
from t2t.errors import UserError, import_extra
from t2t.hparams import HParams, Range, RangedHParams, keys, rules
from t2t.models.family import Family

logger = logging.getLogger(__name__)

_DIGITS = 4


@dataclasses.dataclass(frozen=True)
class Dimension:
    """Ordered choices are drawn by their index, and a reverse log scale from its upper end."""

    range: Range

    def distribution(self) -> Any:
        kinds = import_extra("optuna", "tune").distributions
        kind, values = self.range.kind, self.range.values
        if kind == "categorical":
            return kinds.CategoricalDistribution(range(len(values)))
        if kind == "discrete":
            return kinds.IntDistribution(0, len(values) - 1)
        interval = kinds.FloatDistribution if kind == "float" else kinds.IntDistribution
        return interval(*values, log=self.range.scale not in (None, RangedHParams.LINEAR_SCALE))

    def value(self, drawn: Any) -> Any:
        if self.range.kind in ("categorical", "discrete"):
            return self.range.values[drawn]
        low, high = self.range.values
        if self.range.scale == RangedHParams.REVERSE_LOG_SCALE:
            drawn = low + high - drawn
        if self.range.kind == "int":
            return drawn
        # Enough digits to tell it from both ends, as for a beta between 0.995 and 0.999.
        nearest = min(abs(drawn), high - low) or 1
        return min(max(round(drawn, _DIGITS - 1 - math.floor(math.log10(nearest))), low), high)


class Space:
    """The dimensions of a range, less `fixed` keys, keys without effect, and refused choices.

    A search that has `begun` with a key keeps it, so that its stored trials still fit.
    """

    def __init__(
        self,
        name: str,
        hparams: HParams,
        fixed: set[str],
        family: Family,
        begun: Collection[str] = (),
    ) -> None:
        ranged = RangedHParams()
        registry.ranged_hparams(name)(ranged)
        self.dimensions: dict[str, Dimension] = {}
        for key, one in ranged.ranges.items():
            if key in fixed:
                logger.info("%s is not searched, since it is given.", key)
                continue
            try:
                dimension = Dimension(_usable(key, one, hparams, family))
                dimension.distribution()
            except ValueError as error:
                raise UserError(f"The range {name} cannot search {key}: {error}") from error
            names = [f"{key}[{n}]" for n in range(one.length)] if one.length else [key]
            self.dimensions |= dict.fromkeys(names, dimension)
        for key in _keys_without_effect(set(self.dimensions).difference(begun), hparams, family):
            del self.dimensions[key]
        if not self.dimensions:
            raise UserError(f"The range {name} leaves nothing to search.")

    def distributions(self) -> dict[str, Any]:
        return {name: one.distribution() for name, one in self.dimensions.items()}

    def overrides(self, drawn: Mapping[str, Any]) -> str:
        """Returns a value for --hparams."""
        return ",".join(f"{name}={one.value(drawn[name])}" for name, one in self.dimensions.items())

    def description(self) -> dict[str, str]:
        return {f"range of {name}": repr(one.range) for name, one in self.dimensions.items()}


def _usable(key: str, one: Range, hparams: HParams, family: Family) -> Range:
    for value in one.values:  # An unknown key or a wrong type would fail every trial.
        hparams.replace().parse(
            f"{key}[{one.length - 1}]={value}" if one.length else f"{key}={value}"
        )
    if one.kind == "discrete":
        return dataclasses.replace(one, values=tuple(sorted(one.values)))
    choices = keys.OPTIMIZERS if key == "optimizer" else family.choices.get(key)
    if one.kind != "categorical" or choices is None:
        return one

    def is_supported(value: Any) -> bool:
        is_optimizer = key == "optimizer"
        return (
            rules.optimizer_name(HParams(optimizer=value)) if is_optimizer else value
        ) in choices

    if lacking := [str(value) for value in one.values if not is_supported(value)]:
        logger.warning("The search leaves out %s=%s, which t2t lacks.", key, " and ".join(lacking))
    return dataclasses.replace(one, values=tuple(filter(is_supported, one.values)))


def _keys_without_effect(names: set[str], hparams: HParams, family: Family) -> list[str]:
    if inert := sorted(names & family.inert.keys()):
        logger.warning(
            "The search leaves out keys without effect on this model: %s.", ", ".join(inert)
        )
    is_legacy = "legacy" in rules.schedule_factors(hparams) or "learning_rate_schedule" in names
    unread = [] if is_legacy else sorted(names & {"learning_rate", "learning_rate_decay_scheme"})
    if unread:
        logger.warning(
            "Only learning_rate_schedule=legacy reads %s, which the search leaves out. Give that "
            "schedule, or use a range with learning_rate_constant, such as transformer_rate_range.",
            " and ".join(unread),
        )
    return list({*inert, *unread})
