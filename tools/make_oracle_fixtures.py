"""Records what Tensor2Tensor 1.15.7 computes, for the tests in tests/oracle.

Run it with the original's Python, 3.7 with TensorFlow 1.15:

    python tools/make_oracle_fixtures.py [CASE ...]

Each model gets a folder with checkpoints and an `expected.json`. The case `nbest_scores` needs
../shared, and keeps nothing but the scores.
"""

import gzip
import json
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensor2tensor.data_generators import problem_hparams, text_encoder
from tensor2tensor.models import transformer
from tensor2tensor.utils import learning_rate, optimize

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "oracle" / "fixtures"
MODES = tf.estimator.ModeKeys

# Changes to transformer_base. Without dropout, a training step is a function of its batch.
TINY = (
    "hidden_size=8,filter_size=12,num_heads=2,num_hidden_layers=1,max_length=12,"
    "symbol_modality_num_shards=1,attention_dropout=0,relu_dropout=0,"
    "layer_prepostprocess_dropout=0"
)
PAIR = {"inputs": 20, "targets": 20}
TEXT = {"targets": 20}
TARGET_SPACE = 5
UNTIED = "shared_embedding_and_softmax_weights=False"
MASKED_V2 = "self_attention_type=dot_product_relative_v2,"
UNMASKED_V2 = "self_attention_type=dot_product_unmasked_relative_v2,"
SHARED_HEADS = "heads_share_relative_embedding=True,"
BOTH = ("greedy", "beam")

# The vocabulary sizes, the hparams, and the searches to record. The original's slow beam search
# does not take a language model's prompt.
MODELS = {
    "relative_v2": (TEXT, MASKED_V2 + "max_relative_position=4," + UNTIED, ("greedy",)),
    "relative_v2_shared_heads": (
        TEXT,
        MASKED_V2 + SHARED_HEADS + "add_relative_to_values=True,max_relative_position=9,pos=none",
        ("greedy",),
    ),
    "relative_v2_values": (
        TEXT,
        MASKED_V2 + "add_relative_to_values=True,max_relative_position=3",
        (),
    ),
    "unmasked_relative_v2": (PAIR, UNMASKED_V2 + "max_relative_position=3," + UNTIED, ("beam",)),
    "unmasked_relative_v2_values": (
        PAIR,
        UNMASKED_V2 + SHARED_HEADS + "add_relative_to_values=True,max_relative_position=9",
        (),
    ),
    "relative_post_norm": (
        PAIR,
        "self_attention_type=dot_product_relative,max_relative_position=2,pos=none,"
        "layer_preprocess_sequence=none,layer_postprocess_sequence=dan," + UNTIED,
        ("beam",),
    ),
    # The original's encoder takes a proximity bias only if it is unidirectional or packed.
    "proximity_bias": (PAIR, "proximity_bias=True,unidirectional_encoder=True," + UNTIED, BOTH),
    "key_and_value_widths": (PAIR, "attention_key_channels=4,attention_value_channels=12", BOTH),
    "prepend_masked": (PAIR, "prepend_mode=prepend_inputs_masked_attention", ()),
    "prepend_full": (PAIR, "prepend_mode=prepend_inputs_full_attention,num_decoder_layers=2", ()),
    "conv_relu_conv": (PAIR, "ffn_layer=conv_relu_conv," + UNTIED, ()),
    "packed": (PAIR, "pos=emb,proximity_bias=True", ()),
    "packed_convolving_language_model": (TEXT, "ffn_layer=conv_relu_conv,conv_first_kernel=5", ()),
    "shared_embedding": (PAIR, "shared_embedding=True,use_pad_remover=False," + UNTIED, BOTH),
    "two_vocabularies": ({"inputs": 23, "targets": 17}, "use_target_space_embedding=False", BOTH),
    "two_shared_vocabularies": ({"inputs": 17, "targets": 23}, "shared_embedding=True", ()),
    "vocab_divisor": ({"inputs": 19, "targets": 21}, "vocab_divisor=8", ("greedy",)),
    "twelve_shards": (TEXT, "symbol_modality_num_shards=12," + UNTIED, BOTH),
    "class_label": ({"inputs": 20, "targets": 3}, "", ()),
}

