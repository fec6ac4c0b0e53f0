"""Keeps a run's encoders in its folder, and tells whether two vocabularies are the same."""

import collections
import hashlib
import itertools
import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from t2t import registry
from t2t.data_generators import inspection
from t2t.data_generators.problem import Problem
from t2t.hparams import HParams
from t2t.io import files
from t2t.text import encoder_store
from t2t.text.token_matching import Tokens

FOLDER = "vocabulary"
_SIDES = ("inputs", "targets")
_SHARD = re.compile(r"-\d{5}-of-\d{5}$")
_MAX_REMOTE_BYTES = 2**26  # A larger object in a bucket is data, and is not downloaded to try it.
_SAMPLE_TOKENS = 2000
_SAMPLE_EXAMPLES, _MAX_TYPICAL_IDS, _TYPICAL_RATIO = 1000, 20, 10

Encoders = dict[str, Any]
Specs = dict[str, dict[str, Any] | None]  # None stands for an encoder class of the user's own.
TypicalIds = dict[str, list[int]]


def store(encoders: Encoders, folder: str, problem_name: str, hparams: HParams) -> Specs:
    """Writes into `folder`'s vocabulary folder. The encoders are from `hparams.data_dir`."""
    target, source = os.path.join(folder, FOLDER), hparams.get("data_dir")
    specs = {name: encoder_store.save_encoder(one, target, name) for name, one in encoders.items()}
    if None in specs.values() and source and files.canonical(source) != files.canonical(target):
        # The problem's `feature_encoders` will look for these under their own names.
        def open_encoders(data_dir: str) -> Encoders:
            found = problem_hparams(problem_name, hparams, data_dir).vocabulary
            return {name: found[name] for name in encoders}

        for path in _needed_files(source, open_encoders):
            for one in files.walk(path) if files.is_dir(path) else [path]:
                files.copy(one, os.path.join(target, one.removeprefix(source).lstrip("/")))
    return specs


def problem_hparams(problem_name: str, hparams: HParams, data_dir: str) -> HParams:
    """Opens a problem's encoders on a folder, and leaves `hparams` as they are."""
    hparams = hparams.replace()
    hparams.data_dir = data_dir
    return registry.problem(problem_name).get_hparams(hparams)


def fingerprints(encoders: Encoders) -> dict[str, str]:
    """Describes each vocabulary by its size and a hash of its content."""
    found = {}
    for name, encoder in encoders.items():
        with tempfile.TemporaryDirectory() as folder:
            spec = encoder_store.save_encoder(encoder, folder, "vocabulary")
            header = json.dumps(spec or type(encoder).__name__, sort_keys=True).encode()
            content = b"".join([header, *map(files.read_bytes, files.list_dir(folder))])
        found[f"{name} vocabulary"] = f"{_size(encoder)} ({_hash(content)})"
        if spec is None:  # A custom encoder is not stored, so the hash above covers only its name.
            found[f"{name} tokens"] = _hash(json.dumps(_tokens(encoder)).encode())
    return found


def load(specs: Mapping[str, Any], folder: str) -> Encoders:
    source = os.path.join(folder, FOLDER)
    return {name: encoder_store.load_encoder(spec, source) for name, spec in specs.items()}


def typical_ids(problem: Problem, data_dir: str) -> TypicalIds:
    """Returns, for each side, its commonest ids among those that the other side seldom has.

    They reveal data whose sides were swapped, which a shared vocabulary does not.
    """
    counts = {side: collections.Counter[int]() for side in _SIDES}
    examples = inspection.stored_examples(problem, data_dir, "train")
    for example in itertools.islice(examples, _SAMPLE_EXAMPLES):
        for side in _SIDES:
            counts[side].update(example.get(side) or [])
    typical = {}
    for side, other in (_SIDES, _SIDES[::-1]):
        common = counts[side].most_common()
        ids = [id_ for id_, n in common if n > _TYPICAL_RATIO * (counts[other][id_] + 0.5)]
        typical[side] = ids[:_MAX_TYPICAL_IDS]
    return typical


def is_swapped(before: TypicalIds, after: TypicalIds) -> bool:
    def shared(sides: tuple[str, ...]) -> int:
        return sum(len({*before[a]} & {*after[b]}) for a, b in zip(_SIDES, sides, strict=True))

    fewest = min(sum(map(len, ids.values())) for ids in (before, after))
    return shared(_SIDES[::-1]) > max(2 * shared(_SIDES), fewest / 4)


def _needed_files(data_dir: str, open_encoders: Callable[[str], Encoders]) -> list[str]:
    """Returns the files and subfolders without which the encoders fail or behave differently.

    It opens them without each group of files, since watching `open` would miss the files that a
    library reads in native code.
    """
    paths = [path for path in files.list_dir(data_dir) if not _SHARD.search(path)]
    if files.is_remote(data_dir):
        sizes = files.sizes(data_dir)
        small = {name for name, size in sizes.items() if size <= _MAX_REMOTE_BYTES}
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


def _hash(content: bytes) -> str:
    return f"hash {hashlib.sha256(content).hexdigest()[:12]}"


def _size(encoder: Any) -> str:
    try:
        return f"{encoder.vocab_size} ids"
    except (AttributeError, NotImplementedError):
        return "ids"


def _tokens(encoder: Any) -> list[str]:
    """What each id decodes to. An encoder without a vocabulary has none."""
    try:
        return list(map(str, Tokens(encoder, int(encoder.vocab_size)).entries))
    except (AttributeError, NotImplementedError, TypeError):
        return []


def _behaviour(encoder: Any) -> object:
    entries = _tokens(encoder)
    sample = entries[2 :: max(len(entries) // _SAMPLE_TOKENS, 1)]
    results = []
    for text in (*sample[:1], " ".join(sample), "".join(sample[:50]), "A Text."):
        try:
            results.append(repr(encoder.encode(text)))
        except (ValueError, KeyError, AttributeError, NotImplementedError) as error:
            results.append(type(error).__name__)
    return entries, results
