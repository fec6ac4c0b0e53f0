"""The Image Transformer whose hparams sets generate an image block by block."""

from t2t import registry
from t2t.models.image_transformer.model import Imagetransformer


@registry.register_model
class Imagetransformer2d(Imagetransformer):
    """Its family allows `dec_attention_type=local_2d`."""
