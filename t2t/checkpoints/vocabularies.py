"""Keeps a run's encoders in its folder, and tells whether two vocabularies are the same."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from t2t import registry
from t2t.checkpoints import encoder_files
from t2t.hparams import HParams
from t2t.io import files
from t2t.text import encoder_store

FOLDER = "vocabulary"

Encoders = dict[str, Any]
Specs = dict[str, dict[str, Any] | None]  # None stands for an encoder class of the user's own.


def store(encoders: Encoders, folder: str, problem_name: str, hparams: HParams) -> Specs:
    """Writes into `folder`'s vocabulary folder. The encoders are from `hparams.data_dir`."""
    target, source = os.path.join(folder, FOLDER), hparams.get("data_dir")
    specs = {name: encoder_store.save_encoder(one, target, name) for name, one in encoders.items()}
    if None in specs.values() and source and files.canonical(source) != files.canonical(target):
        # The problem's `feature_encoders` will look for these under their own names.
        def open_encoders(data_dir: str) -> Encoders:
            found = problem_hparams(problem_name, hparams, data_dir).vocabulary
            return {name: found[name] for name in encoders}

        for path in encoder_files.needed(source, open_encoders):
            for one in files.walk(path) if files.is_dir(path) else [path]:
                files.copy(one, os.path.join(target, one.removeprefix(source).lstrip("/")))
    return specs


def problem_hparams(problem_name: str, hparams: HParams, data_dir: str) -> HParams:
    """Opens a problem's encoders on a folder, and leaves `hparams` as they are."""
    hparams = hparams.replace()
    hparams.data_dir = data_dir
    return registry.problem(problem_name).get_hparams(hparams)


def fingerprints(encoders: Encoders) -> dict[str, str]:
    """A custom encoder gets a second one, of its tokens, since the first knows only its size."""
    found = {f"{name} vocabulary": fingerprint(one) for name, one in encoders.items()}
    with tempfile.TemporaryDirectory() as folder:
        for name, one in encoders.items():
            if encoder_store.save_encoder(one, folder, name) is None:
                tokens = json.dumps(encoder_files.tokens(one)).encode()
                found[f"{name} tokens"] = f"hash {hashlib.sha256(tokens).hexdigest()[:12]}"
    return found


def load(specs: Mapping[str, Any], folder: str) -> Encoders:
    source = os.path.join(folder, FOLDER)
    return {name: encoder_store.load_encoder(spec, source) for name, spec in specs.items()}


def fingerprint(encoder: Any) -> str:
    """Describes a vocabulary by its size and a hash of its content."""
    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory() as folder:
        spec = encoder_store.save_encoder(encoder, folder, "vocabulary")
        digest.update(json.dumps(spec or type(encoder).__name__, sort_keys=True).encode())
        for path in files.list_dir(folder):
            digest.update(files.read_bytes(path))
    try:
        size = f"{encoder.vocab_size} ids"
    except (AttributeError, NotImplementedError):
        size = "ids"
    return f"{size} (hash {digest.hexdigest()[:12]})"
