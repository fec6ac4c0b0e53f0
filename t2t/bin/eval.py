"""t2t-eval: measures a checkpoint on the dev set."""

import functools
from typing import Any

from absl import flags

from t2t.bin import device_flags, flag, legacy_flags, run_flags, trainer
from t2t.bin.command import Command
from t2t.training.options import TrainingOptions

_FLAGS = [
    *run_flags.SETTINGS,
    run_flags.CHECKPOINT,
    flag.integer("eval_steps", "The maximum number of batches to read. Default: all.", 0),
    flag.integer("eval_decode_examples", "The maximum number to decode. Default: all.", 0),
    flag.integer("eval_samples", "With a timeout: how many generated samples TensorBoard gets.", 4),
    flag.number(
        "eval_timeout_mins",
        "Keep evaluating new checkpoints, and wait this long for each. -1 is forever.",
        0,
        -1,
    ),
]


def evaluate(values: flags.FlagValues, prints_scores: bool = False) -> dict[str, Any]:
    if not run_flags.set_up(values):
        return {}
    from t2t.training import jobs

    run_flags.require_run(values)
    options = TrainingOptions(
        schedule="continuous_eval" if values.eval_timeout_mins else "evaluate",
        train_steps=values.train_steps,
        eval_steps=values.eval_steps,
        eval_decode_examples=values.eval_decode_examples,
        eval_samples=values.eval_samples,
        eval_use_test_set=values.eval_use_test_set,
        eval_timeout_mins=values.eval_timeout_mins,
        devices=device_flags.options(values),
    )
    job = jobs.Job(
        values.output_dir,
        run_flags.names(values),
        options,
        run_flags.decode_options(values),
        values.decode_hparams,
        checkpoint_path=values.checkpoint_path,
        executor=device_flags.executor(values),
        prints_scores=prints_scores,
    )
    return jobs.evaluate_checkpoints(
        job, options.eval_split, records=bool(values.eval_timeout_mins)
    )


COMMAND = Command(
    "t2t-eval",
    "Measures the checkpoint that decoding takes on the dev set, and prints one JSON object.",
    [
        *_FLAGS,
        *run_flags.ignored([*trainer.TRAINING_FLAGS, *run_flags.FILES], _FLAGS),
        flag.obsolete("worker_id", 0, "TF_CONFIG describes the cluster."),
        *legacy_flags.FLAGS,
    ],
    functools.partial(evaluate, prints_scores=True),
)
