"""Turns the values of --pairs, --source and --target into corpora, each of one or more files."""

import dataclasses
import glob
import os
import re
from collections.abc import Sequence
from typing import Any

from t2t.errors import UserError
from t2t.io import files

# Hidden files, what systems and Excel leave behind, a corpus's papers, and what datagen writes.
_IGNORED = re.compile(
    r"\.|~\$|__MACOSX$|Thumbs\.db$|desktop\.ini$|(?i:readme|licen[cs]e)(\.\w+)?$"
    r"|vocab\.parallel_text\.|parallel_text[-.](train|dev-|test-|manifest\.|dropped\.)"
)
_NAME_PART = re.compile(r"[^\W\d_]+|\d+")
_COMPRESSIONS = {"gz", "bz2", "xz", "zip"}

TABLE, ALIGNED = "pairs", "source"  # The flags that begin a corpus.


@dataclasses.dataclass(frozen=True)
class CorpusFiles:
    name: str  # As the user gave it.
    tables: Sequence[str] = ()
    aligned: Sequence[tuple[str, str]] = ()

    @property
    def paths(self) -> list[str]:
        return [*self.tables, *(path for pair in self.aligned for path in pair)]


def as_list(value: Any) -> list[Any]:
    """A flag that may be repeated arrives as None, as one value, or as a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def for_each_corpus(flag: str, value: Any, count: int) -> list[Any]:
    """Returns the value of a flag for each of `count` corpora, or nothing if it is not given."""
    values = as_list(value)
    if len(values) not in (0, 1, count):
        corpora = "1 corpus" if count == 1 else f"{count} corpora"
        raise UserError(
            f"--{flag} has {len(values)} values for {corpora}. "
            "Give one value for each --pairs and each --source, in their order, or one for all."
        )
    return values * count if len(values) == 1 else values


def find(
    split: str, pairs: Any, sources: Any, targets: Any, order: Sequence[str] | None
) -> list[CorpusFiles]:
    """`split` is what stands before the flags' names. `order` has `TABLE` or `ALIGNED` for each."""
    pairs, sources, targets = (
        list(map(os.fspath, as_list(one))) for one in (pairs, sources, targets)
    )
    if bool(sources) != bool(targets):
        raise UserError(f"Give both --{split}source and --{split}target, or neither.")
    if len(sources) != len(targets):
        raise UserError(
            f"Give one --{split}target for each --{split}source, not {len(targets)} for "
            f"{len(sources)}."
        )
    by_flag = {
        TABLE: [CorpusFiles(given, tables=_expand(given)) for given in pairs],
        ALIGNED: [
            CorpusFiles(source, aligned=_align(source, target))
            for source, target in zip(sources, targets, strict=True)
        ],
    }
    return [
        by_flag[flag].pop(0) for flag in order or [TABLE] * len(pairs) + [ALIGNED] * len(sources)
    ]


def _expand(given: str) -> list[str]:
    if files.is_dir(given):
        below = {path: path.removeprefix(given).split(os.sep) for path in files.walk(given)}
    elif glob.has_magic(given) and not files.exists(given):
        below = {
            path: [os.path.basename(path)] for path in files.glob(given) if files.is_file(path)
        }
    else:
        return [given]
    if found := [path for path, names in below.items() if not any(map(_IGNORED.match, names))]:
        return found
    raise UserError(
        f"{given} holds no file." if files.is_dir(given) else f"No file matches {given}."
    )


def _align(source: str, target: str) -> list[tuple[str, str]]:
    """Pairs the files whose names differ from the others of their side in the same way."""
    sources, targets = _expand(source), _expand(target)
    if len(sources) != len(targets):
        raise UserError(
            f"{source} stands for {len(sources):,} files, but {target} for {len(targets):,}. Each "
            "file of sources needs one of targets."
        )
    if len(sources) > 1 and (both := set(sources) & set(targets)):
        raise UserError(
            f"{min(both)} is among the sources and the targets. Give a pattern for each side, such "
            "as 'corpus/*.en' and 'corpus/*.de'."
        )
    ours, theirs = _by_distinction(sources), _by_distinction(targets)
    for (key, path), (other_key, other) in zip(ours, theirs, strict=True):
        if key != other_key:
            raise UserError(
                f"Cannot tell by their names whether {other} translates {path}. Name the files of "
                "both sides alike, or repeat --source and --target for each two."
            )
    return [(path, other) for (_, path), (_, other) in zip(ours, theirs, strict=True)]


def _by_distinction(paths: Sequence[str]) -> list[tuple[list[str], str]]:
    """Sorts by the words and numbers in a path that not all of the paths have."""
    parts = [[one for one in _NAME_PART.findall(p) if one not in _COMPRESSIONS] for p in paths]
    common = set(parts[0]).intersection(*parts)
    return sorted(
        ([one for one in own if one not in common], path)
        for own, path in zip(parts, paths, strict=True)
    )
