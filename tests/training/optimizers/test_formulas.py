"""Each optimizer against its formula in NumPy. A formula yields the weight after each update."""

import functools

import numpy as np
import pytest
from numpy.linalg import norm

from t2t.hparams import keys
from tests.training.optimizers.updates import (
    GRADIENTS,
    RATES,
    START,
    assert_same,
    trained,
    values,
)

BETA1, BETA2, EPSILON = 0.8, 0.9, 0.01
ADAM = f"optimizer_adam_beta1={BETA1},optimizer_adam_beta2={BETA2},optimizer_adam_epsilon={EPSILON}"


def sgd(w, steps):
    for _, rate, g in steps:
        w -= rate * g
        yield w


def momentum(w, steps, nesterov=False):
    v = 0
    for _, rate, g in steps:
        v = 0.7 * v + g
        w -= rate * (g + 0.7 * v if nesterov else v)
        yield w


def adagrad(w, steps):
    total = 0.1
    for _, rate, g in steps:
        total += g**2
        w -= rate * g / total**0.5
        yield w


def ftrl(w, steps):
    n, z = 0.1, 0
    for _, rate, g in steps:
        z += g - ((n + g**2) ** 0.5 - n**0.5) / rate * w
        n += g**2
        w[...] = -z * rate / n**0.5
        yield w


def rms_prop(w, steps):
    v = 1
    for _, rate, g in steps:
        v = 0.9 * v + 0.1 * g**2
        w -= rate * g / (v + 1e-10) ** 0.5
        yield w


def adam(w, steps, decay=0, fixed_decay=0):
    m = v = 0
    for t, rate, g in steps:
        m, v = BETA1 * m + (1 - BETA1) * g, BETA2 * v + (1 - BETA2) * g**2
        w *= 1 - rate * decay - fixed_decay
        w -= rate * (1 - BETA2**t) ** 0.5 / (1 - BETA1**t) * m / (v**0.5 + EPSILON)
        yield w


def adafactor(w, steps):
    v = 0
    for t, rate, g in steps:
        v = (1 - t**-0.8) * v + t**-0.8 * g**2
        u = g / (np.outer(v.sum(1), v.sum(0)) / v.sum() if w.ndim == 2 else v) ** 0.5
        w -= rate * np.mean(w**2) ** 0.5 * u / max(1, np.mean(u**2) ** 0.5)
        yield w


def lamb(w, steps):
    m = v = 0
    for t, rate, g in steps:
        m, v = BETA1 * m + (1 - BETA1) * g, BETA2 * v + (1 - BETA2) * g**2
        r = m / (1 - BETA1**t) / ((v / (1 - BETA2**t)) ** 0.5 + EPSILON)
        w -= rate * (norm(w) / norm(r + 0.3 * w) * (r + 0.3 * w) if w.ndim > 1 else r)
        yield w


def lars(w, steps):
    v = 0
    for _, rate, g in steps:
        local_rate = 0.2 * norm(w) / (norm(g) + 0.3 * norm(w))
        v = 0.7 * v + rate * (local_rate * (g + 0.3 * w) if w.ndim > 1 else g)
        w -= v
        yield w


MOMENTUM = "optimizer_momentum_momentum=0.7"
FORMULAS = {
    "sgd": sgd,
    f"Momentum,{MOMENTUM}": momentum,
    f"momentum,{MOMENTUM},optimizer_momentum_nesterov=true": functools.partial(
        momentum, nesterov=True
    ),
    "adagrad": adagrad,
    "ftrl": ftrl,
    "RMSProp": rms_prop,
    "adam": adam,
    "true_adam": adam,
    "multistep_adam": adam,
    "adam_w,weight_decay=0.02": functools.partial(adam, fixed_decay=0.02),
    "AdamW,optimizer_adam_w_weight_decay=0.3": functools.partial(adam, decay=0.3),
    "adafactor": adafactor,
    "lamb,optimizer_lamb_weight_decay=0.3": lamb,
    f"lars,{MOMENTUM},optimizer_lars_weight_decay=0.3,optimizer_lars_trust=0.2": lars,
}


def path(formula, name):
    steps = [(t, rate, GRADIENTS[t - 1][name]) for t, rate in enumerate(RATES, 1)]
    return formula(START[name].astype("float64"), steps)


@pytest.mark.parametrize("changes", FORMULAS)
def test_an_optimizer_follows_its_formula(changes):
    found, optimizer = trained(f"{ADAM},optimizer={changes}")
    assert_same(found, {name: list(path(FORMULAS[changes], name))[-1] for name in START})
    assert optimizer.averages == {}


def test_every_optimizer_has_a_formula():
    tested = {changes.split(",")[0].lower().replace("_", "") for changes in FORMULAS}
    assert tested | {"muon"} == {name.replace("_", "") for name in keys.OPTIMIZERS}


def looking_ahead(name):
    slow = START[name]
    for t, fast in enumerate(path(adam, name), 1):
        if t % 2 == 0:
            fast[...] = slow = slow + 0.4 * (fast - slow)
        yield fast


LOOKAHEAD = f"{ADAM},optimizer_lookahead_steps=2,optimizer_lookahead_share=0.4"


def test_lookahead_pulls_the_weights_back_every_few_updates():
    assert_same(trained(LOOKAHEAD)[0], {name: list(looking_ahead(name))[-1] for name in START})


def test_the_average_follows_the_weights_and_leaves_them_alone():
    found, optimizer = trained(f"{LOOKAHEAD},optimizer_ema_decay=0.3")
    assert_same(found, trained(LOOKAHEAD)[0], 0)
    averages = dict(START)
    for name in START:
        for t, weight in enumerate(looking_ahead(name), 1):
            decay = min(0.3, (1 + t) / (10 + t))
            averages[name] = decay * averages[name] + (1 - decay) * weight
    assert_same(values(optimizer.averages), averages)
