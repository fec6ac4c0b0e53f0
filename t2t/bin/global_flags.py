"""`tf.flags` and `tf.app.run` for Tensor2Tensor code: absl's global flags, parsed on first use.

Tensor2Tensor's commands defined their flags globally, so old code reads and sets them here.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from absl import flags

from t2t.bin import flag
from t2t.compat import old_code, old_names
from t2t.data_generators import sources

# The global flags that t2t defined, as opposed to a script, with their defaults.
defaults: dict[flags.Flag[Any], Any] = {}


class _GlobalFlags:
    """absl's global flags. Reading or setting a flag of a command works before it is defined."""

    def __getattr__(self, name: str) -> Any:
        if name in flags.FLAGS:
            old_code.make_global_flags_readable()
        elif not hasattr(flags.FlagValues, name) and not name.startswith("_"):
            return _from_command_line(name)
        return getattr(flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in flags.FLAGS and (found := _find(name)):
            define(found)
        setattr(flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(flags.FLAGS, name)

    def __getitem__(self, name: str) -> Any:
        return flags.FLAGS[name]

    def __iter__(self) -> Iterator[str]:
        return iter(flags.FLAGS)

    def __call__(self, argv: list[str], known_only: bool = False) -> list[str]:
        return flags.FLAGS(argv, known_only)


FLAGS = _GlobalFlags()


def run(main: Callable[[list[str]], Any] | None = None, argv: list[str] | None = None) -> None:
    """Calls `main`, by default the running script's, with the arguments that are not flags."""
    from absl import app

    parse = functools.partial(flags.FLAGS, known_only=True)
    app.run(main or sys.modules["__main__"].main, argv, flags_parser=parse)


def define(one: flag.Flag) -> None:
    """Defines a command's flag globally, unless a flag of that name exists."""
    importlib.import_module("absl.logging")  # It fails if one of its own flags is defined first.
    if one.name not in flags.FLAGS:
        one.define(flags.FLAGS)
        defined = flags.FLAGS[one.name]
        defined.allow_override = True  # Old scripts define flags whose names t2t has since taken.
        if one.name == "tmp_dir":  # Old scripts read the default, and join file names to it.
            flags.FLAGS.set_default("tmp_dir", sources.default_tmp_dir())
        defaults[defined] = defined.value


def _find(name: str) -> flag.Flag | None:
    """Returns the flag of that name from the first of Tensor2Tensor's commands that has one."""
    modules = map(importlib.import_module, old_names.COMMANDS.values())
    return next((one for m in modules for one in m.COMMAND.flags if one.name == name), None)


def _from_command_line(name: str) -> Any:
    if not (found := _find(name)):
        raise AttributeError(f"No flag --{name} is defined.")
    values = flags.FlagValues()
    found.define(values)
    with contextlib.suppress(flags.Error):
        values(sys.argv, known_only=True)
    return values[name].value


def __getattr__(name: str) -> Any:
    return getattr(flags, name)
