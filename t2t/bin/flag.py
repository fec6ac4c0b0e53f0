"""Flags as data, so that commands can share them and define them on any `FlagValues`."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    default: Any
    help: str
    definer: Callable[..., object]
    is_path: bool = False
    takes_hub: bool = False  # Whether the path may also be hf://OWNER/NAME.
    # Flags of Tensor2Tensor that t2t does not act on. `help` then holds the reason.
    is_obsolete: bool = False
    is_refused: bool = False

    def define(self, values: flags.FlagValues) -> None:
        self.definer(name=self.name, default=self.default, help=self.help, flag_values=values)


def string(name: str, help: str, default: str | None = None) -> Flag:
    return Flag(name, default, help, flags.DEFINE_string)


def path(name: str, help: str, default: str | None = None) -> Flag:
    return Flag(name, default, help, flags.DEFINE_string, is_path=True)


def path_or_hub(name: str, help: str) -> Flag:
    return dataclasses.replace(path(name, help), takes_hub=True)


def repeated(name: str, help: str) -> Flag:
    return Flag(name, [], help, flags.DEFINE_multi_string)


def boolean(name: str, help: str, default: bool | None = False) -> Flag:
    return Flag(name, default, help, flags.DEFINE_boolean)


def integer(name: str, help: str, default: int | None = None, minimum: int | None = 0) -> Flag:
    return Flag(name, default, help, functools.partial(flags.DEFINE_integer, lower_bound=minimum))


def number(name: str, help: str, default: float | None = None, minimum: float | None = 0) -> Flag:
    return Flag(name, default, help, functools.partial(flags.DEFINE_float, lower_bound=minimum))


def choice(name: str, help: str, choices: Sequence[str], default: str | None = None) -> Flag:
    return Flag(name, default, help, functools.partial(flags.DEFINE_enum, enum_values=choices))


def obsolete(name: str, default: Any, why: str) -> Flag:
    """A flag that is accepted, with a note that says `why` it is no longer needed."""
    return Flag(name, default, why, _definer_for(default), is_obsolete=True)


def refused(name: str, default: Any, instead: str) -> Flag:
    """A flag that is an error unless left at its default. `instead` says what to use."""
    return Flag(name, default, instead, _definer_for(default), is_refused=True)


def _definer_for(default: Any) -> Callable[..., object]:
    definers: dict[type, Callable[..., object]] = {
        bool: flags.DEFINE_boolean,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
    }
    return definers.get(type(default), flags.DEFINE_string)