STEADY = "learning_rate_schedule=constant*linear_warmup,learning_rate_warmup_steps=2,"
ADAM = STEADY + "learning_rate_constant=0.02,optimizer_adam_epsilon=1e-6,"
ADAFACTOR = STEADY + "learning_rate_constant=0.05,optimizer=Adafactor,"
TRAININGS = {
    "adam": (PAIR, ADAM + "weight_decay=0.01,clip_grad_norm=0.5,symbol_modality_num_shards=3"),
    "multistep_adam": (
        TEXT,
        ADAM + "optimizer=multistep_adam,optimizer_multistep_accumulate_steps=2",
    ),
    "adafactor": (TEXT, ADAFACTOR + UNTIED),
    "adafactor_momentum": (
        TEXT,
        ADAFACTOR + "optimizer_adafactor_beta1=0.9,optimizer_adafactor_decay_type=adam,"
        "optimizer_adafactor_beta2=0.9,weight_decay=0.01,clip_grad_norm=0.5",
    ),
    "adafactor_unfactored": (
        TEXT,
        ADAFACTOR + "optimizer_adafactor_beta1=0.5,optimizer_adafactor_factored=False,"
        "optimizer_adafactor_multiply_by_parameter_scale=False,"
        "optimizer_adafactor_clipping_threshold=0.5",
    ),
}
MIDDLE, END = 4, 8

SPANS = (
    "learning_rate_warmup_steps=100,learning_rate_decay_steps=300,learning_rate_decay_rate=0.5,"
    "learning_rate_cosine_cycle_steps=400,"
)
FACTORS = """constant linear_warmup linear_decay cosdecay single_cycle_cos_decay
    multi_cycle_cos_decay rsqrt_decay rsqrt_normalized_decay exp_decay rsqrt_hidden_size"""
LEGACY = "learning_rate_schedule=legacy,learning_rate_decay_scheme="
SCHEDULES = [
    *("learning_rate_schedule=" + name for name in FACTORS.split()),
    # The original raises a TypeError for its sixth scheme, cyclelinear10x.
    *(LEGACY + name for name in "none noam exp cosine sqrt".split()),
    "learning_rate_schedule=exp_decay,learning_rate_decay_staircase=True",
    LEGACY + "exp,learning_rate_decay_staircase=True",
    LEGACY + "noam,optimizer=Adafactor",
    LEGACY + "noam,optimizer=multistep_adam,optimizer_multistep_accumulate_steps=4",
    "optimizer=multistep_adam,optimizer_multistep_accumulate_steps=4",
]


def task_of(name, sizes):
    kinds = dict.fromkeys(sizes, "symbol")
    if name == "class_label":
        kinds["targets"] = "class_label"
    return {"modalities": kinds, "vocab_sizes": sizes, "target_space_id": TARGET_SPACE}


def tiny(changes):
    pairs = dict(pair.split("=") for pair in f"{TINY},{changes}".split(",") if pair)
    return ",".join(map("=".join, pairs.items()))


def build(task, overrides, mode, base=transformer.transformer_base):
    hparams = base().parse(overrides)
    described = problem_hparams.test_problem_hparams(2, 2, hparams)
    described.modality = dict(task["modalities"])
    described.vocab_size = dict(task["vocab_sizes"])
    described.target_space_id = task["target_space_id"]
    described.stop_at_eos = True
    return transformer.Transformer(hparams, mode, described)


def padded(rows):
    width = max(map(len, rows))
    return [row + [0] * (width - len(row)) for row in rows]


