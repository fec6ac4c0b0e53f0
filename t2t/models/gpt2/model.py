"""GPT-2."""

from t2t import registry
from t2t.models.pretrained.model import PretrainedTransformer


@registry.register_model("gpt2")
class GPT2(PretrainedTransformer):
    """A decoder alone, with layer norm before each sublayer and learned positions."""

    has_encoder = False
