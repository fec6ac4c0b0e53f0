"""A script for Tensor2Tensor, which both programs run: see tools/make_compat_fixtures.py."""

import numpy as np
import tensorflow as tf
from tensor2tensor.layers import common_layers, modalities
from tensor2tensor.models import transformer
from tensor2tensor.utils import decoding, registry, trainer_lib

PROBLEM = "algorithmic_shift_decimal40"
TINY = (
    "hidden_size=8,filter_size=8,num_heads=2,num_hidden_layers=1,symbol_modality_num_shards=1,"
    "attention_dropout=0,relu_dropout=0,layer_prepostprocess_dropout=0,batch_size=256,"
    "learning_rate_schedule=constant,learning_rate_constant=0.02"
)
SOURCES = [[3, 5, 7, 4, 9, 2, 1], [8, 6, 1]]
TARGETS = [[13, 15, 17, 14, 19, 12, 1], [18, 16, 1]]


def squashed_bottom(x, model_hparams, vocab_size):
    return tf.tanh(modalities.symbol_bottom(x, model_hparams, vocab_size))


@modalities.is_pointwise
def biased_top(body_output, targets, model_hparams, vocab_size):
    logits = modalities.symbol_top(body_output, targets, model_hparams, vocab_size)
    return logits + tf.range(vocab_size, dtype=tf.float32) / 10


def odd_ids_count_more(labels):
    return common_layers.weights_nonzero(labels) * (0.5 + tf.cast(labels % 2, tf.float32))


def penalized_loss(top_out, targets, model_hparams, vocab_size, weights_fn):
    total, count = modalities.generic_loss(top_out, targets, model_hparams, vocab_size, weights_fn)
    return total + tf.reduce_sum(tf.square(top_out[..., 1]) * weights_fn(targets)) / 10, count


@registry.register_hparams
def tiny():
    return transformer.transformer_base().parse(TINY)


@registry.register_hparams
def with_functions():
    hparams = tiny()
    hparams.bottom["inputs"] = squashed_bottom
    hparams.top["targets"] = biased_top
    hparams.loss["targets"] = penalized_loss
    hparams.weights_fn["targets"] = odd_ids_count_more
    return hparams


@registry.register_hparams
def relative_v2():
    return tiny().parse(
        "self_attention_type=dot_product_relative_v2,max_relative_position=5,"
        "add_relative_to_values=True"
    )


CASES = {
    "functions": ("transformer", "with_functions"),
    "relative_v2": ("transformer", "relative_v2"),
    "ported": ("summarizer", "tiny"),
}


def create_hparams(case):
    return trainer_lib.create_hparams(CASES[case][1], data_dir="data", problem_name=PROBLEM)


def losses(case, folder):
    """The loss of each example alone, in training and in evaluation."""
    model = registry.model(CASES[case][0])(create_hparams(case), tf.estimator.ModeKeys.TRAIN)
    found = []
    with tf.contrib.eager.restore_variables_on_create(tf.train.latest_checkpoint(folder)):
        for mode in (tf.estimator.ModeKeys.TRAIN, tf.estimator.ModeKeys.EVAL):
            model.set_mode(mode)
            for number, source in enumerate(SOURCES):
                sides = {"inputs": source, "targets": TARGETS[number]}
                features = {name: tf.reshape(ids, [1, -1, 1, 1]) for name, ids in sides.items()}
                found.append(float(model(features)[1]["training"]))
    return found


def predictions(case, folder, overrides):
    """Decodes each example alone, with an input function that makes its own generator."""
    hparams, options = create_hparams(case), decoding.decode_hparams(overrides)
    config = trainer_lib.create_run_config(CASES[case][0], model_dir=folder)
    estimator = trainer_lib.create_estimator(
        CASES[case][0], hparams, config, decode_hparams=options
    )

    def input_fn():
        batches = ({"inputs": np.array([source], "int32")} for source in SOURCES)
        batch = decoding.make_input_fn_from_generator(batches)()
        return decoding._decode_input_tensor_to_features_dict(batch, hparams, options)

    results = estimator.predict(input_fn)
    return [decoding._save_until_eos(one["outputs"]).tolist() for one in results]
