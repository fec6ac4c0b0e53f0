"""Keeps a run's encoders in its folder, and tells whether two vocabularies are the same."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from t2t.io import files
from t2t.text import encoder_store

FOLDER = "vocabulary"

Encoders = dict[str, Any]
Specs = dict[str, dict[str, Any] | None]  # None stands for an encoder class of the user's own.


def save(encoders: Encoders, folder: str, data_dir: str | None) -> Specs:
    """Writes into `folder`'s vocabulary folder."""
    target = os.path.join(folder, FOLDER)
    specs = {name: encoder_store.save_encoder(one, target, name) for name, one in encoders.items()}
    if None in specs.values() and data_dir and files.canonical(data_dir) != files.canonical(target):
        # The problem's `feature_encoders` will look for these under their own names.
        for path in files.list_dir(data_dir, "*vocab*") + files.list_dir(data_dir, "*.model"):
            if not files.is_dir(path):
                files.copy(path, os.path.join(target, os.path.basename(path)))
    return specs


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
