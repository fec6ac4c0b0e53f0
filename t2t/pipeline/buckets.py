"""Chooses the shapes of batches."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from t2t.tensors import Spec

# XLA compiles each shape for seconds, so buckets are at least this far apart.
_COARSE_STEP = 1.5
# Packed rows hold no padding, so their buckets only bound the cost of attention.
_PACKED_STEP = 4
_MIN_PACKED_LENGTH = 32
# Tensor cores work on multiples of 8. A size is rounded to one if that changes it by this share.
_MAX_ROUNDING = 1 / 32


@dataclasses.dataclass(frozen=True)
class Bucket:
    widths: dict[str, int]  # The longest length of each sequence feature.
    rows: int

    def width_of(self, name: str) -> int:
        """Also knows the features that packing adds, such as `inputs_position`."""
        return self.widths[name if name in self.widths else name.rpartition("_")[0]]


def batch_spec(
    example: Mapping[str, Spec], only_shape: Bucket | None, *, has_filler: bool
) -> dict[str, Spec]:
    """Returns the spec of a batch, from that of an example."""
    specs = {"is_example": Spec([], "bool")} if has_filler else {}
    for name, spec in (specs | dict(example)).items():
        shape = [only_shape.rows if only_shape else None, *spec.shape]
        if only_shape and spec.shape[:1] == (None,):
            shape[1] = only_shape.width_of(name)
        specs[name] = Spec(shape, spec.dtype)
    return specs


def fine_buckets(
    names: list[str], tokens: int, first: int, step: float, max_length: int
) -> list[Bucket]:
    """For batches that are padded only as far as their longest example. The last has no bound.

    These are Tensor2Tensor's batches, so that `--eval_steps` reads the examples that it read.
    """
    geometric = _buckets({"": 1.0}, tokens, first, step, max_length)
    bounds = [bucket.widths[""] for bucket in geometric]
    max_rows = [max(tokens // bound, 1) for bound in bounds]
    # Tensor2Tensor rounded each number of rows down to a divisor of one highly composite number.
    whole = _highly_composite(3 * max_rows[0])
    rows = [next(n for n in range(limit, 0, -1) if whole % n == 0) for limit in max_rows]
    widths = [bound - 1 for bound in bounds[:-1]] + [2**31 - 1]
    return [Bucket(dict.fromkeys(names, w), n) for w, n in zip(widths, rows, strict=True)]


def padded_buckets(
    lengths: Mapping[str, np.ndarray], tokens: int, first: int, step: float, max_length: int
) -> list[Bucket]:
    """A few buckets, for batches that are padded to their bucket's widths."""
    shares, scaled = _proportions(lengths)
    # Very short examples are too rare to deserve a compilation.
    first = max(first, math.ceil(np.quantile(scaled, 0.25)))
    return _aligned(
        _buckets(shares, tokens, first, max(step, _COARSE_STEP), max_length), tokens, max_length
    )


def packed_buckets(lengths: Mapping[str, np.ndarray], tokens: int, max_length: int) -> list[Bucket]:
    """Rows as short as will hold nearly any example, since attention costs their square."""
    shares, scaled = _proportions(lengths)
    usual = max(np.quantile(scaled, 0.98), _MIN_PACKED_LENGTH)
    first = max(usual, scaled.max()) if scaled.max() <= 2 * usual else usual
    # Lengthen the rows until a whole number of them fills the batch.
    for multiple in (8, 2):
        length = math.ceil(first / multiple) * multiple
        length = max(length, tokens // max(tokens // length, 1) // multiple * multiple)
        if tokens % length <= tokens * _MAX_ROUNDING:
            break
    return _aligned(_buckets(shares, tokens, length, _PACKED_STEP, max_length), tokens, max_length)


def single_bucket(names: list[str], tokens: int, length: int) -> Bucket:
    return Bucket(dict.fromkeys(names, length), max(tokens // length, 1))


def _proportions(lengths: Mapping[str, np.ndarray]) -> tuple[dict[str, float], np.ndarray]:
    """Returns each feature's usual share of the longest one, and the row that each example needs.

    An article and its summary should not be padded to the same width.
    """
    means = {name: max(float(values.mean()), 1.0) for name, values in lengths.items()}
    shares = {name: mean / max(means.values()) for name, mean in means.items()}
    return shares, np.max([lengths[name] / shares[name] for name in lengths], axis=0)


def _buckets(
    shares: Mapping[str, float], tokens: int, length: int, step: float, max_length: int
) -> Iterator[Bucket]:
    while True:
        widths = {
            name: min(math.ceil(length * share), max_length) for name, share in shares.items()
        }
        yield Bucket(widths, max(tokens // max(widths.values()), 1))
        if min(widths.values()) == max_length:
            return
        length = max(length + 1, int(length * step))


def _aligned(plan: Iterable[Bucket], tokens: int, max_length: int) -> list[Bucket]:
    """Makes widths even, as cuDNN's attention needs, and sizes multiples of 8 if that is cheap."""

    def widened(width: int) -> int:
        multiple = 8 if -width % 8 <= max(width * _MAX_ROUNDING, 1) else 2
        return width if width == 1 else min(width + -width % multiple, max_length)  # 1 is a label.

    aligned: list[Bucket] = []
    for bucket in plan:
        widths = {name: widened(width) for name, width in bucket.widths.items()}
        rows = max(tokens // max(widths.values()), 1)
        spare = rows % (8 // math.gcd(8, *widths.values()))
        bucket = Bucket(widths, rows - spare if spare <= rows * _MAX_ROUNDING else rows)
        aligned += [bucket] * (bucket not in aligned)
    return aligned


def _highly_composite(highest: int) -> int:
    """Returns the number up to `highest` that has the most divisors."""
    divisors = np.zeros(highest + 1, "int32")
    for divisor in range(1, highest + 1):
        divisors[divisor::divisor] += 1
    return int(divisors.argmax())
