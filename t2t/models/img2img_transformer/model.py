"""The Image Transformer that generates an image from another."""

from typing import Any

from keras import ops

from t2t import registry
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.modalities.initializer import initializer_of
from t2t.modalities.modality import Modality
from t2t.models.image_transformer.decoder import build_encoder
from t2t.models.image_transformer.modalities import EmbeddedImage
from t2t.models.image_transformer.model import Imagetransformer
from t2t.tensors import Features, Tensor


@registry.register_model
class Img2imgTransformer(Imagetransformer):
    """An encoder reads the whole input image, and each layer of the decoder attends to it."""

    has_encoder = True

    def __init__(self, hparams: HParams, task: Task) -> None:
        super().__init__(hparams, task)
        self.encoder = build_encoder(hparams, *self.modalities["inputs"].grid)

    @property
    def is_conditional(self) -> bool:
        return False

    @property
    def unused_weights(self) -> frozenset[str]:
        return frozenset()

    def make_modalities(self) -> dict[str, Modality]:
        hparams, task = self.hparams, self.task
        kinds = [task.modalities.get(side, "nothing") for side in ("inputs", "targets")]
        if kinds != [ModalityType.IMAGE] * 2:
            raise UserError(
                f"The model {self.name} generates an image from another, but this problem is "
                f"{' to '.join(kinds)}. Take one such as img2img_folder or img2img_celeba."
            )
        width, initializer = hparams.hidden_size, initializer_of(hparams)
        inputs = EmbeddedImage(task.shapes["inputs"], width, initializer, name="inputs")
        return {"inputs": inputs, **super().make_modalities()}

    def body(self, features: Features, training: bool) -> tuple[Tensor, dict[str, Tensor]]:
        source = self._encode(features["inputs"], training)
        x, positions = self.blocks.shift(features["targets"]), ops.arange(self.image.length)
        x, _ = self.decoder(
            x, positions, bias=None, source=source, memory_bias=self._no_mask(), training=training
        )
        return x, {}

    def read_inputs(self, inputs: Tensor) -> list[Features]:
        return self.decoder.remember(self._encode(self.modalities["inputs"].embed(inputs), False))

    def next_logits(
        self, previous: Tensor, inputs: Any, index: Tensor, cache: Any
    ) -> tuple[Tensor, Any]:
        x, position = self._embed_previous(previous, index), ops.reshape(index, (1,))
        x, cache = self.decoder(
            x, position, inputs, cache, bias=None, memory_bias=self._no_mask(), index=index
        )
        return self.image.logits(x)[:, 0], cache

    def _encode(self, x: Tensor, training: bool) -> Tensor:
        return self.encoder(x, ops.arange(x.shape[1]), bias=self._no_mask(), training=training)[0]

    def _no_mask(self) -> Tensor:
        return ops.zeros((1, 1, 1, self.modalities["inputs"].length), "float32")
