"""t2t-world-model: alternates between collecting rollouts and training a video model on them."""

import dataclasses

from absl import flags

from t2t.bin import data_flags, flag, trainer
from t2t.bin.command import Command, require
from t2t.errors import UserError

_RECORDING = [*data_flags.GYM_FLAGS, *(one for one in data_flags.FLAGS if one.name == "image_size")]
_FLAGS = [
    flag.integer("epochs", "How many times to collect --env_frames and to train.", 3, 1),
    flag.integer("steps_per_epoch", "The training steps after each collection.", 500, 1),
]
_FIXED_LENGTH = "The length of training is --epochs times --steps_per_epoch."
# The trainer's flags that would end a stage early, or that the loop replaces.
_REFUSED = {
    "train_steps": _FIXED_LENGTH,
    "train_minutes": _FIXED_LENGTH,
    "eval_early_stopping_steps": _FIXED_LENGTH,
    "warm_start_optimizer": "It would bring another run's step. --warm_start_from alone works.",
    "generate_data": "Each epoch generates its data.",
    "tmp_dir": "Rollouts need no raw files.",
    "checkpoint_path": "Training resumes from the newest checkpoint.",
}
_TRAINING = [
    dataclasses.replace(one, help=_REFUSED[one.name], is_refused=True, is_path=False)
    if one.name in _REFUSED
    else one
    for one in trainer.COMMAND.flags
    if one not in data_flags.FLAGS
]


def _loop(values: flags.FlagValues) -> None:
    if not trainer.set_up(values, COMMAND, values.output_dir):
        return
    from t2t.rl import loop
    from t2t.training.cluster import find_cluster
    from t2t.training.options import TRAINING_SCHEDULES

    require(values, "output_dir")
    job = trainer.job(values, COMMAND)
    known = [one for one in TRAINING_SCHEDULES if one != "test"]
    if values.schedule not in known:
        raise UserError(f"--schedule must be one of those that train: {', '.join(known)}.")
    devices = job.options.devices
    if devices.use_tpu or devices.use_tpu_estimator or find_cluster(devices):
        raise UserError("t2t-world-model runs on one machine. Use t2t-datagen and t2t-trainer.")
    recording = {one.name: values[one.name].value for one in _RECORDING}
    loop.run(job, recording, values.epochs, values.steps_per_epoch)


COMMAND = Command(
    "t2t-world-model",
    "Learns to predict a Gymnasium environment from its rollouts. See docs/video.md.",
    [*_RECORDING, *_FLAGS, *_TRAINING],
    _loop,
)
