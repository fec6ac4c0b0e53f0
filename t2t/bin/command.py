"""What all commands share: parsing, help, logging and exit statuses."""

import contextlib
import dataclasses
import logging
import os
import signal
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from absl import flags
from absl.flags import FlagValues

import t2t
from t2t.bin import repeated_flags, usr_flags
from t2t.bin.flag import Flag
from t2t.errors import T2TError, UserError
from t2t.io import files, hub

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    flags: Sequence[Flag]
    action: Callable[[FlagValues], object]

    def main(self, argv: Sequence[str] | None = None) -> int:
        """Runs the command on `argv` (without the program's name) and returns its exit status."""
        arguments = list(sys.argv[1:] if argv is None else argv)
        _log_to_stderr()
        try:
            if {"-h", "-help", "--help", "--helpshort", "--helpfull"} & set(arguments):
                print(self._help(full="--helpfull" in arguments))
            elif {"-version", "--version"} & set(arguments):
                print(f"{self.name} {t2t.__version__}")
            else:
                with _unwinding_on_sigterm():
                    self.run(self.parse(arguments))
            sys.stdout.flush()
        except BrokenPipeError:
            _report(f"{self.name}: stopped, because the reader of its output closed the pipe.")
            discard_output(sys.stdout)
            return 128 + signal.SIGPIPE
        except (T2TError, OSError) as error:
            _report(f"{self.name}: {error}")
            return 2 if isinstance(error, UserError) else 1
        except _Terminated:
            _report(f"{self.name}: terminated.")
            return 128 + signal.SIGTERM
        except KeyboardInterrupt:
            _report(f"{self.name}: interrupted.")
            return 128 + signal.SIGINT
        return 0

    def run(self, values: FlagValues) -> None:
        """Runs the command on flags that are already parsed."""
        _log_to_stderr()
        self.prepare(values)
        self.action(values)

    def prepare(self, values: FlagValues) -> None:
        """Expands the paths, and answers the flags that t2t does not act on."""
        for flag in self.flags:
            value = values[flag.name].value
            if flag.is_path and value:
                values[flag.name].value = (hub if flag.takes_hub else files).user_path(value)
            elif value != flag.default and (value or flag.default):
                if flag.is_refused:
                    raise UserError(f"--{flag.name} is not supported. {flag.help}")
                if flag.is_obsolete:
                    logger.info("--%s is no longer needed. %s", flag.name, flag.help)

    def default_values(self) -> FlagValues:
        values = FlagValues()
        for flag in self.flags:
            flag.define(values)
        return values

    def parse(self, arguments: list[str]) -> FlagValues:
        values = self.default_values()
        try:
            others = values.read_flags_from_files(arguments, force_gnu=True)
            arguments, others = (with_underscores(one, values) for one in (arguments, others))
            shorthands: list[str] = []
            if "hparams" in values:
                others, shorthands = split_hp_flags(others)
            unparsed = values([self.name, *others], known_only=True)[1:]
        except (flags.Error, UnicodeDecodeError) as error:
            raise UserError(str(error)) from error
        usr_flags.check(unparsed, list(values), getattr(values, "t2t_usr_dir", None))
        repeated_flags.resolve(self.flags, values, arguments, others)
        add_hparams(values, shorthands)
        return values

    def _help(self, full: bool) -> str:
        lines = [f"{self.name}: {self.summary}", ""]
        for flag in self.flags:
            if full or not (flag.is_obsolete or flag.is_refused):
                text = textwrap.indent(textwrap.fill(flag.description, 90), " " * 6)
                lines += [f"  --{flag.name}", text]
        lines += ["", "--flagfile=FILE reads flags from a file. --helpfull adds obsolete flags."]
        lines += ["--version prints the version of t2t."]
        return "\n".join(lines)


def require(values: FlagValues, *names: str) -> None:
    """Raises a UserError unless each named flag has a value."""
    missing = [f"--{name}" for name in names if not values[name].value]
    if missing:
        raise UserError(f"Give {' and '.join(missing)}. See --help.")


def with_underscores(arguments: Sequence[str], known: FlagValues) -> list[str]:
    """Reads `--worker-gpu=2` as `--worker_gpu=2`."""
    respelled = []
    for argument in arguments:
        head, equals, value = argument.partition("=")
        name = head[2:].replace("-", "_")
        is_known = head.startswith("--") and (name in known or name.removeprefix("no") in known)
        respelled.append(f"--{name}{equals}{value}" if is_known else argument)
    return respelled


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


def add_hparams(values: FlagValues, assignments: Sequence[str]) -> None:
    if assignments and "hparams" in values:
        values["hparams"].value = ",".join(filter(None, [values.hparams, *assignments]))


class _Terminated(KeyboardInterrupt):
    """SIGTERM arrived."""


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Makes SIGTERM act as Ctrl-C does, so that half-written files are removed."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    pid = os.getpid()

    def unwind(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.
        if os.getpid() != pid:  # In a forked worker, the first one does.
            signal.raise_signal(number)
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def discard_output(stream: TextIO) -> None:
    """Points a stream that can no longer be written at the null device, so flushing succeeds."""
    with open(os.devnull, "wb") as null, contextlib.suppress(OSError):
        os.dup2(null.fileno(), stream.fileno())


def _report(message: str) -> None:
    """Writes to standard error. The command keeps working if that pipe has been closed."""
    try:
        print(message, file=sys.stderr, flush=True)
    except BrokenPipeError:
        discard_output(sys.stderr)


class StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each record, because a live progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        _report(prefix + record.getMessage())


def _log_to_stderr() -> None:
    root = logging.getLogger("t2t")
    if not any(isinstance(handler, StderrHandler) for handler in root.handlers):
        root.addHandler(StderrHandler())
    root.setLevel(logging.INFO)
    # absl and TensorFlow put handlers on the root logger, which would repeat each line.
    root.propagate = False
