"""t2t-interpolate: interpolates between two frames in the latents of a flow."""

from absl import flags

from t2t.bin import flag, legacy_flags, run_flags, trainer
from t2t.bin.command import Command, require

_FLAGS = [
    flag.path("first_frame", "An image to start from. Default: frames of the dev set."),
    flag.path("last_frame", "The image to end at."),
    flag.path(
        "decode_to_file",
        "A GIF, or a folder for them. Default: the folder of TensorBoard's events.",
        "",
    ),
    flag.string(
        "decode_hparams",
        "How to interpolate: num_interp=11,level_interp=[0,1],channel_interp=ranked. "
        "See docs/models/glow.md.",
        "",
    ),
    *(one for one in run_flags.SETTINGS if one.name != "decode_hparams"),
    run_flags.CHECKPOINT,
]
_UNREAD = {
    "decode_in_memory": False,
    "decode_interactive": False,
    "decode_shards": 1,
    "keep_timestamp": False,
    "score_file": "",
}


def _interpolate(values: flags.FlagValues) -> None:
    if not run_flags.set_up(values):
        return
    from t2t import loading
    from t2t.inference.decode_hparams import decode_hparams

    run_flags.require_run(values)
    ends = [values.first_frame, values.last_frame]
    if any(ends):
        require(values, "first_frame", "last_frame")
    decode_hparams(values.decode_hparams)  # A mistake shows before the model loads.
    model, _ = loading.open_model(
        [values.output_dir], run_flags.names(values), values.checkpoint_path
    )
    from t2t.tasks.video import interpolation

    split = "test" if values.eval_use_test_set else "eval"
    interpolation.interpolate(
        model, ends if any(ends) else [], split, values.decode_hparams, values.decode_to_file
    )


COMMAND = Command(
    "t2t-interpolate",
    "Writes GIFs that go from one frame to another through the latents of a Glow.",
    [
        *_FLAGS,
        *run_flags.ignored(trainer.TRAINING_FLAGS, _FLAGS),
        *(flag.obsolete(*one, "It only affects t2t-decoder.") for one in _UNREAD.items()),
        *legacy_flags.FLAGS,
    ],
    _interpolate,
)
