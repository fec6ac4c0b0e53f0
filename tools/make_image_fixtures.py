"""Records what Tensor2Tensor 1.15.7 does with images, for tests/oracle/test_classifiers.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15. Each classifier gets a folder with
its logits, and its checkpoints before and after one training step.
"""

import functools
import json
import shutil
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from tensor2tensor import models, problems  # noqa: F401  # isort: skip
from tensor2tensor.utils import contrib, registry, trainer_lib

# Its reversible backward pass rebuilds the activations with a second set of weights, which never
# learns. This makes it ordinary backpropagation.
contrib.layers().rev_block = functools.partial(contrib.layers().rev_block, is_training=False)

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "oracle" / "fixtures" / "images"
# The update is large enough to reveal a wrong gradient or weight decay.
STEP = (
    "optimizer=Momentum,learning_rate_schedule=constant,learning_rate_constant=0.01,"
    "weight_decay=0.5,dropout=0,"
)
RESNET = "use_nchw=False,filter_sizes=[3,3,4,4,5],layer_sizes=[2,1,1,1],bottleneck_ratios=[2,2,1,2]"
REVNET = "num_channels_init_block=4,num_channels=[2,3],num_layers_per_block=[1,1]"
# The model, its hparams set and overrides, and the shape of the batch.
CASES = {
    "basic_fc": ("basic_fc_relu", "basic_fc_small", "hidden_size=5", [3, 4, 5, 3]),
    "xception": ("xception", "xception_tiny", "hidden_size=6,num_hidden_layers=1", [3, 7, 7, 3]),
    "xception_entry": (
        "xception",
        "xception_tiny",
        "hidden_size=6,num_hidden_layers=1",
        [1, 202, 202, 3],
    ),
    "resnet_bottleneck": ("resnet", "resnet_50", RESNET, [4, 66, 61, 3]),
    "resnet_basic": ("resnet", "resnet_18", RESNET, [4, 66, 61, 3]),
    "resnet_cifar": ("resnet", "resnet_cifar_15", RESNET, [3, 10, 9, 3]),
    "revnet": ("revnet", "revnet_104", REVNET, [3, 22, 19, 3]),
}
PROBLEMS = ["image_cifar10", "image_cifar10_plain8", "image_cifar10_plain8_rev"]


def record(folder, model, hparams_set, changes, shape):
    draw = np.random.RandomState(0)
    batch = {"inputs": draw.randn(*shape).astype("f"), "targets": draw.randint(10, size=shape[0])}

    def build(mode):
        hparams = trainer_lib.create_hparams(hparams_set, STEP + changes, "", "image_cifar10")
        network = registry.model(model)(hparams, mode, hparams.problem_hparams)
        features = {
            "inputs": tf.constant(batch["inputs"]),
            "targets": tf.constant(batch["targets"].reshape(-1, 1, 1, 1), tf.int32),
        }
        return (tf.train.get_or_create_global_step(), network, *network(features))

    with tf.Graph().as_default(), tf.Session() as session:
        step, _, logits, _ = build("eval")
        session.run(tf.global_variables_initializer())
        names = [one.op.name for one in tf.global_variables()]
        weights = [one for one in tf.global_variables() if one is not step]
        noisy = {
            one.initializer.inputs[1]: value + draw.uniform(-0.2, 0.2, value.shape)
            for one, value in zip(weights, session.run(weights))  # noqa: B905
        }
        session.run([one.initializer for one in weights], noisy)
        save(session, folder, names, 0)
        logits = session.run(logits).reshape(shape[0], -1).tolist()
    with tf.Graph().as_default(), tf.Session() as session:
        _, network, _, losses = build("train")
        loss = sum(losses.values())
        update = network.optimize(loss)
        session.run(tf.global_variables_initializer())
        saver(names).restore(session, str(folder / "model.ckpt-0"))
        loss = float(session.run(loss))
        saver(names).restore(session, str(folder / "model.ckpt-0"))
        session.run(update)
        save(session, folder, names, 1)
    expected = {"model": model, "hparams_set": hparams_set, "hparams": STEP + changes}
    expected.update(shape=shape, logits=logits, loss=loss)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def saver(names):
    return tf.train.Saver([one for one in tf.global_variables() if one.op.name in names])


def save(session, folder, names, step):
    prefix = str(folder / "model.ckpt")
    saver(names).save(session, prefix, step, write_meta_graph=False, write_state=False)


def preprocessed():
    pixels = np.random.RandomState(0).randint(256, size=(32, 32, 3)).astype("uint8")
    found = {}
    with tf.Graph().as_default(), tf.Session() as session:
        for name in PROBLEMS:
            example = {"inputs": tf.constant(pixels)}
            example = registry.problem(name).preprocess_example(example, "eval", None)
            found[name] = session.run(example["inputs"][:8, :8]).tolist()
    return found


if __name__ == "__main__":
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for case, arguments in CASES.items():
        (FIXTURES / case).mkdir(parents=True)
        record(FIXTURES / case, *arguments)
    (FIXTURES / "preprocessed.json").write_text(json.dumps(preprocessed()) + "\n")
