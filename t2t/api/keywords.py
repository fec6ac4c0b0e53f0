"""A command's flags as a function's keywords."""

import inspect
import json
import numbers
import os
import re
import shlex
import textwrap
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, TypeVar

import numpy as np
from absl import flags

from t2t.bin.command import Command
from t2t.bin.flag import Flag
from t2t.errors import UserError, did_you_mean

Function = TypeVar("Function", bound=Callable[..., Any])

_SCALAR_PARSERS = (flags.BooleanParser, flags.IntegerParser, flags.FloatParser, flags.EnumParser)
_NOT_IN_VALUE, _NOT_IN_ITEM = r"[,\[]", r"[,\]\s]|^$"


def documented(command: Command) -> Callable[[Function], Function]:
    """Shows the flags to `help` and to tab completion."""

    def decorate(function: Any) -> Any:
        shown = _current_flags(command)
        parameters = [
            inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, default=one.default)
            for one in shown
        ]
        function.__signature__ = inspect.signature(function).replace(parameters=parameters)
        lines = [f"{function.__doc__}\n\nThe keywords are the flags of {command.name}:\n"]
        for one in shown:
            lines += [one.name, textwrap.indent(textwrap.fill(one.description, 90), " " * 4)]
        function.__doc__ = "\n".join(lines)
        return function

    return decorate


def to_arguments(command: Command, keywords: Mapping[str, Any]) -> list[str]:
    """Returns the command line that means the same. None stands for a flag that is not given."""
    known, defined = {one.name: one for one in command.flags}, command.default_values()
    arguments = []
    for name, value in keywords.items():
        is_shorthand = name.startswith("hp_") and "hparams" in known
        if name not in known and name != "flagfile" and not is_shorthand:
            hint = did_you_mean(name, (one.name for one in _current_flags(command)))
            raise UserError(f"Unknown keyword {name!r}.{hint or ' See --help.'}")
        if value is None:
            continue
        if is_shorthand:
            arguments.append(f"--hp_{_assignment(name.removeprefix('hp_'), value)}")
        elif name == "flagfile":  # It comes first, so that the other keywords override it.
            arguments.insert(0, f"--flagfile={_path(name, value)}")
        else:
            arguments += [f"--{name}={one}" for one in _texts(known[name], defined[name], value)]
    return arguments


def _current_flags(command: Command) -> list[Flag]:
    return [one for one in command.flags if not (one.is_obsolete or one.is_refused)]


def _texts(flag: Flag, defined: flags.Flag[Any], value: Any) -> list[str]:
    """Returns one text for each time that the flag is to be given."""
    if not (isinstance(defined, flags.MultiFlag) and _is_list(value)):
        return [_compound_text(flag, defined.parser, value)]
    items = list(value)
    is_flat = not any(_is_list(one) or "," in str(one) for one in items)
    if flag.name == "columns" and items and is_flat:  # One table's, since each needs several.
        items = [items]
    return [_compound_text(flag, defined.parser, one) for one in items]


def _compound_text(flag: Flag, parser: flags.ArgumentParser[Any], value: Any) -> str:
    name, is_text = flag.name, not flag.is_path and not isinstance(parser, _SCALAR_PARSERS)
    if is_text and isinstance(value, Mapping) and name.endswith("hparams"):
        return ",".join(_assignment(key, one) for key, one in value.items())
    if is_text and isinstance(value, Mapping) and name.endswith("kwargs"):
        try:
            return json.dumps(dict(value))
        except (TypeError, ValueError) as error:
            raise UserError(f"{name} takes only values that JSON can hold: {error}.") from error
    if is_text and _is_list(value):
        items = [_text(flag, parser, one) for one in value]
        if name.endswith("options"):  # Those of another program.
            return shlex.join(items)
        if not name.endswith("hparams") and any("," in one for one in items):
            raise UserError(f"The items of {name} cannot hold a comma, as in {items!r}.")
        return ",".join(items)
    return _text(flag, parser, value)


def _text(flag: Flag, parser: flags.ArgumentParser[Any], value: Any) -> str:
    """A string is read as on the command line. Any other value must be of the flag's kind."""
    name = flag.name
    if isinstance(parser, flags.EnumParser) and str(value) not in parser.enum_values:
        hint = did_you_mean(str(value), parser.enum_values)
        raise _mismatch(name, f"one of {', '.join(parser.enum_values)}", value, hint)
    if isinstance(value, str):
        return value
    if flag.is_path or isinstance(value, os.PathLike):
        return _path(name, value)
    if isinstance(parser, flags.BooleanParser):
        if isinstance(value, bool | np.bool_):
            return str(value)
        raise _mismatch(name, "True or False", value)
    if isinstance(parser, flags.IntegerParser):
        if _is_number(value) and (isinstance(value, numbers.Integral) or value % 1 == 0):
            return str(int(value))
        raise _mismatch(name, "a whole number", value)
    if _is_number(value):
        return str(value)
    if isinstance(parser, flags.FloatParser):
        raise _mismatch(name, "a number", value)
    raise _mismatch(name, "a dict or a string" if name.endswith("hparams") else "a string", value)


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _mismatch(name, "a path", value)
    return os.fsdecode(value)


def _assignment(key: Any, value: Any) -> str:
    """Writes an hparam in the grammar of --hparams, which has no quotes."""
    if not re.fullmatch(r"[A-Za-z][\w.]*(\[\d+\])?", str(key)):
        raise UserError(f"{key!r} is not the name of an hparam.")

    def spell(one: Any, reserved: str) -> str:
        one = os.fsdecode(one) if isinstance(one, os.PathLike) else one
        is_plain = isinstance(one, str | bool | np.bool_ | None) or _is_number(one)
        if not is_plain or re.search(reserved, str(one)):
            raise UserError(f"The hparam {key} cannot be set to {value!r} here. Use gin_param.")
        return str(one)

    if _is_list(value):
        return f"{key}=[{','.join(spell(one, _NOT_IN_ITEM) for one in value)}]"
    return f"{key}={spell(value, _NOT_IN_VALUE)}"


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_list(value: Any) -> bool:
    """A set is none, because its order changes from one process to the next."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set)


def _mismatch(name: str, expected: str, value: Any, hint: str = "") -> UserError:
    return UserError(f"{name} takes {expected}, not {value!r}.{hint}")
