import numpy as np

from tests.models.tiny import assert_close
from tests.training.optimizers.updates import GRADIENTS, RATES, SHAPES, START, trained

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