def make_batch(name, sizes, random):
    """All batches have equally many targets, so that a mean of their means is their mean."""
    lengths = {"inputs": [5, 2, 4], "targets": [4, 7, 2]}
    sides = {
        side: [[*random.randint(2, size, length - 1).tolist(), 1] for length in lengths[side]]
        for side, size in sorted(sizes.items())
    }
    if name == "class_label":
        sides["targets"] = [[2], [0], [1]]
    if name.startswith("prepend"):
        sides["targets"] = [
            [*source, 0, *sides["targets"][row]] for row, source in enumerate(sides["inputs"])
        ]
    if name.startswith("packed"):
        for side, (first, second, third) in list(sides.items()):
            sides[side] = [first + third, second]
            sides[side + "_segmentation"] = [[1] * len(first) + [2] * len(third), [1] * len(second)]
            sides[side + "_position"] = [
                [*range(len(first)), *range(len(third))],
                [*range(len(second))],
            ]
    return {key: padded(rows) for key, rows in sides.items()}


def as_features(batch):
    ids = ("inputs", "targets")
    tensors = {key: tf.convert_to_tensor(value, tf.int32) for key, value in batch.items()}
    return {key: x[:, :, None, None] if key in ids else x for key, x in tensors.items()}


def add_noise(session, random):
    """Puts noise on every weight, so that biases and scales matter too."""
    session.run(tf.global_variables_initializer())
    for weight in sorted(tf.trainable_variables(), key=lambda one: one.name):
        centre = float("layer_norm_scale" in weight.name)
        weight.load(random.normal(centre, 0.35, weight.shape.as_list()), session)


def save(session, folder, step, variables):
    path = str(folder / "model.ckpt")
    tf.train.Saver(variables).save(session, path, step, write_meta_graph=False, write_state=False)


def restored_session(path):
    session = tf.Session()
    tf.train.Saver().restore(session, str(path))
    return session


def rounded(values):
    return np.round(np.asarray(values, "float64"), 5).tolist()


def record_model(name, folder, random):
    sizes, changes, searches = MODELS[name]
    task, overrides = task_of(name, sizes), tiny(changes)
    batch, path = make_batch(name, sizes, random), folder / "model.ckpt-0"
    with tf.Graph().as_default(), tf.Session() as session:
        logits, losses = build(task, overrides, MODES.TRAIN)(as_features(batch))
        add_noise(session, random)
        save(session, folder, 0, tf.trainable_variables())
        logits, loss = session.run([logits[:, :, 0, 0], losses["training"]])
    real = np.cumsum(np.fliplr(batch["targets"]), axis=1)[:, ::-1] > 0
    real |= name == "class_label"
    found = {
        "logits": [rounded(row[real[n]]) for n, row in enumerate(logits)],
        "training_loss": float(loss),
    }
    if name.startswith("prepend"):
        with tf.Graph().as_default():
            _, losses = build(task, overrides, MODES.EVAL)(as_features(batch))
            found["eval_loss"] = float(restored_session(path).run(losses["training"]))
    for search in searches:
        with tf.Graph().as_default():
            found[search] = record_search(
                task, overrides, batch, path, 4 if search == "beam" else 1
            )
    return {"task": task, "hparams": overrides, "batch": batch, **found}


def record_search(task, overrides, batch, path, beam_size):
    """Decodes a row at a time: the original's length limit depends on the batch."""
    if "inputs" in batch:
        sources = [row[: row.index(1) + 1] for row in batch["inputs"]]
    else:
        sources = [row[:length] for length, row in enumerate(batch["targets"][:2], 1)]
    ids = tf.placeholder(tf.int32, [None, None])
    model = build(task, overrides, MODES.PREDICT)
    result = model.infer(as_features({"inputs": ids}), 6, beam_size, beam_size, alpha=0.6)
    wanted = {key: result[key] for key in ("outputs", "scores") if result.get(key) is not None}
    session, rows = restored_session(path), []
    for source in sources:
        found = session.run(wanted, {ids: [source]})
        rows.append({"source": source, "ids": found["outputs"].reshape(beam_size, -1).tolist()})
        if "scores" in found:
            rows[-1]["scores"] = rounded(found["scores"].ravel())
    return {"beam_size": beam_size, "extra_length": 6, "rows": rows}


