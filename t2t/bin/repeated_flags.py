"""Handles flags that are given more than once, of which absl would silently keep the last."""

import collections
import functools
import logging
from collections.abc import Sequence

from absl import flags

from t2t.bin.flag import Flag
from t2t.errors import UserError
from t2t.hparams import merge_assignments

logger = logging.getLogger(__name__)

_MERGED = {"hparams", "decode_hparams"}
_INPUT_TEXTS = {"input", "inputs_once", "target"}
# Scripts override these paths on purpose. Any other path is an input, which must not be lost.
_SETTINGS = {
    *("output_dir", "student_dir", "teacher_dir", "checkpoint_path", "warm_start_from"),
    *("data_dir", "tmp_dir", "t2t_usr_dir", "model_base_path"),
    *("decode_to_file", "event_dir", "export_dir", "html_file"),
    *("ca_file", "tls_cert_file", "tls_key_file", "token_file"),
}


def resolve(
    known: Sequence[Flag],
    values: flags.FlagValues,
    command_line: Sequence[str],
    arguments: Sequence[str],
) -> None:
    """Merges repeated hparams, refuses a second input, and reports any other overridden value.

    `values` were parsed from `arguments`: the command line, with each flagfile read in.
    """
    typed, everywhere = _given(values, command_line), _given(values, arguments)
    for flag in known:
        given, parsed = everywhere[flag.name], values[flag.name]
        if flag.is_per_corpus:
            own = typed[flag.name]
            if own and len(given) > len(own) and given[-len(own) :] == own:
                parsed.value = (parsed.value or [])[-len(own) :]
                logger.info("--%s on the command line replaces the flagfile's.", flag.name)
        if len(set(given)) < 2 or isinstance(parsed, flags.MultiFlag) or flag.is_obsolete:
            continue
        if isinstance(parsed.value, str | None) and parsed.value != given[-1]:
            continue  # An old script has set the flag itself.
        if flag.name in _MERGED:
            parsed.value = functools.reduce(merge_assignments, given)
            continue
        is_input = flag.name in _INPUT_TEXTS or (flag.is_path and flag.name not in _SETTINGS)
        overrides_flagfile = set(typed[flag.name]) == {given[-1]}
        if is_input and not overrides_flagfile and set(given) - {"", given[-1]}:
            raise second_input(flag.name, given)
        logger.info("--%s is given more than once. The last counts: %s", flag.name, given[-1])


def second_input(name: str, given: Sequence[str], taker: str = "it") -> UserError:
    listed = " and ".join(map(repr, dict.fromkeys(given)))
    return UserError(
        f"--{name} is given more than once ({listed}), but {taker} takes one value. "
        "Join the inputs into one, or run the command once for each."
    )


def _given(values: flags.FlagValues, arguments: Sequence[str]) -> dict[str, list[str]]:
    """Returns the values of each flag that takes one, in order."""
    found = collections.defaultdict(list)
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.lstrip("-").partition("=")
        if argument.startswith("-") and name in values and not values[name].boolean:
            found[name].append(value if equals else next(remaining, ""))
    return found
