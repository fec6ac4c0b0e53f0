"""What the decoder and an export of a model of video agree on."""

import tensorflow as tf

from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.engine import asks_to_sample
from t2t.models.video.video_model import VideoModel


def context_specs(model: VideoModel) -> dict[str, tf.TensorSpec]:
    """The arguments of `roll_out`, with all actions under `input_action`."""
    task, seen = model.task, model.context_length
    lengths = {"inputs": seen, "input_action": None, "input_reward": seen}
    return {
        name: tf.TensorSpec(
            [None, length, *task.shapes[name]], tf.int32 if name in task.vocab_sizes else tf.float32
        )
        for name, length in lengths.items()
        if name in task.shapes
    }


def frame_count(model: VideoModel, options: HParams) -> int:
    """How many frames to predict. Also refuses the options of a search."""
    if asks_to_sample(options) or options.return_beams:
        raise UserError(
            "temperature, top_k, top_p and return_beams do not apply to video. A model that "
            "samples has its temperature in --hparams."
        )
    return options.num_frames or model.hparams.video_num_target_frames
