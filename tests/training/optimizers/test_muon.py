import numpy as np
import pytest
from keras import ops

from t2t import backend
from tests.models.tiny import assert_close
from tests.training.optimizers.updates import (
    GRADIENTS,
    RATES,
    SHAPES,
    START,
    optimizer_for,
    trained,
)

pytestmark = pytest.mark.jax

DECAY = 0.5


def test_muon_moves_kernels_along_their_orthogonalised_momentum():
    found, _ = trained(f"optimizer=muon,optimizer_muon_weight_decay={DECAY}")
    for name in (name for name in SHAPES if name.endswith("kernel")):
        weight, momentum = START[name], 0
        for rate, gradients in zip(RATES, GRADIENTS, strict=True):
            momentum = 0.95 * momentum + gradients[name]
            direction = gradients[name] + 0.95 * momentum
            left, values, right = np.linalg.svd(direction, full_matrices=False)
            values /= np.linalg.norm(values)
            for _ in range(5):
                values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
            assert 0.6 < values.min() <= values.max() < 1.25
            change = 0.2 * max(weight.shape) ** 0.5 * (left * values) @ right
            weight = weight - rate * (DECAY * weight + change)
        assert_close(found[name], weight, 1e-5, name)


def test_muon_leaves_the_other_weights_to_adam_and_keeps_its_state():
    found, muon = trained("optimizer=muon")
    expected, adam = trained("optimizer=adam")
    for name in ("table", "bias"):
        assert_close(found[name], expected[name], 1e-6)
        assert_close(muon.state[f"muon/adam/mean/{name}"], adam.state[f"adam/mean/{name}"], 0)


def test_a_convolution_moves_like_the_matrix_of_its_patches():
    weights = {"dense/kernel": backend.new_variable(START["a/kernel"])}
    weights["conv/kernel"] = backend.new_variable(START["a/kernel"].reshape(3, 1, 2, 4))
    optimizer = optimizer_for("optimizer=muon")
    optimizer.build(weights)
    gradient = GRADIENTS[0]["a/kernel"]
    gradients = {name: ops.reshape(gradient, one.shape) for name, one in weights.items()}
    optimizer.apply(weights, gradients, ops.array(0.1), ops.array(0.0))
    assert_close(weights["conv/kernel"].numpy().reshape(6, 4), weights["dense/kernel"], 1e-6)
