"""Records Tensor2Tensor's LSTMs and its universal and evolved Transformers, for tests/oracle.

Run it with the original's Python, 3.7 with TensorFlow 1.15:

    python tools/make_sequence_fixtures.py [CASE ...]

Each case gets a checkpoint, and the log-probability of each target: in a padded batch, and with
each example alone.
"""

import re
import shutil
import sys
import zlib

import make_oracle_fixtures as oracle
import numpy as np
import tensorflow.compat.v1 as tf
from tensor2tensor.data_generators import problem_hparams
from tensor2tensor.utils import hparam, registry

from tensor2tensor import models  # noqa: F401

PAIR, TEXT, LABEL = {"inputs": 9, "targets": 9}, {"targets": 9}, {"inputs": 9, "targets": 3}
LSTM = "hidden_size=3,"
ATTENTION = LSTM + "attention_layer_size=2,"
SMALL = "hidden_size=4,filter_size=5,num_heads=2,symbol_modality_num_shards=1,"
UNIVERSAL = SMALL + "num_rec_steps=3,act_max_steps=3,"
EVOLVED = SMALL + "num_encoder_layers=1,num_decoder_layers=1,"
POST_NORM = "layer_preprocess_sequence=none,layer_postprocess_sequence=dan,"
UT, ET = "universal_transformer", "evolved_transformer"

# The model, the vocabulary sizes, the hparams set, and changes to it.
CASES = {
    "lstm_language_model": ("lstm_seq2seq", TEXT, "lstm_seq2seq", LSTM),
    "lstm_bidirectional": ("lstm_seq2seq_bidirectional_encoder", PAIR, "lstm_seq2seq", LSTM),
    "lstm_heads": (
        "lstm_seq2seq_attention",
        PAIR,
        "lstm_bahdanau_attention_multi",
        ATTENTION + "num_heads=2",
    ),
    "lstm_areas": (
        "lstm_seq2seq_attention_bidirectional_encoder",
        PAIR,
        "lstm_area_attention_base",
        ATTENTION + "num_heads=1,num_hidden_layers=1,max_area_width=3",
    ),
    "lstm_labels": ("lstm_encoder", LABEL, "lstm_seq2seq", LSTM),
    "universal_mixed": (
        UT,
        TEXT,
        "adaptive_universal_transformer_multilayer_tpu",
        UNIVERSAL + "act_type=accumulated,hard_attention_k=3",
    ),
    "universal_global": (
        UT,
        PAIR,
        "adaptive_universal_transformer_global_base",
        UNIVERSAL + "add_or_concat_timing_signal=concat,add_sru=True,position_start_index=step",
    ),
    "universal_depthwise": (
        UT,
        TEXT,
        "universal_transformer_dwa_base",
        UNIVERSAL + "step_timing_signal_type=sinusoid",
    ),
    "universal_gru": (UT, TEXT, "universal_transformer_gru_base", UNIVERSAL),
    "universal_lstm": (UT + "_encoder", LABEL, "universal_transformer_lstm_base", UNIVERSAL),
    "universal_highway": (
        UT + "_encoder",
        LABEL,
        "universal_transformer_highway_base",
        UNIVERSAL + "transformer_ffn_type=sepconv,gates_inputs=sti",
    ),
    "evolved": (ET, PAIR, "evolved_transformer_base", EVOLVED),
    "evolved_language_model": (ET, TEXT, "evolved_transformer_base", EVOLVED + POST_NORM),
}


def build(name, task, hparams_set, changes):
    hparams = registry.hparams(hparams_set)
    for key in re.findall(r"(\w+)=", changes):
        if hparams.get(key) is None:  # The original parses only keys that have a type.
            hparams.del_hparam(key)
            hparams.add_hparam(key, "")
    described = problem_hparams.test_problem_hparams(2, 2, hparams.parse(changes))
    described.modality, described.vocab_size = dict(task["modalities"]), dict(task["vocab_sizes"])
    return registry.model(name)(hparams, oracle.MODES.EVAL, described)


def record(case, folder, random):
    name, sizes, hparams_set, changes = case
    kind, changes = "class_label" if sizes is LABEL else "", changes.rstrip(",")
    task, batch = oracle.task_of(kind, sizes), oracle.make_batch(kind, sizes, random)
    examples = [
        {side: [np.trim_zeros(rows[n], "b") or [0]] for side, rows in batch.items()}
        for n in range(len(batch["targets"]))
    ]
    with tf.Graph().as_default(), tf.Session() as session:
        slots = {side: tf.placeholder(tf.int32, [None, None]) for side in batch}
        features = {"target_space_id": tf.constant(oracle.TARGET_SPACE)}
        features.update(oracle.as_features(slots))
        logits, losses = build(name, task, hparams_set, changes).model_fn(features)
        nats = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=slots["targets"], logits=logits[:, :, 0, 0]
        )
        oracle.add_noise(session, random)
        oracle.save(session, folder, 0, tf.trainable_variables())

        def run(wanted, given):
            return session.run(wanted, {slots[side]: rows for side, rows in given.items()})

        alone = [oracle.rounded(run(-nats, one)[0]) for one in examples]
        rows = run(-nats, batch)
        together = [oracle.rounded(rows[n, : len(one)]) for n, one in enumerate(alone)]
        found = {"alone": alone, "together": together}
        if "act_loss" in losses:
            found["act_loss"] = [float(run(losses["act_loss"], one)) for one in examples]
    names = {"model": name, "hparams_set": hparams_set, "hparams": changes}
    return {**names, "task": task, "batch": batch, **found}


def main(names, root=oracle.FIXTURES / "sequences"):
    tf.logging.set_verbosity(tf.logging.ERROR)
    # Area attention fails on the type of a default that it never uses.
    hparam.HParams.get = lambda self, key, default=None: getattr(self, key, default)
    for name in names or CASES:
        print(name, flush=True)
        shutil.rmtree(root / name, ignore_errors=True)
        (root / name).mkdir(parents=True)
        random = np.random.RandomState(zlib.crc32(name.encode()))
        oracle.write_json(root / name / "expected.json", record(CASES[name], root / name, random))


if __name__ == "__main__":
    main(sys.argv[1:])
