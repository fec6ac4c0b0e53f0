"""What the training step relies on, for every optimizer; and choosing one with gin."""

import gin
import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t import settings
from t2t.errors import UserError
from t2t.hparams import keys
from t2t.training.optimizers.adam import AdamW
from t2t.training.optimizers.wrappers import Lookahead, WeightAverage
from tests.training.optimizers.updates import (
    GRADIENTS,
    RATES,
    START,
    assert_same,
    built,
    optimizer_for,
    trained,
    update,
    values,
)

ON_TOP = "optimizer_lookahead_steps=2,optimizer_ema_decay=0.9"
EACH = [f"optimizer={name}" for name in keys.OPTIMIZERS if not name.endswith("_adam")] + [ON_TOP]


@pytest.fixture
def configure():
    yield lambda *bindings: settings.load_gin([], ["import t2t.training.optimizers", *bindings])
    gin.clear_config()


@pytest.mark.parametrize("changes", EACH)
def test_the_state_is_all_that_an_optimizer_remembers(changes):
    first, second = optimizer_for(changes), optimizer_for(changes)
    stored = update(first, built(first), range(3))
    weights = built(second)
    for name, variable in (weights | second.state).items():
        variable.assign((stored | values(first.state))[name])
    assert_same(update(second, weights, range(3, len(RATES))), trained(changes)[0], 0)
    # XLA on a GPU cannot reach TensorFlow's int32 variables.
    assert {one.dtype for one in second.state.values()} <= {tf.float32, tf.int64}


@pytest.mark.slow
@pytest.mark.parametrize("changes", EACH)
def test_a_replica_compiles_the_update_and_asks_no_other(changes, monkeypatch):
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    with strategy.scope():
        optimizer = optimizer_for(changes)
        weights = built(optimizer)
    monkeypatch.setattr(tf.distribute.ReplicaContext, "merge_call", None)

    @tf.function(autograph=False, jit_compile=True)
    def apply(gradients, rate, updates):
        optimizer.apply(weights, gradients, rate, updates)

    step = tf.function(lambda *arguments: strategy.run(apply, arguments), autograph=False)
    for number, rate in enumerate(RATES):
        step(GRADIENTS[number], tf.constant(rate), tf.constant(float(number)))
    assert_same(values(weights), trained(changes)[0], 1e-4)


@pytest.mark.parametrize("name", ["lamb", "lars"])
def test_a_layer_that_starts_at_zero_or_has_no_gradient_stays_finite(name):
    optimizer = optimizer_for(f"optimizer={name}")
    weights = {"zero": tf.Variable(tf.zeros([2, 2])), "idle": tf.Variable(tf.ones([2, 2]))}
    optimizer.build(weights)
    gradients = {"zero": tf.ones([2, 2]), "idle": tf.zeros([2, 2])}
    optimizer.apply(weights, gradients, tf.constant(0.1), tf.constant(0.0))
    assert_same(values(weights), {"zero": np.full([2, 2], -0.1), "idle": np.ones([2, 2])})


def test_copies_start_from_weights_that_were_loaded_after_building():
    optimizer = optimizer_for(ON_TOP)
    weights = {name: tf.Variable(tf.zeros_like(value)) for name, value in START.items()}
    optimizer.build(weights)
    for name, weight in weights.items():
        weight.assign(START[name])
    expected, other = trained(ON_TOP)
    assert_same(update(optimizer, weights), expected, 0)
    assert_same(values(optimizer.averages), values(other.averages), 0)
    assert {name.split("/")[0] for name in optimizer.state} == {"adam", "lookahead", "average"}


def test_gin_composes_what_hparams_can_name(configure):
    expected, _ = trained("optimizer=lars,optimizer_lars_trust=0.2,optimizer_lookahead_steps=2")
    configure(
        "training.optimizer = @Lookahead()",
        "Lookahead.inner = @Lars()",
        "Lookahead.steps = 2",
        "Lars.trust = 0.2",
    )
    assert_same(trained("")[0], expected, 0)


@pytest.mark.parametrize("kind", ["Adamax", "Adadelta", "Lion"])
def test_gin_names_any_rule_of_keras(kind, configure):
    configure("training.optimizer = @KerasOptimizer()", f"KerasOptimizer.kind = '{kind}'")
    theirs, weights = getattr(keras.optimizers, kind)(), list(map(tf.Variable, START.values()))
    for rate, gradients in zip(RATES, GRADIENTS, strict=True):
        theirs.learning_rate = rate
        theirs.apply(list(map(tf.constant, gradients.values())), weights)
    assert_same(trained("")[0], values(dict(zip(START, weights, strict=True))))


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        (["KerasOptimizer.kind = 'Loin'"], "no optimizer Loin.*Lion"),
        (["KerasOptimizer.kind = 'Nadam'"], "state that t2t cannot store"),
        (["KerasOptimizer.kind = 'AdamW'"], "does not apply the weight_decay"),
        (["KerasOptimizer.kind = 'SGD'", "KerasOptimizer.arguments = {'mu': 1}"], "mu"),
        (["training.optimizer = @Lamb"], "with its parentheses"),
    ],
)
def test_what_gin_cannot_build_is_refused(bindings, message, configure):
    configure("training.optimizer = @KerasOptimizer()", *bindings)
    with pytest.raises(UserError, match=message):
        trained("")


def test_layer_rate_decay_reaches_a_wrapped_optimizer_and_needs_depths():
    def change(decay, depths):
        optimizer = WeightAverage(Lookahead(AdamW(layer_rate_decay=decay)))
        optimizer.set_layer_depths(depths)
        after = update(optimizer, built(optimizer), range(1))
        return {name: after[name] - START[name] for name in START}

    depths = {name: depth for depth, name in enumerate(START)}
    undecayed = change(1.0, {})
    assert_same(change(0.5, depths), {k: one * 0.5 ** depths[k] for k, one in undecayed.items()})
    with pytest.raises(UserError, match="defines layer_depths"):
        change(0.5, {})
