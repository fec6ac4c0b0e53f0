"""Convolutions take another way where the kernel is larger than the map."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from t2t.layers.convolution import Convolution, TransposedConvolution
from t2t.layers.initializer import NamedInitializer
from tests.models.tiny import assert_close

pytestmark = pytest.mark.jax


def small_map(side):
    return np.random.default_rng(side).normal(size=(2, side, 8 - side, 3)).astype("float32")


def test_a_convolution_pads_as_tensorflow_does():
    for (size, stride), side in itertools.product([(3, 1), (5, 1), (4, 2), (8, 4)], range(1, 8)):
        layer = Convolution((3, 2), size, NamedInitializer(), stride=stride, name="conv")
        x = small_map(side)
        assert_close(layer(x), tf.nn.conv2d(x, layer.kernel.numpy(), stride, "SAME"))


def test_a_transposed_convolution_crops_as_tensorflow_does():
    for size, side in itertools.product([3, 4, 5], [1, 2, 7]):
        layer = TransposedConvolution((3, 2), size, NamedInitializer(), name="conv")
        x, shape = small_map(side), (2, 2 * side, 2 * (8 - side), 2)
        assert_close(layer(x), tf.nn.conv2d_transpose(x, layer.kernel.numpy(), shape, 2, "SAME"))
