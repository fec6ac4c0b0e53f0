"""Recomputation and reversible blocks around Keras's own layers, which have state."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from t2t.layers.recomputation import Branch, recomputed
from t2t.layers.reversible import reversible


class Unit(keras.Layer):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(4, "tanh")
        self.norm = keras.layers.BatchNormalization(momentum=0.5)
        self.dropout = keras.layers.Dropout(0.3)
        self.calls = []

    def call(self, x, side, training=False):
        self.calls.append(x)
        return self.dropout(self.norm(self.dense(x * side), training=training), training=training)

    def branch(self):
        return Branch(lambda x, shared: self(x, shared["side"], training=True), [self])


def ordinary(f, g, x1, x2, shared, run=lambda branch, *inputs: branch.function(*inputs)):
    x1 += run(f, x2, shared)
    return x1, x2 + run(g, x1, shared)


WAYS = {
    "recomputed": lambda *arguments: ordinary(*arguments, run=recomputed),
    "reversible": lambda f, g, *inputs: reversible([(f, g)], *inputs),
}


@pytest.fixture
def units():
    keras.utils.set_random_seed(1)
    units = Unit(), Unit()
    for unit in units:
        unit(tf.ones((1, 4)), tf.ones(4))
        unit.calls.clear()
    return units


def gradients_and_state(way, units):
    variables = [one for unit in units for one in unit.variables]
    before = [one.numpy() for one in variables]
    inputs = x1, x2, side = [tf.random.stateless_normal((6, 4), (0, seed)) for seed in range(3)]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y1, y2 = way(*(unit.branch() for unit in units), x1, x2, {"side": side, "unused": None})
        loss = tf.reduce_sum(tf.sin(y1) * y2)
    gradients = tape.gradient(loss, [*inputs, *(one.value for one in variables if one.trainable)])
    after = [one.numpy() for one in variables]
    for variable, value in zip(variables, before, strict=True):
        variable.assign(value)
    return [loss, *gradients, *after]


@pytest.mark.parametrize("way", WAYS)
def test_gradients_are_ordinary_and_statistics_and_seeds_move_once(way, units):
    found = gradients_and_state(WAYS[way], units)
    for unit in units:
        first, again = unit.calls
        np.testing.assert_allclose(again, first, atol=1e-6)
    for one, expected in zip(found, gradients_and_state(ordinary, units), strict=True):
        np.testing.assert_allclose(one, expected, atol=1e-4)


def test_the_backward_pass_ignores_variables_that_changed_meanwhile(units):
    """As they do on a parameter server."""
    x = tf.random.stateless_normal((6, 4), (0, 0))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.sin(recomputed(units[0].branch(), x, {"side": tf.ones(4)})))
    expected = tape.gradient(loss, x)
    for variable in units[0].variables:
        variable.assign(variable + 1)
    np.testing.assert_array_equal(tape.gradient(loss, x), expected)


def test_a_layer_without_its_weights_is_refused():
    with pytest.raises(ValueError, match="Build the layer"):
        recomputed(Unit().branch(), tf.ones((1, 4)))


def test_it_runs_in_a_loop_of_a_tensorflow_1_graph():
    """As TPUEstimator has it."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        dense = keras.layers.Dense(4, "tanh")
        dense.build((None, 4))
        branch = Branch(lambda x, _: dense(x), [dense])
        x = tf.random.stateless_normal((6, 4), (0, 0))

        def summed_twice(way):
            def add(total):
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(tf.multiply(*way(branch, branch, x, x, None)))
                return [total + tape.gradient(loss, dense.kernel.value)]

            return tf.while_loop(lambda _: True, add, [tf.zeros((4, 4))], maximum_iterations=2)

        sums = [summed_twice(way) for way in (ordinary, *WAYS.values())]
        session.run([weight.value.initializer for weight in dense.weights])
        expected, *found = session.run(sums)
    np.testing.assert_allclose(found, [expected] * 2, atol=1e-4)
