"""The decoder's input and output files. A line break or another delimiter ends each record."""

import logging
import re
import sys
from collections.abc import Iterable, Sequence

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.io import files
from t2t.io.lines import read_lines

logger = logging.getLogger(__name__)

_LINE_BREAKS = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def flat(text: str, delimiter: str = "\n") -> str:
    """Replaces each delimiter inside an output with a space."""
    if delimiter == "\n":
        return _LINE_BREAKS.sub(" ", text)
    return text.replace(delimiter, " ")


def read_records(path: str, delimiter: str = "\n") -> list[str]:
    lines = list(read_lines(path))
    if delimiter == "\n":
        return lines
    records = "".join(line + "\n" for line in lines).split(delimiter)
    return records if records[-1].strip() else records[:-1]


def is_stream(path: str) -> bool:
    """Such an output cannot be read back, and has no folder for further files."""
    return (
        path == "-"
        or path.startswith(("/dev/std", "/dev/fd/", "/proc/"))
        or (files.exists(path) and not files.is_file(path))
    )


def check_outputs(options: HParams, *others: str | None, path: str | None = None) -> None:
    """Refuses a `decode_to_file`, or `path`, that cannot be written or would replace an input."""
    given = (
        options.decode_from_file,
        options.decode_reference,
        getattr(options.glossary, "path", ""),
    )
    sources = [one for one in (*given, *others) if one]
    if target := path or output_path(options):
        files.check_output(target, *sources, *(shard_of(one, options) for one in sources))
        if options.decode_reference and is_stream(target):
            raise UserError(f"--decode_reference is compared with a file, and {target} is none.")


def refuse_overwriting(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Compares many paths at once, as those of images and clips are."""
    if shared := {*map(files.canonical, outputs)} & {*map(files.canonical, inputs)}:
        raise UserError(
            f"The outputs would replace the inputs, {min(shared)}. Give another --decode_to_file."
        )


def write_records(path: str | None, records: Sequence[str], delimiter: str = "\n") -> None:
    """Writes to standard output if `path` is "-" or nothing."""
    text = "".join(record + delimiter for record in records)
    if path and path != "-":
        files.write_text(path, text)
        logger.info("Wrote %s", path)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode("utf-8", "replace"))
        sys.stdout.buffer.flush()


def shard_of(path: str, options: HParams) -> str:
    if options.shards <= 1:
        return path
    shard = options.shard_id + options.shards_start_offset
    return path + (
        f"-{shard:05d}-of-{options.shards:05d}" if options.shard_google_format else f"{shard:03d}"
    )


def output_path(options: HParams) -> str:
    """This shard's `decode_to_file`, or "" for standard output."""
    return options.decode_to_file and shard_of(options.decode_to_file, options)


def refuse_skipped(errors: Sequence[str]) -> None:
    """Ends a command, after it has written its other results, if some inputs got none."""
    if errors:
        raise UserError(
            f"{len(errors):,} of the inputs got no result; the others were written. {errors[0]}"
        )


def without_blank_end(lines: Sequence[str]) -> Sequence[str]:
    return lines[: max((n for n, line in enumerate(lines, 1) if line.strip()), default=0)]
