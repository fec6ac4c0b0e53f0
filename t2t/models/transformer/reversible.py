"""The Transformer with reversible blocks."""

from t2t import registry
from t2t.models.transformer.model import Transformer


@registry.register_model
class TransformerRevnet(Transformer):
    """Trains in memory that does not grow with its depth, by rebuilding its activations."""

    REVERSIBLE = True
