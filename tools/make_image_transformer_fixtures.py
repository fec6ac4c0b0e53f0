"""Records Image Transformers of Tensor2Tensor 1.15.7, for tests/oracle/test_image_transformer.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15, and the cases or none for all.
"""

import shutil
import sys

import numpy as np
import tensorflow.compat.v1 as tf
from make_oracle_fixtures import FIXTURES, MODES, add_noise, rounded, save, write_json
from tensor2tensor.data_generators import problem_hparams
from tensor2tensor.models import image_transformer
from tensor2tensor.utils import optimize, registry

TINY = "hidden_size=10,filter_size=4,num_heads=2,num_decoder_layers=1,block_length=5,max_length=9"
SHAPE, CLASSES = (3, 2, 3), 3

# The hparams set and its overrides. t2t must refuse the checkpoints of the last two.
CASES = {
    "convolved": ("imagetransformer_sep_channels_8l_multipos3", "kv_filter_width=5,pos=emb"),
    "dilated": (
        "imagetransformer_base_8l_8h_big_cond_dr03_dan_dilated",
        "block_length=4,block_width=5,gap_sizes=[1],num_memory_blocks=2",
    ),
    "local_and_global_att": ("imagetransformer_sep_channels_8l_8h_local_and_global_att", ""),
    "mixture": (
        "imagetransformerpp_sep_channels_8l_8h",
        "dec_attention_type=rel_local_1d,shared_rel=True,block_length=2,num_mixtures=2,pos=emb,"
        "unconditional=True,optimizer=Adafactor,summarize_grads=False",
    ),
    "global": ("imagetransformer_base", "dec_attention_type=global"),
    "experts": ("imagetransformer_b10l_dr03_moe_tpu", "moe_overhead_eval=1"),
}


def record(name, folder, random):
    set_name, changes = CASES[name]
    hparams = registry.hparams(set_name).parse(TINY).parse(changes)
    (folder / "hparams.json").write_text(hparams.to_json(sort_keys=True))
    described = problem_hparams.test_problem_hparams(CLASSES, 256, hparams)
    described.modality = {"inputs": "class_label", "targets": "image"}
    batch = {"inputs": np.array([[2], [0]]), "targets": random.randint(0, 256, (2, *SHAPE))}
    batch["targets"][:, 0, 0, :2] = 0, 255
    images = tf.placeholder_with_default(batch["targets"].astype("int32"), (2, *SHAPE))
    model = image_transformer.Imagetransformer(hparams, MODES.EVAL, described)
    features = {"inputs": tf.constant(batch["inputs"], tf.int32)[..., None, None]}
    logits, losses = model(dict(features, targets=images))
    saved = tf.trainable_variables()
    if name == "mixture":
        optimize.optimize(losses["training"], 0.1, hparams)
        saved = tf.global_variables()
    with tf.Session() as session:
        add_noise(session, random)
        save(session, folder, 0, saved)
        flat = tf.reshape(logits, [2, -1, logits.shape[-1]])
        # How much the logits of the first two rows change with the last row.
        before, changed, leak = session.run(flat), batch["targets"].copy(), 0.0
        for _ in range(20):
            changed[:, 2] = random.randint(0, 256, changed[:, 2].shape)
            change = np.abs(session.run(flat, {images: changed}) - before)
            leak = max(leak, change[:, : change.shape[1] * 2 // 3].max())
        loss = session.run(losses["training"])
    return {
        "hparams_set": set_name,
        "batch": {key: value.tolist() for key, value in batch.items()},
        "first_logits": rounded(before[..., :4]),
        "loss": float(loss),
        "leak": float(leak),
    }


def main(names):
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.summary.image = lambda *_, **__: tf.summary.scalar("image", 0)  # It fails off a TPU.
    for name in names or CASES:
        folder = FIXTURES / "image_transformers" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with tf.Graph().as_default():
            write_json(folder / "expected.json", record(name, folder, np.random.RandomState(0)))


if __name__ == "__main__":
    main(sys.argv[1:])
