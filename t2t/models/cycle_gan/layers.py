"""CycleGAN's generator and discriminator, on sequences of [batch, length, width]."""

import keras
from keras import ops

from t2t.hparams import HParams
from t2t.layers.dropout import Dropout
from t2t.layers.layer import Layer
from t2t.layers.linear import Linear
from t2t.layers.normalization import LayerNorm
from t2t.layers.precision import full
from t2t.modalities.initializer import initializer_of
from t2t.tensors import Tensor
from t2t.text.text_encoder import NUM_RESERVED_TOKENS, PAD_ID

IMPOSSIBLE_LOGIT = -1e5  # Below any real output's score, and above what beam search reserves.


def concatenate_pairs(x: Tensor) -> Tensor:
    """Concatenates each pair of neighbours. An odd length is padded with zeros."""
    batch, length, width = ops.shape(x)
    even = ops.pad(x, [(0, 0), (0, 1), (0, 0)])[:, : length + length % 2]
    return ops.reshape(even, (batch, (length + 1) // 2, 2 * width))


class SequenceConvolution(Layer):
    """A ReLU, a convolution and a layer norm. Positions that are not `present` read as zeros.

    It is one matrix product over stacked neighbours, which XLA runs faster than a convolution.
    """

    def __init__(self, size: int, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name)
        self.size, width, initializer = size, hparams.hidden_size, initializer_of(hparams)
        self.linear = Linear(size * width, width, initializer, use_bias=False, name="linear")
        self.norm = LayerNorm(width)

    def call(self, x: Tensor, present: Tensor) -> Tensor:
        x = ops.relu(x) * ops.cast(present, x.dtype)[..., None]
        return self.norm(self.linear(self._windows(x)))

    def _windows(self, x: Tensor) -> Tensor:
        if self.size == 1:
            return x
        length, radius = ops.shape(x)[1], self.size // 2
        padded = ops.pad(x, [(0, 0), (radius, radius), (0, 0)])
        return ops.concatenate([padded[:, at : at + length] for at in range(self.size)], axis=-1)


class StridedConvolution(SequenceConvolution):
    """For a `size` of 2, which is also its stride. The result's mask is `present[:, ::2]`."""

    def _windows(self, x: Tensor) -> Tensor:
        return concatenate_pairs(x)


class ResidualConvolutions(Layer):
    """Adds to its input the result of a layer norm, three convolutions and dropout."""

    def __init__(self, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name)
        width, size = hparams.hidden_size, hparams.kernel_height
        self.norm = LayerNorm(width)
        self.convolutions = [SequenceConvolution(size, hparams, name=f"conv_{n}") for n in range(3)]
        self.dropout = Dropout(hparams.dropout)
        self.radius = len(self.convolutions) * (size // 2)  # On either side of a position.

    def call(self, x: Tensor, present: Tensor, training: bool = False) -> Tensor:
        y = self.norm(x)
        for convolution in self.convolutions:
            y = convolution(y, present)
        return x + self.dropout(y, training=training)


class _Network(Layer):
    def __init__(self, vocab_size: int, hparams: HParams, *, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.width = hparams.hidden_size
        normal = keras.initializers.RandomNormal(stddev=1.0)
        self.table = self.add_weight((vocab_size, self.width), normal, autocast=False, name="table")

    def embed(self, ids: Tensor) -> Tensor:
        return ops.take(self.table, ids, axis=0)


class Generator(_Network):
    def __init__(self, vocab_size: int, output_size: int, hparams: HParams, *, name: str) -> None:
        super().__init__(vocab_size, hparams, name=name)
        self.block = ResidualConvolutions(hparams, name="block")
        # Near-uniform at first, or the cycle loss would lock in a random mapping.
        small = keras.initializers.RandomNormal(stddev=0.1 * self.width**-0.5)
        self.projection = Linear(self.width, output_size, small, name="projection")

    def call(self, vectors: Tensor, present: Tensor, training: bool = False) -> Tensor:
        return self.block(vectors, present, training=training)

    def logits(self, vectors: Tensor) -> Tensor:
        logits = full(self.projection(vectors))
        is_reserved = ops.arange(logits.shape[-1]) < NUM_RESERVED_TOKENS
        return ops.where(is_reserved, IMPOSSIBLE_LOGIT, logits)


class Discriminator(_Network):
    """A PatchGAN. The score of `patch_size` symbols also reads `radius` more on either side."""

    def __init__(self, vocab_size: int, hparams: HParams, *, name: str) -> None:
        super().__init__(vocab_size, hparams, name=name)
        steps = hparams.num_compress_steps
        self.blocks = [ResidualConvolutions(hparams, name=f"block_{n}") for n in range(steps)]
        self.strided = [StridedConvolution(2, hparams, name=f"halving_{n}") for n in range(steps)]
        self.head = Linear(self.width, 1, initializer_of(hparams), name="verdict")
        self.patch_size, self.radius = 2**steps, sum(block.radius for block in self.blocks)

    def call(self, ids: Tensor, training: bool = False) -> tuple[Tensor, Tensor]:
        """Returns the patches' scores and their counts of symbols, each [batch, patches]."""
        vectors, present = ops.cast(self.embed(ids), self.compute_dtype), ids != PAD_ID
        for block in self.blocks:
            vectors = block(vectors, present, training=training)
        counts = full(ids >= NUM_RESERVED_TOKENS)[..., None]
        for downsample in self.strided:
            vectors, present = downsample(vectors, present), present[:, ::2]
            counts = ops.sum(concatenate_pairs(counts), axis=-1, keepdims=True)
        return full(self.head(vectors))[..., 0], counts[..., 0]
