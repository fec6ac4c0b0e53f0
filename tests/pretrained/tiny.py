"""The tiny random models that tools/make_pretrained_fixtures.py wrote."""

import functools
import json
import shutil
from pathlib import Path

import numpy as np

import t2t

FIXTURES = Path(__file__).parent / "fixtures"
NAMES = sorted(path.name for path in FIXTURES.iterdir() if path.is_dir())
EXPECTED = np.load(FIXTURES / "expected.npz")
SOURCES, TARGETS = EXPECTED["pairs"].T.tolist()
LANGUAGES = {
    "m2m_100": "source_language=en,target_language=de",
    "nllb": "source_language=eng_Latn,target_language=deu_Latn",
}


@functools.cache
def load(name, engine=None):
    return t2t.load(FIXTURES / name, engine=engine, hparams=LANGUAGES.get(name, ""))


def expected(name, key):
    return [EXPECTED[f"{name}/{n}/{key}"].tolist() for n in range(len(SOURCES))]


def altered(name, folder, file="config.json", **changes):
    """Returns a copy of the model in which one JSON file has other values."""
    copy = shutil.copytree(FIXTURES / name, folder / name)
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | changes))
    return copy
