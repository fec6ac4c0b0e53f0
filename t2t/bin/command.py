"""What all commands share: parsing, help, logging and exit statuses."""

import dataclasses
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Sequence

from absl import flags
from absl.flags import FlagValues

from t2t.bin.flag import Flag
from t2t.errors import T2TError, UserError, did_you_mean
from t2t.io import files, hub

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    flags: Sequence[Flag]
    action: Callable[[FlagValues], None]

    def main(self, argv: Sequence[str] | None = None) -> int:
        """Runs the command on `argv` (without the program's name) and returns its exit status."""
        arguments = list(sys.argv[1:] if argv is None else argv)
        if {"-h", "-help", "--help", "--helpshort", "--helpfull"} & set(arguments):
            print(self._help(full="--helpfull" in arguments))
            return 0
        try:
            self.run(self.parse(arguments))
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has seen enough. Keep Python from flushing at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (T2TError, OSError) as error:
            print(f"{self.name}: {error}", file=sys.stderr)
            return 2 if isinstance(error, UserError) else 1
        except KeyboardInterrupt:
            print(f"{self.name}: interrupted.", file=sys.stderr)
            return 130
        return 0

    def run(self, values: FlagValues) -> None:
        """Runs the command on flags that are already parsed."""
        _log_to_stderr()
        for flag in self.flags:
            value = values[flag.name].value
            if flag.is_path and value:
                values[flag.name].value = (hub if flag.takes_hub else files).user_path(value)
            elif value != flag.default and (value or flag.default):
                if flag.is_refused:
                    raise UserError(f"--{flag.name} is not supported. {flag.help}")
                if flag.is_obsolete:
                    logger.info("--%s is no longer needed. %s", flag.name, flag.help)
        self.action(values)

    def parse(self, arguments: list[str]) -> FlagValues:
        values = FlagValues()
        for flag in self.flags:
            flag.define(values)
        try:
            arguments = values.read_flags_from_files(arguments, force_gnu=True)
            shorthands: list[str] = []
            if "hparams" in values:
                arguments, shorthands = split_hp_flags(arguments)
            stray = values([self.name, *arguments])[1:]
        except flags.UnrecognizedFlagError as error:
            names = [flag.name for flag in self.flags]
            hint = did_you_mean(error.flagname, names, "--") or " See --help."
            raise UserError(f"Unknown flag --{error.flagname}.{hint}") from error
        except (flags.Error, UnicodeDecodeError) as error:
            raise UserError(str(error)) from error
        if stray:
            raise UserError(f"Unexpected argument {stray[0]!r}. Flags are written --name=value.")
        if shorthands:
            values["hparams"].value = ",".join(filter(None, [values.hparams, *shorthands]))
        return values

    def _help(self, full: bool) -> str:
        lines = [f"{self.name}: {self.summary}", ""]
        for flag in self.flags:
            status = "No longer needed. " * flag.is_obsolete + "Not supported. " * flag.is_refused
            if status and not full:
                continue
            default = "" if status or not flag.default else f" Default: {flag.default}."
            lines.append(f"  --{flag.name}")
            lines.append(textwrap.indent(textwrap.fill(status + flag.help + default, 90), " " * 6))
        lines += ["", "--flagfile=FILE reads flags from a file. --helpfull adds obsolete flags."]
        return "\n".join(lines)


def require(values: FlagValues, *names: str) -> None:
    """Refuses to go on unless each named flag has a value."""
    missing = [f"--{name}" for name in names if not values[name].value]
    if missing:
        raise UserError(f"Give {' and '.join(missing)}. See --help.")


def split_hp_flags(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Takes out `--hp_a=1` and `--hp_a 1`. Returns the other arguments, and `["a=1"]`."""
    others, assignments = [], []
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("--hp_"):
            others.append(argument)
            continue
        assignment = argument.removeprefix("--hp_")
        if "=" not in assignment:
            value = next(remaining, "--")
            if value.startswith("--"):
                raise UserError(f"{argument} needs a value: {argument}=VALUE.")
            assignment += f"={value}"
        assignments.append(assignment)
    return others, assignments


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each record, because a live progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _log_to_stderr() -> None:
    root = logging.getLogger("t2t")
    if not any(isinstance(handler, _StderrHandler) for handler in root.handlers):
        root.addHandler(_StderrHandler())
    root.setLevel(logging.INFO)
    # absl and TensorFlow put handlers on the root logger, which would repeat each line.
    root.propagate = False
