"""Asks a stored model a question, and gives its answer as a flat list that JSON can hold."""

import numpy as np

import t2t


def ask(path, method, arguments, keywords):
    """An argument that ends in .npy is a file. Paths start from the working folder."""
    arguments = [np.load(one) if str(one).endswith(".npy") else one for one in arguments]
    return _flat(getattr(t2t.load(path), method)(*arguments, **keywords))


def _flat(value):
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return value.mean(axis=(-3, -2)).ravel().tolist()  # Rounding may move a single pixel.
    if hasattr(value, "score"):
        return [value.text, float(value.score)]
    if isinstance(value, list | np.ndarray):
        return [leaf for one in value for leaf in _flat(one)]
    return [value if isinstance(value, str) else float(value)]
