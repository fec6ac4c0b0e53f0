"""A few weights, and what an optimizer makes of them."""

import numpy as np
from keras import ops

from t2t import backend, settings
from t2t.training.optimizers import build_optimizer

SHAPES = {"a/kernel": (6, 4), "b/kernel": (6, 4), "c/kernel": (3, 5), "table": (7, 2), "bias": (4,)}
RATES = (0.1, 0.05, 0.2, 0.1, 0.02)  # A constant rate would hide where the rate is applied.

_random = np.random.default_rng(0)
START, *GRADIENTS = (
    {name: _random.normal(size=shape).astype("float32") for name, shape in SHAPES.items()}
    for _ in range(len(RATES) + 1)
)


def optimizer_for(changes):
    return build_optimizer(settings.build_hparams("transformer_base", changes))


def built(optimizer):
    weights = {name: backend.new_variable(value) for name, value in START.items()}
    optimizer.build(weights)
    return weights


def update(optimizer, weights, steps=None):
    for step in steps or range(len(RATES)):
        gradients = {name: ops.array(one) for name, one in GRADIENTS[step].items()}
        optimizer.apply(weights, gradients, ops.array(RATES[step]), ops.array(float(step)))
    return values(weights)


def trained(changes):
    optimizer = optimizer_for(changes)
    return update(optimizer, built(optimizer)), optimizer


def values(variables):
    return {name: variable.numpy() for name, variable in variables.items()}


def assert_same(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)
