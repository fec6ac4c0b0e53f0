"""The initialiser that a model's hparams ask for."""

from t2t.hparams import HParams
from t2t.layers.initializer import NamedInitializer


def initializer_of(hparams: HParams) -> NamedInitializer:
    return NamedInitializer(hparams.initializer, hparams.initializer_gain)
