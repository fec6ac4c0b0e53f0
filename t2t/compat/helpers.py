"""Small helpers of Tensor2Tensor that old code calls and t2t itself does not need."""

import pprint
from collections.abc import Mapping
from typing import Any

from t2t.errors import UserError, did_you_mean
from t2t.hparams import HParams, parse_assignments
from t2t.text.characters import ALPHANUMERIC


def is_unicode(s: object) -> bool:
    return isinstance(s, str)


def to_unicode(s: str | bytes, ignore_errors: bool = False) -> str:
    return s if isinstance(s, str) else s.decode(errors="ignore" if ignore_errors else "strict")


def snakecase_to_camelcase(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def pprint_hparams(hparams: HParams) -> str:
    return "\n" + pprint.pformat(hparams.values(), width=1)


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    parsed = parse_assignments(values, type_map)
    if not ignore_unknown and (unknown := sorted(parsed.keys() - type_map.keys())):
        raise UserError(f"Unknown hparam {unknown[0]}.{did_you_mean(unknown[0], type_map)}")
    return {name: value for name, value in parsed.items() if name in type_map}


def skip_mlperf_log(*args: object, **kwargs: object) -> None:
    """Problems copied from Tensor2Tensor's source call a log that only MLPerf entries read."""


def __getattr__(name: str) -> frozenset[str]:
    """Builds the set of the tokenizer's letters and digits only on demand, since that is slow."""
    if name != "ALPHANUMERIC_SET":
        raise AttributeError(name)
    return frozenset(chr(code) for first, last in ALPHANUMERIC for code in range(first, last + 1))
