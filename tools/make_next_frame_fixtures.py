"""Records what Tensor2Tensor 1.15.7's basic video models compute, for tests/oracle.

Run it with the original's Python, 3.7 with TensorFlow 1.15. The weights would fill megabytes, so
only their names and shapes are stored, and both sides draw the same random values.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.keras.engine import base_layer_utils

from tensor2tensor import models  # noqa: F401  # isort: skip
from tensor2tensor.data_generators import video_generated
from tensor2tensor.layers import common_video, modalities
from tensor2tensor.utils import hparams_lib, registry

ORACLE = Path(__file__).resolve().parents[1] / "tests" / "oracle"
sys.path.append(str(ORACLE))
import next_frame_draws as draws  # noqa: E402

SMALL = (
    "hidden_size=8,num_compress_steps=2,filter_double_steps=1,video_num_input_frames=2,"
    "video_num_target_frames=2,dropout=0,residual_dropout=0,"
)
BITS = "bottleneck_bits=16,latent_predictor_state_size=5,latent_predictor_temperature=0.0,"
KL = "num_iterations_1st_stage=1,num_iterations_2nd_stage=1,latent_loss_multiplier=0.5,"
# The model and hparams set, the overrides, and whether the problem has actions and rewards.
CASES = {
    "deterministic": ("deterministic", "video_modality_loss_cutoff=5.6,label_smoothing=0.1", True),
    "concat": ("deterministic", "action_injection=concat", True),
    "warm": (
        "deterministic",
        "action_injection=multiplicative,pixel_sampling_temperature=0.5,filter_double_steps=3",
        True,
    ),
    "stochastic": (
        "stochastic",
        KL + "latent_loss_multiplier_schedule=linear,activation_fn=belu",
        False,
    ),
    "small_tower": (
        "stochastic",
        KL + "small_mode=True,latent_num_frames=2,latent_channels=2,information_capacity=900.0",
        False,
    ),
    "discrete": (
        "stochastic_discrete",
        BITS + "recurrent_state_size=3,latent_rnn_max_sampling=1.0",
        True,
    ),
    "recurrent": (
        "recurrent",
        BITS + "num_lstm_filters=16,complex_addn=False,discretize_warmup_steps=10",
        False,
    ),
}


class Clips(video_generated.VideoStochasticShapes10k):
    frame_height, frame_width, num_channels = draws.FRAME_SHAPE
    num_actions = draws.SIZES["action"]
    is_game = False

    def hparams(self, defaults, model_hparams):
        super().hparams(defaults, model_hparams)
        for name, size in draws.SIZES.items() if self.is_game else ():
            for feature in ("input_" + name, "target_" + name):
                defaults.modality[feature] = modalities.ModalityType.SYMBOL_WEIGHTS_ALL
                defaults.vocab_size[feature] = size


def make_deterministic():
    tf.random_uniform = lambda shape, **_: tf.fill(shape, draws.UNIFORM)
    tf.random_normal = lambda shape, *_, **__: tf.fill(shape, draws.NORMAL)
    tf.truncated_normal = lambda shape, **_: tf.zeros(shape)
    tf.nn.dropout = lambda x, _: x


def run(model, changes, is_game, mode):
    name, problem = "next_frame_basic_" + model, Clips()
    problem.is_game = is_game
    hparams = hparams_lib.create_hparams(name, SMALL).parse(changes)
    hparams.force_full_predict = True  # Else it cannot predict rewards.
    hparams_lib.add_problem_hparams(hparams, problem)
    with tf.Graph().as_default(), tf.Session() as session:
        step = tf.train.get_or_create_global_step()
        network = registry.model(name)(hparams, mode, hparams.problem_hparams)
        features = {key: tf.constant(value) for key, value in draws.batch(is_game).items()}
        if mode == "infer":
            results = network.infer(features)
            results = results if is_game else {"targets": results}
            wanted = {"frames": results["targets"][:, :, ::4, ::4]}
            wanted.update({"rewards": results["target_reward"]} if is_game else {})
        else:
            wanted = {"loss": sum(network(features)[1].values())}
        weights = {one.op.name: one for one in tf.trainable_variables()}
        if mode == "train":
            gradients = zip(weights, tf.gradients(wanted["loss"], list(weights.values())))  # noqa: B905
            wanted["gradient_norms"] = {
                key: tf.norm(tf.convert_to_tensor(one)) for key, one in gradients if one is not None
            }
        initializers = [one.initializer for one in tf.global_variables()]
        values = {step.initializer.inputs[1]: draws.STEP}
        for key, one in weights.items():
            values[one.initializer.inputs[1]] = draws.weight(key, one.shape.as_list())
        session.run(initializers, values)
        found = tf.nest.map_structure(lambda one: np.asarray(one).tolist(), session.run(wanted))
        if mode == "train":
            found["shapes"] = {one.op.name: one.shape.as_list() for one in tf.global_variables()}
        return found


def record(model, changes, is_game):
    modes = {mode: run(model, changes, is_game, mode) for mode in ("train", "eval", "infer")}
    return dict(modes, model="next_frame_basic_" + model, hparams=[SMALL, changes], is_game=is_game)


if __name__ == "__main__":
    common_video.gif_summary = lambda *_, **__: None  # It would ask for ffmpeg.
    base_layer_utils.is_subclassed = lambda _: False  # Spares minutes of AutoGraph.
    make_deterministic()
    recorded = {case: record(*arguments) for case, arguments in CASES.items()}
    text = json.dumps(recorded, separators=(",", ":"))
    (ORACLE / "fixtures" / "next_frame.json").write_text(text + "\n")
