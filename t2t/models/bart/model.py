"""BART, Marian and M2M-100."""

from t2t import registry
from t2t.models.pretrained.model import PretrainedTransformer


@registry.register_model
class Bart(PretrainedTransformer):
    """An encoder and a decoder with layer norm, biases and absolute positions."""
