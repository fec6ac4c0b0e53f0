"""`tensor2tensor.bin`: t2t's commands on absl's global flags, where old scripts set them."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from absl import flags

from t2t.data_generators import sources
from t2t.errors import UserError, did_you_mean

# Modules of t2t.bin. That package stands above this one, so they are imported by name.
_IN_BIN = ("datagen", "trainer", "decoder", "eval", "bleu", "avg_all", "translate_all")
OLD_MODULES = {f"bin.t2t_{name}": name for name in _IN_BIN} | {
    "serving.export": "exporter",
    "serving.query": "query_server",
}
NAMES = tuple(OLD_MODULES.values())

# The global flags that were defined here, not by a script, with their defaults.
_defaults: dict[flags.Flag[Any], Any] = {}


def command(name: str) -> Any:
    return importlib.import_module(f"t2t.bin.{name}").COMMAND


def module_attributes(name: str) -> dict[str, Any]:
    """Defines a command's flags globally, and returns what `tensor2tensor.bin.t2t_<name>` holds."""
    from t2t.compat.tf1 import flags as tf_flags

    for flag in command(name).flags:
        _define(flag)
    return {"main": functools.partial(main, name), "FLAGS": tf_flags.FLAGS, "flags": tf_flags}


def main(name: str, argv: Sequence[str] | None = None) -> None:
    """Runs a command on the global flags. `argv` is the program's name and what was not parsed."""
    frame = importlib.import_module("t2t.bin.command")
    unparsed = parse_global_flags()
    # Commands share flag names but not always defaults, so each gets only what was set.
    values = flags.FlagValues()
    for flag in command(name).flags:
        flag.define(values)
        if flag.name in flags.FLAGS and _is_set(flags.FLAGS[flag.name]):
            values[flag.name].value = flags.FLAGS[flag.name].value
            values[flag.name].using_default_value = False
            values[flag.name].present = 1
    values.mark_as_parsed()
    repeated = importlib.import_module("t2t.bin.repeated_flags")
    if any(flags.FLAGS[one].present > 1 for one in values if one in flags.FLAGS):
        arguments = values.read_flags_from_files(sys.argv[1:])
        repeated.resolve(command(name).flags, values, sys.argv[1:], arguments)
    others, assignments = frame.split_hp_flags(list(argv or [])[1:] or unparsed)
    if assignments and "hparams" in values:
        values["hparams"].value = ",".join(filter(None, [values.hparams, *assignments]))
    if argv:  # Otherwise, unknown arguments may be those of a notebook's kernel.
        _refuse_unknown_flags(others, values)
    _restore_eager_execution()
    command(name).run(values)


def parse_global_flags() -> list[str]:
    """Parses the command line, as TensorFlow 1 did on first use. Returns the unknown arguments."""
    if flags.FLAGS.is_parsed():
        return []
    return flags.FLAGS(sys.argv or [""], known_only=True)[1:]


def make_global_flags_readable() -> None:
    """Parses the command line if it can. It may be meant for another parser, such as pytest's."""
    try:
        parse_global_flags()
    except flags.Error:
        flags.FLAGS.mark_as_parsed()


def define_global_flag(name: str) -> None:
    """Defines a flag of any command globally, if there is one by that name."""
    if flag := _find_flag(name):
        _define(flag)


def flag_from_command_line(name: str) -> Any:
    """Returns the value that this process's command line gives a flag of any command."""
    flag = _find_flag(name)
    if flag is None:
        raise AttributeError(f"No flag --{name} is defined.")
    values = flags.FlagValues()
    flag.define(values)
    with contextlib.suppress(flags.Error):
        values(sys.argv, known_only=True)
    return values[name].value


def _refuse_unknown_flags(arguments: Sequence[str], known: Iterable[str]) -> None:
    for argument in arguments:
        name = argument.removeprefix("--").partition("=")[0]
        if argument.startswith("--") and not {name, name.removeprefix("no")} & set(flags.FLAGS):
            raise UserError(f"Unknown flag --{name}.{did_you_mean(name, known, '--')}")


def _find_flag(name: str) -> Any:
    return next((flag for each in NAMES for flag in command(each).flags if flag.name == name), None)


def _define(flag: Any) -> None:
    importlib.import_module("absl.logging")  # It fails if one of its own flags is defined first.
    if flag.name not in flags.FLAGS:
        flag.define(flags.FLAGS)
        defined = flags.FLAGS[flag.name]
        defined.allow_override = True  # Old scripts define flags whose names t2t has since taken.
        if flag.name == "tmp_dir":  # Old scripts read the default, and join names to it.
            flags.FLAGS.set_default("tmp_dir", sources.default_tmp_dir())
        _defaults[defined] = defined.value


def _is_set(flag: flags.Flag[Any]) -> bool:
    """Whether a global flag holds a value that is meant for the command."""
    if flag in _defaults:
        return not flag.using_default_value or flag.value != _defaults[flag]
    # A script's --source or --vocab_size is its own: Tensor2Tensor had no such flags.
    newer = [one.name for one in importlib.import_module("t2t.bin.data_flags").FLAGS]
    return flag.name not in newer and flag not in flags.FLAGS.get_flags_for_module("absl.logging")


def _restore_eager_execution() -> None:
    """Undoes a script's `tf.disable_v2_behavior()`, under which Keras 3 cannot run."""
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and not tensorflow.executing_eagerly():
        tensorflow.compat.v1.enable_v2_behavior()
        # `tf.app.run` has made TensorFlow's context in graph mode by now, and the switch does not
        # tell it. Traced functions would then compare tensors by identity. There is no public way.
        context = importlib.import_module("tensorflow.python.eager.context")
        context.context()._context_switches = context._ContextSwitchStack(True)  # In all threads.
