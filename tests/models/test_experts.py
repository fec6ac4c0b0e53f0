import numpy as np
import pytest
from keras import ops

from t2t import backend
from t2t.layers.dropout import Dropout
from t2t.layers.initializer import NamedInitializer
from t2t.models.image_transformer.experts import Experts, Routing
from tests.models.images import compiled
from tests.models.tiny import assert_close

X = np.random.default_rng(0).normal(size=(2, 12, 4)).astype("float32")


def experts(choices=2):
    layer = Experts(4, [5], Routing(3, choices, 12, 0.5, 3.0), NamedInitializer(), Dropout(0.0))
    random = np.random.default_rng(1)
    for weight in layer.weights:
        weight.assign(random.normal(size=weight.shape))
    return layer


@pytest.mark.parametrize(("training", "capacity"), [(True, 4), (False, 24)])
@pytest.mark.jax
def test_each_expert_serves_those_who_ask_first(training, capacity):
    layer = experts()
    first, second = ([one.kernel.numpy(), one.bias.numpy()[:, 0]] for one in layer.linears)
    ratings, expected = np.exp(layer.gate(X)), np.zeros_like(X)
    for row in range(len(X)):
        served = np.zeros(3)
        for place, x in enumerate(X[row]):
            chosen = np.argsort(ratings[row, place])[-2:]
            for one in chosen[served[chosen] < capacity]:
                y = np.maximum(x @ first[0][one] + first[1][one], 0) @ second[0][one]
                share = ratings[row, place, one] / ratings[row, place, chosen].sum()
                expected[row, place] += share * (y + second[1][one])
            served[chosen] += 1
    assert expected[0, -1].any() != training
    assert_close(compiled(lambda x: layer(x, training=training)[0], X), expected)


def test_the_balance_loss_spreads_the_load():
    layer = experts(choices=1)
    layer.gate.bias.assign([6.0, 0.0, 0.0])
    history, weights = [], {"bias": backend.variable_of(layer.gate.bias)}
    for _ in range(8):
        found, loss = backend.gradients(
            lambda: (ops.mean(layer(X)[1]["imbalance"]),) * 2, weights, []
        )
        history.append(loss)
        layer.gate.bias.assign_sub(5 * found["bias"])
    assert history[0] > 1.5 and history[-1] < 0.3
