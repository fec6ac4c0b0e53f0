"""T5."""

from t2t import registry
from t2t.models.pretrained.model import PretrainedTransformer


@registry.register_model("t5")
class T5(PretrainedTransformer):
    """An encoder and a decoder with RMS norm, no biases, and a learned bias for each distance."""
