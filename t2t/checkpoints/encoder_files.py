"""Finds which files of a data folder a custom encoder reads, by opening it without them.

Watching `open` would miss the files that a library reads in native code.
"""

import os
import re
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from t2t.io import files
from t2t.text.token_matching import Tokens

_SHARD = re.compile(r"-\d{5}-of-\d{5}$")
_MOST_REMOTE_BYTES = 2**26  # A larger object in a bucket is data, and is not downloaded to try it.
_SAMPLE_TOKENS = 2000


def needed(data_dir: str, open_encoders: Callable[[str], Mapping[str, Any]]) -> list[str]:
    """Returns the files and subfolders without which the encoders fail, or act otherwise."""
    paths = [path for path in files.list_dir(data_dir) if not _SHARD.search(path)]
    if files.is_remote(data_dir):
        sizes = files.sizes(data_dir)
        small = {name for name, size in sizes.items() if size <= _MOST_REMOTE_BYTES}
        paths = [path for path in paths if os.path.basename(path) in small]

    def behaviour(kept: list[str], unreadable: list[str]) -> object:
        with tempfile.TemporaryDirectory() as folder:
            for path in kept:
                original = os.path.abspath(files.local_copy(path))
                os.symlink(original, os.path.join(folder, os.path.basename(path)))
            for path in unreadable:
                os.mkdir(os.path.join(folder, os.path.basename(path)))
            try:
                return [_behaviour(one) for one in open_encoders(folder).values()]
            except Exception as error:  # A user's code may raise anything for a missing file.
                return type(error)

    wanted, groups = behaviour(paths, []), [paths]
    while groups:
        group = groups.pop()
        rest = [path for path in paths if path not in group]
        # The second trial finds a file that is optional, and read if it exists.
        if behaviour(rest, []) == wanted and behaviour(rest, group) == wanted:
            paths = rest
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
    return paths


def tokens(encoder: Any) -> list[str]:
    """What each id decodes to. An encoder without a vocabulary has none."""
    try:
        return list(map(str, Tokens(encoder, int(encoder.vocab_size)).entries))
    except (AttributeError, NotImplementedError, TypeError):
        return []


def _behaviour(encoder: Any) -> object:
    entries = tokens(encoder)
    sample = entries[2 :: max(len(entries) // _SAMPLE_TOKENS, 1)]
    results = []
    for text in (*sample[:1], " ".join(sample), "".join(sample[:50]), "A Text."):
        try:
            results.append(repr(encoder.encode(text)))
        except (ValueError, KeyError, AttributeError, NotImplementedError) as error:
            results.append(type(error).__name__)
    return entries, results
