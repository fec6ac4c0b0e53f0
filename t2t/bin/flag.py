"""Flags as data, so that commands can share them and define them on any `FlagValues`."""

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

_DEFINERS: dict[type, Callable[..., object]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    default: Any
    help: str
    definer: Callable[..., object]
    is_path: bool = False
    takes_hub: bool = False  # Whether the path may also be hf://OWNER/NAME.
    # Whether it has a value for each corpus. Those on the command line replace a flagfile's.
    is_per_corpus: bool = False
    # These mark a flag of Tensor2Tensor or TF Serving that t2t does not act on. `help` says why.
    is_obsolete: bool = False
    is_refused: bool = False

    @property
    def description(self) -> str:
        """The flag's entry in --help and in the manual's reference."""
        if self.is_obsolete or self.is_refused:
            return f"{'No longer needed' if self.is_obsolete else 'Not supported'}. {self.help}"
        return f"{self.help} Default: {self.default}." if self.default else self.help

    def define(self, values: flags.FlagValues) -> None:
        self.definer(name=self.name, default=self.default, help=self.help, flag_values=values)


class Numbered(str):
    """A value that knows its place among those of other flags, which absl does not keep."""

    number: int


class _Numbering(flags.ArgumentParser):
    _numbers = itertools.count()

    def parse(self, argument: Any) -> Numbered:
        text = str(os.fspath(argument) if isinstance(argument, os.PathLike) else argument)
        value = Numbered(text[1:-1] if re.fullmatch(r"""(['"]).*\s\1""", text) else text)
        value.number = next(self._numbers)
        return value


def flagfile(values: flags.FlagValues, known: Sequence[Flag]) -> str:
    """Returns the flags that differ from their defaults, with the corpora in their order."""
    lines = []
    for one in known:
        value = values[one.name].value
        if one.is_per_corpus and isinstance(value, list):
            for item in value:
                # A flagfile loses the spaces at the end of a line, so quotes protect them.
                text = f"'{item}'" if str(item)[-1:].isspace() else item
                lines.append((getattr(item, "number", -1), f"--{one.name}={text}\n"))
        elif value != one.default:
            lines.append((-1, values[one.name].serialize() + "\n"))
    return "".join(line for _, line in sorted(lines, key=lambda line: line[0]))


def string(name: str, help: str, default: str | None = None) -> Flag:
    return Flag(name, default, help, flags.DEFINE_string)


def path(name: str, help: str, default: str | None = None) -> Flag:
    return Flag(name, default, help, flags.DEFINE_string, is_path=True)


def path_or_hub(name: str, help: str) -> Flag:
    return dataclasses.replace(path(name, help), takes_hub=True)


def repeated(name: str, help: str) -> Flag:
    return Flag(name, [], help, flags.DEFINE_multi_string)


def per_corpus(name: str, help: str) -> Flag:
    """A repeated flag whose values are `Numbered`."""
    definer = functools.partial(flags.DEFINE_multi, _Numbering(), flags.ArgumentSerializer())
    return Flag(name, [], help, definer, is_per_corpus=True)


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
    definer = _DEFINERS.get(type(default), flags.DEFINE_string)
    return Flag(name, default, why, definer, is_obsolete=True)


def refused(name: str, default: Any, instead: str) -> Flag:
    """A flag that is an error unless left at its default. `instead` says what to use."""
    return dataclasses.replace(obsolete(name, default, instead), is_obsolete=False, is_refused=True)
