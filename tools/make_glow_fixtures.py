"""Records Glows of Tensor2Tensor 1.15.7, for tests/oracle/test_glow.py.

Run it with the original's Python, 3.7 with TensorFlow 1.15, and the cases or none for all.
"""

import shutil
import sys
import types

import numpy as np
import tensorflow.compat.v1 as tf
from make_oracle_fixtures import FIXTURES, MODES, restored_session, save, write_json
from tensor2tensor.models.research import glow
from tensor2tensor.models.video import next_frame_glow
from tensor2tensor.utils import registry
from tensorflow.python.autograph.impl import api as autograph

TINY = "n_levels=2,depth=1,coupling_width=3,temperature=0,batch_size=1,init_batch_size=1"
TINY_DYNAMICS = "latent_encoder_width=2,latent_encoder_depth=1,latent_pre_output_channels=4"
PLAIN = "next_frame_glow_hparams"

# The hparams set, its overrides, and the size of the grayscale images.
CASES = {
    "images": ("glow_hparams", "depth=2", 8),
    "frames": ("frame_glow_hparams", "top_prior=normal,coupling=additive", 4),
    "pointwise": (PLAIN, "latent_dist_encoder=pointwise,level_scale=prev_step", 4),
    "resnet": (PLAIN, "video_num_input_frames=2,cond_first_frame=True", 4),
    "plain_layers": (
        PLAIN,
        "latent_architecture=glow_nn,latent_encoder_depth=2,model_input=True,latent_skip=False",
        4,
    ),
    "lstm": (PLAIN, "latent_dist_encoder=conv_lstm,video_num_input_frames=3", 4),
    "conv3d": ("next_frame_glow_bair_qual", "video_num_input_frames=2,num_cond_latents=2", 12),
}


def add_noise(session, random):
    """Adds noise to trainable weights, since initial zeros and ones would hide mistakes."""
    session.run(tf.global_variables_initializer())
    variables, fed = sorted(tf.trainable_variables(), key=lambda one: one.name), {}
    values = session.run({variable.name: variable for variable in variables})
    for variable in variables:
        value = values[variable.name]
        start = 0 if "actnorm" in variable.name else value
        deviation = 0.3 if "conv_block" in variable.name or "conv_lstm" in variable.name else 0.05
        fed[variable.initializer.inputs[1]] = start + random.normal(0, deviation, value.shape)
    session.run([variable.initializer for variable in variables], fed)


def record(name, folder, random):
    set_name, changes, side = CASES[name]
    is_video = name != "images"
    hparams = registry.hparams(set_name).parse(TINY)
    if is_video:
        hparams.parse(TINY_DYNAMICS + ",video_num_target_frames=2")
    hparams.parse(changes)
    (folder / "hparams.json").write_text(hparams.to_json(sort_keys=True))

    counts = {"inputs": [hparams.video_num_input_frames], "targets": [2]}
    batch = {
        key: random.randint(0, 256, (1, *(count if is_video else []), side, side, 1))
        for key, count in counts.items()
    }
    # Without a problem's hparams, a model skips the modalities, which for frames divide by 255.
    divisor = 255 if is_video else 1

    def build(mode):
        tf.reset_default_graph()
        tf.set_random_seed(0)
        tf.train.create_global_step()
        model = (next_frame_glow.NextFrameGlow if is_video else glow.Glow)(hparams, mode)
        model.hparams.problem = types.SimpleNamespace(frame_shape=[side, side, 1])
        return model, {key: tf.constant(one / divisor, "float32") for key, one in batch.items()}

    model, features = build(MODES.EVAL)
    bits = model(features)[1]["training"]
    with tf.Session() as session:
        add_noise(session, random)
        save(session, folder, 0, tf.global_variables())
        bits = session.run(bits)

    model, features = build(MODES.PREDICT)
    drawn = model.infer(dict(features, infer_targets=features["targets"]))
    with restored_session(folder / "model.ckpt-0") as session:
        drawn = session.run(drawn["outputs"] if is_video else drawn)
    return {
        "hparams_set": set_name,
        "batch": {key: one.tolist() for key, one in batch.items()},
        "bits_per_dim": float(np.mean(bits)),
        "drawn": drawn.tolist(),
    }


def main(names):
    tf.logging.set_verbosity(tf.logging.ERROR)
    autograph.tf_convert = lambda function, _: function  # It would take a minute per case.
    # A CPU lacks the dilated 3-D convolution. This one gets it by rearranging the input.
    tf.nn.conv3d = lambda x, kernel, _, padding, dilations: tf.nn.convolution(
        x, kernel, padding, dilation_rate=dilations[1:-1]
    )
    # The noise of dequantization is put in the middle of each bin.
    tf.random_uniform = lambda shape, minval, maxval: tf.fill(shape, maxval / 2)
    for name in names or CASES:
        folder = FIXTURES / "glows" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        np.random.seed(0)
        write_json(folder / "expected.json", record(name, folder, np.random.RandomState(0)))


if __name__ == "__main__":
    main(sys.argv[1:])
