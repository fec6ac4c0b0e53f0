"""`tensor2tensor.bin`: runs t2t's commands on absl's global flags, where old scripts set them."""

import functools
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from t2t.bin import data_flags, global_flags, old_parts, repeated_flags, usr_flags
from t2t.bin.command import Command, add_hparams, split_hp_flags, with_underscores
from t2t.compat import old_code


def module_attributes(module: str) -> dict[str, Any]:
    """Defines a command's flags globally, and returns the contents of its Tensor2Tensor module."""
    command = importlib.import_module(module).COMMAND
    for one in command.flags:
        global_flags.define(one)
    main = functools.partial(_main, command)
    parts = old_parts.BY_COMMAND.get(module, {})
    return {"main": main, "FLAGS": global_flags.FLAGS, "flags": global_flags, **parts}


def _main(command: Command, argv: Sequence[str] | None = None) -> None:
    """`argv` holds the program's name and the arguments that absl did not parse."""
    unparsed = [] if flags.FLAGS.is_parsed() else flags.FLAGS(sys.argv or [""], known_only=True)[1:]
    others, assignments = split_hp_flags(list(argv or [])[1:] or unparsed)
    respelled = [new for new in with_underscores(others, flags.FLAGS) if new not in others]
    flags.FLAGS([command.name, *(one for one in respelled if "=" in one)])
    # Commands share flag names but not always defaults, so each gets only what was set.
    values = command.default_values()
    shared = [flags.FLAGS[name] for name in values if name in flags.FLAGS]
    for one in filter(_is_set, shared):
        values[one.name].value = one.value
        values[one.name].using_default_value = False
        values[one.name].present = 1
    values.mark_as_parsed()
    if any(one.present > 1 for one in shared):
        arguments = values.read_flags_from_files(sys.argv[1:])
        repeated_flags.resolve(command.flags, values, sys.argv[1:], arguments)
    add_hparams(values, assignments)
    if argv:  # Otherwise, unknown arguments may be those of a notebook's kernel.
        unknown = [one for one in others if one.startswith("--") and not _is_defined(one)]
        own_code = getattr(values, "t2t_usr_dir", None) or os.path.dirname(sys.argv[0]) or "."
        usr_flags.check(unknown, list(values), own_code)
    old_code.restore_eager_execution()
    command.run(values)


def _is_defined(argument: str) -> bool:
    name = argument.removeprefix("--").partition("=")[0]
    spellings = {name, name.removeprefix("no"), name.replace("-", "_") if "=" in argument else ""}
    return not spellings.isdisjoint(flags.FLAGS)


def _is_set(flag: flags.Flag[Any]) -> bool:
    """Whether a global flag holds a value that is meant for the command."""
    if flag in global_flags.defaults:
        return not flag.using_default_value or flag.value != global_flags.defaults[flag]
    # A script's --source or --vocab_size is its own, since Tensor2Tensor had no such flags.
    newer = [one.name for one in data_flags.FLAGS]
    return flag.name not in newer and flag not in flags.FLAGS.get_flags_for_module("absl.logging")
