"""Draws from many distributions at once, each by a seed of its own."""

import tensorflow as tf

from t2t.layers.dropout import mix_bits
from t2t.tensors import Tensor


def choose(log_odds: Tensor, temperature: Tensor, seeds: Tensor, draw: Tensor) -> Tensor:
    """Returns an index for each row of [batch, classes]. At a temperature of 0, the likeliest.

    The noise is a hash of a row's seed and the number of the `draw`, and so the same in any batch
    and with any compiler. Rounding changes the result only where the best two nearly tie. Inverting
    the distribution would be upset at each of its steps, and an image takes thousands of draws.
    """
    keys = mix_bits(mix_bits(_bits(seeds) + 0x9E3779B9) + _bits(draw))[:, None]
    classes = mix_bits(_bits(tf.range(1, log_odds.shape[1] + 1)))
    bits = mix_bits(mix_bits(tf.bitwise.bitwise_xor(keys, classes)))
    uniform = (tf.cast(tf.bitwise.right_shift(bits, 9), tf.float32) + 0.5) / 2**23
    noise = -tf.math.log(-tf.math.log(uniform))
    return tf.argmax(log_odds + temperature * noise, axis=1, output_type=tf.int32)


def _bits(numbers: Tensor) -> Tensor:
    return tf.bitcast(tf.cast(numbers, tf.int32), tf.uint32)
