"""The signature of a model of video."""

import tensorflow as tf

from t2t.checkpoints.experiment import Experiment
from t2t.exporting import graph_requests
from t2t.exporting.graph_text import rows
from t2t.exporting.saved_model import DEFAULT_SIGNATURE, Signature, Signatures
from t2t.hparams import HParams
from t2t.models.video.video_model import VideoModel
from t2t.tasks.video.predictor import check_model, context_specs, frame_count
from t2t.tensors import Features, Tensor

_FEATURES = {"actions": "input_action", "rewards": "input_reward"}


def signatures(run: Experiment, model: VideoModel, options: HParams) -> Signatures:
    """`input` is float32, as in Tensor2Tensor's exports."""
    check_model(model)
    count, specs = frame_count(model, options), context_specs(model)
    lengths = {"actions": model.context_length + count - 1, "rewards": model.context_length}
    further = {
        key: tf.TensorSpec([None, lengths[key], *specs[name].shape[2:]], specs[name].dtype)
        for key, name in _FEATURES.items()
        if name in specs
    }

    def predict(frames: Tensor, **others: Tensor) -> Features:
        _refuse_outside(frames, 256, "A frame's values")
        context = {"inputs": tf.cast(tf.round(frames), tf.int32)}
        for key, values in others.items():
            context[_FEATURES[key]] = values
            if classes := run.task.vocab_sizes.get(_FEATURES[key]):
                _refuse_outside(values, classes, f"The {key}")
        seeds = graph_requests.seeds(options.seed, tf.shape(frames)[0])
        made = model.roll_out(context, count, seeds)
        outputs = tf.ensure_shape(made.pop("frames"), [None, count, *model.frame_shape])
        return made | {"outputs": tf.cast(outputs, tf.int32)}

    signature = Signature(predict, specs["inputs"].shape, tf.float32, further)
    return Signatures({DEFAULT_SIGNATURE: signature})


def _refuse_outside(values: Tensor, classes: int, subject: str) -> None:
    flat = tf.reshape(values, [-1])
    message = f"{subject} must be from 0 to {classes - 1}, not"
    rows.refuse(flat, ~((flat >= 0) & (flat <= classes - 1)), message)
