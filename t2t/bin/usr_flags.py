"""Tells the flags that a user's own code reads, as with argparse, from mistakes."""

import glob
import logging
import os
import re
from collections.abc import Collection, Sequence

from t2t.errors import UserError, did_you_mean
from t2t.io import files

logger = logging.getLogger(__name__)

_DECLARATION = re.compile(r"""(?:["']--?|DEFINE_\w+\(\s*(?:name=)?["'])([A-Za-z][\w-]*)["']""")
_READS_ARGUMENTS = re.compile(r"\b(argparse|argv|DEFINE_\w+)\b")
# The package, and the modules beside it. A virtual environment keeps its code deeper than this.
_SOURCES = ("*.py", "*/*.py", "*/*/*.py", "../*.py")


def declared(usr_dir: str | None) -> set[str]:
    """Returns the names of the flags that the folder's code spells out, without running it."""
    return set(_DECLARATION.findall(_source(usr_dir)))


def check(unparsed: Sequence[str], known: Collection[str], usr_dir: str | None) -> None:
    """Refuses the arguments that t2t did not take, unless the code in `usr_dir` may read them."""
    source = _source(usr_dir) if unparsed else ""
    own, takes_values = set(_DECLARATION.findall(source)), False
    for argument in filter(str.strip, unparsed):  # A space after a backslash gives a blank one.
        if not re.match(r"--?[A-Za-z]", argument):
            if takes_values:
                continue
            raise UserError(f"Unexpected argument {argument!r}. Flags are written --name=value.")
        name, equals, _ = argument.lstrip("-").partition("=")
        takes_values = not equals
        if {name, name.removeprefix("no")} & own:
            continue
        hint = did_you_mean(name, {*known, *own}, "--")
        if hint or not _READS_ARGUMENTS.search(source):
            raise UserError(f"Unknown flag --{name}.{hint or ' See --help.'}")
        logger.warning("t2t has no flag --%s, and leaves it to the code in %s.", name, usr_dir)


def _source(usr_dir: str | None) -> str:
    folder = glob.escape(os.path.expanduser(usr_dir or ""))
    paths = [path for one in _SOURCES if folder for path in glob.glob(os.path.join(folder, one))]
    texts = (
        files.read_bytes(path) for path in paths if files.is_file(path) and os.access(path, os.R_OK)
    )
    return b"\n".join(texts).decode("utf-8", "replace")
