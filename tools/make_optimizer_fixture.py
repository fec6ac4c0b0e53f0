"""Records what Tensor2Tensor's optimizers make of a few weights.

Run it with the original's Python, from outside the checkout.
"""

import json
import os

import tensorflow.compat.v1 as tf
from tensor2tensor.layers import common_hparams
from tensor2tensor.utils import learning_rate, optimize

TARGET = os.path.join(os.path.dirname(__file__), "../tests/training/optimizers/original.json")
START = [[0.5, -1.0, 2.0], [0.1, 0.3, -0.7]]
GRADIENTS = [[[1, -2, 0.5], [0, 0.1, 3]], [[-1, 1, 0.2], [2, 0, -1]], [[0.3, 1, 1], [-2, 1, 0]]]
RATES = [0.1, 0.3, 0.05]
OPTIMIZERS = """sgd momentum momentum,optimizer_momentum_nesterov=true adagrad ftrl rms_prop
    adam_w,weight_decay=0.02""".split()
PIECEWISE = {"learning_rate_boundaries": [150, 300], "learning_rate_multiples": [0.1, 0.01]}
STEPS = [0, 99, 100, 150, 151, 300, 301]


def trained(changes):
    hparams = common_hparams.basic_params1().parse("optimizer=" + changes)
    with tf.Graph().as_default(), tf.Session() as session:
        weight, gradient = tf.Variable(START), tf.placeholder(tf.float32, [2, 3])
        rate = tf.placeholder(tf.float32, [])
        optimizer = optimize.ConditionalOptimizer(hparams.optimizer, rate, hparams)
        update = optimizer.apply_gradients([(gradient, weight)])
        session.run(tf.global_variables_initializer())
        for number, values in enumerate(GRADIENTS):
            session.run(update, {gradient: values, rate: RATES[number]})
        return session.run(weight).tolist()


def piecewise_rates():
    hparams = common_hparams.basic_params1().parse("learning_rate_decay_scheme=piecewise")
    for key, value in PIECEWISE.items():
        hparams.add_hparam(key, value)
    with tf.Graph().as_default(), tf.Session() as session:
        step = tf.train.get_or_create_global_step()
        rate, rates = learning_rate.learning_rate_schedule(hparams), []
        for value in STEPS:
            session.run(step.assign(value))
            rates.append(float(session.run(rate)))
    return {"hparams": PIECEWISE, "steps": STEPS, "rates": rates}


if __name__ == "__main__":
    record = {"start": START, "gradients": GRADIENTS, "rates": RATES}
    record["results"] = {changes: trained(changes) for changes in OPTIMIZERS}
    record["piecewise"] = piecewise_rates()
    with open(TARGET, "w") as file:
        file.write(json.dumps(record) + "\n")