def record_training(name, folder, random):
    sizes, changes = TRAININGS[name]
    task, overrides = task_of(name, sizes), tiny(changes)
    batches = [make_batch(name, sizes, random) for _ in range(END)]
    with tf.Graph().as_default(), tf.Session() as session:
        slots = {key: tf.placeholder(tf.int32, np.shape(rows)) for key, rows in batches[0].items()}
        model = build(task, overrides, MODES.TRAIN)
        loss = model(as_features(slots))[1]["training"]
        rate = learning_rate.learning_rate_schedule(model.hparams)
        # A fed rate cannot race with the step's increment.
        fed_rate = tf.placeholder(tf.float32, [])
        train = optimize.optimize(loss, fed_rate, model.hparams)
        add_noise(session, random)
        save(session, folder, 0, tf.trainable_variables())
        losses = []
        for step, batch in enumerate(batches, 1):
            feed = {slots[key]: rows for key, rows in batch.items()}
            losses.append(float(session.run(loss, feed)))
            session.run(train, {fed_rate: session.run(rate), **feed})
            if step == MIDDLE:
                save(session, folder, step, tf.global_variables())
        save(session, folder, END, tf.trainable_variables())
    return {"task": task, "hparams": overrides, "batches": batches, "losses": losses}


def record_rates():
    steps = [0, 1, 50, 99, 100, 101, 250, 400, 777, 900, 1000, 1300]
    rates = {}
    with tf.Graph().as_default(), tf.Session() as session:
        counter = tf.train.get_or_create_global_step()
        for changes in SCHEDULES:
            hparams = transformer.transformer_base().parse(SPANS + changes)
            hparams.add_hparam("train_steps", 1000)
            rate = learning_rate.learning_rate_schedule(hparams)
            rates[changes] = []
            for step in steps:
                counter.load(step, session)
                rates[changes].append(float(session.run(rate)))
    return {"hparams": SPANS, "train_steps": 1000, "steps": steps, "rates": rates}


def record_nbest_scores():
    """The original writes its scores with two decimals, too few to compare within 1e-3."""
    shared = ROOT.parent / "shared"
    vocabulary = shared / "reference/data/captions/vocab.captions_ende.8192.subwords"
    encoder = text_encoder.SubwordTextEncoder(str(vocabulary))
    with gzip.open(str(shared / "data/multi30k/test_2016_flickr.en.gz"), "rt", -1, "utf-8") as file:
        rows = [[*encoder.encode(line.strip()), 1] for line in list(file)[:100]]
    task = task_of("", dict.fromkeys(PAIR, encoder.vocab_size))
    task["target_space_id"] = 0
    with tf.Graph().as_default():
        model = build(task, "", MODES.PREDICT, transformer.transformer_tiny)
        result = model.infer(as_features({"inputs": padded(rows)}), 100, 4, 4, alpha=0.6)
        session = restored_session(shared / "reference/trained/model.ckpt-3000")
        return {"scores": rounded(session.run(result["scores"]))}


def write_json(path, values):
    lines = [f"{json.dumps(key)}:{json.dumps(values[key], separators=',:')}" for key in values]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(names):
    tf.logging.set_verbosity(tf.logging.ERROR)
    plain = {"learning_rates": record_rates, "nbest_scores": record_nbest_scores}
    for name in names or [*MODELS, *TRAININGS, *plain]:
        print(name, flush=True)
        if name in plain:
            write_json(FIXTURES / (name + ".json"), plain[name]())
            continue
        folder = FIXTURES / ("models" if name in MODELS else "trainings") / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        record = record_model if name in MODELS else record_training
        random = np.random.RandomState(zlib.crc32(name.encode()))
        write_json(folder / "expected.json", record(name, folder, random))


if __name__ == "__main__":
    main(sys.argv[1:])
