"""Records Tensor2Tensor 1.15.7, for tests/oracle/test_image_models.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15. Weights and images follow from a seed,
so the one file holds only names, shapes and results.
"""

import numpy as np
import tensorflow.compat.v1 as tf
from make_oracle_fixtures import FIXTURES, MODES, rounded, write_json
from tensor2tensor.data_generators import problem_hparams

from tensor2tensor import models, problems  # noqa: F401  # isort: skip
from tensor2tensor.utils import registry

TINY = "hidden_size=8,filter_size=4,num_heads=2,num_decoder_layers=2,max_length=16,"
LABEL, SMALL, LARGE = [1, 1, 1], [2, 3, 3], [5, 4, 3]
# The model, its hparams set and overrides, and the shapes of its inputs and targets.
CASES = {
    "shake_concatenated": (
        "shake_shake",
        "shakeshake_small",
        "num_hidden_layers=8,hidden_size=32,shake_shake_num_branches=3,shake_shake_concat=1",
        [7, 10, 3],
        LABEL,
    ),
    # With one branch, training draws nothing.
    "shake_in_training": (
        "shake_shake",
        "shakeshake_small",
        "num_hidden_layers=14,hidden_size=16,shake_shake_num_branches=1",
        [12, 9, 1],
        LABEL,
    ),
    "padded_blocks": (
        "imagetransformer2d",
        "imagetransformer2d_tiny",
        TINY + "query_shape=[2,5],memory_flange=[3,7]",
        LABEL,
        LARGE,
    ),
    "no_upper_flange": (
        "imagetransformer2d",
        "imagetransformer2d_base_14l_8_16_big_uncond",
        TINY + "query_shape=[3,4],memory_flange=[0,2],pos=emb",
        LABEL,
        LARGE,
    ),
    "pre_norm_encoder": (
        "img2img_transformer",
        "img2img_transformer2d_tiny",
        TINY + "num_encoder_layers=2,query_shape=[2,4],memory_flange=[1,0],pos=emb",
        SMALL,
        LARGE,
    ),
    "post_norm_encoder": (
        "img2img_transformer",
        "img2img_transformer2d_q3",
        TINY + "num_encoder_layers=1,dec_attention_type=local_1d,block_length=7,"
        "attention_key_channels=4",
        SMALL,
        LARGE,
    ),
}
# The height and width of the stored image.
PROBLEMS = {
    "image_imagenet": (75, 101),
    "image_imagenet224_no_normalization": (333, 250),
    "image_imagenet32": (75, 101),
    "image_imagenet64_rev": (75, 101),
    "img2img_imagenet": (75, 101),
    "img2img_cifar10": (32, 32),
    "img2img_celeba": (218, 178),
    "image_celeba64": (218, 178),
}


def record(name, model_name, set_name, changes, *shapes):
    random, hparams = np.random.RandomState(0), registry.hparams(set_name).parse(changes)
    sizes = [3 if shape == LABEL else 256 for shape in shapes]
    described = problem_hparams.test_problem_hparams(*sizes, hparams)
    image = "image" if LABEL in shapes else "identity"
    kinds = ["class_label" if shape == LABEL else image for shape in shapes]
    described.modality = {"inputs": kinds[0], "targets": kinds[1]}
    features = {
        side: tf.constant(random.randint(sizes[number], size=[2, *shapes[number]]), tf.int32)
        for number, side in enumerate(["inputs", "targets"])
    }
    mode = MODES.TRAIN if name.endswith("training") else MODES.EVAL
    logits, losses = registry.model(model_name)(hparams, mode, described)(features)
    weights = sorted(tf.global_variables(), key=lambda one: one.op.name)
    weights = [one for one in weights if one.dtype.is_floating]
    with tf.Session() as session:
        values = {}
        for one in weights:
            shape, centre = (
                one.shape.as_list(),
                one.op.name.endswith(("scale", "gamma", "variance")),
            )
            scale = 0.05 if model_name == "shake_shake" else 0.5
            values[one.initializer.inputs[1]] = random.normal(centre, scale, shape)
        session.run([one.initializer for one in weights], values)
        logits, loss = session.run([logits, losses["training"]])
    return {
        "model": [model_name, set_name, changes],
        "shapes": shapes,
        "weights": {one.op.name.partition("/")[2]: one.shape.as_list() for one in weights},
        "first_logits": rounded(logits.reshape(2, -1, logits.shape[-1])[..., :2]),
        "loss": float(loss),
    }


def preprocessed(name, size):
    """The shape of each feature, and some of its values."""
    pixels = np.random.RandomState(0).randint(256, size=(*size, 3)).astype("uint8")
    example = registry.problem(name).preprocess_example({"inputs": tf.constant(pixels)}, "eval", 0)
    with tf.Session() as session:
        found = session.run(example)
    return size, {
        key: (one.shape, rounded(one.ravel()[:: one.size // 20])) for key, one in found.items()
    }


def main():
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.summary.image = lambda *_, **__: tf.summary.scalar("image", 0)  # It fails off a TPU.
    found = {"models": {}, "problems": {}}
    for name, case in CASES.items():
        with tf.Graph().as_default():
            found["models"][name] = record(name, *case)
    with tf.Graph().as_default():
        found["problems"] = {name: preprocessed(name, size) for name, size in PROBLEMS.items()}
    write_json(FIXTURES / "image_models.json", found)


if __name__ == "__main__":
    main()
