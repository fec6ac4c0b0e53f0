"""Real numbers as text."""

import math
from collections.abc import Iterable

from t2t.errors import UserError


class RealEncoder:
    """The targets of a regression: "1.5 -2" is the values [1.5, -2.0]."""

    def encode(self, s: str) -> list[float]:
        try:
            values = list(map(float, s.split()))
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise UserError(f"Expected finite numbers such as -1.5, but got {s[:80]!r}.")
        return values

    def decode(self, ids: Iterable[float], strip_extraneous: bool = False) -> str:
        """Writes the seven digits that a float32 holds."""
        return " ".join(f"{value:.7g}" for value in ids)
