"""The functions of `t2t_trainer` and `t2t_decoder` from which scripts build their own `main`."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from t2t.bin import data_flags, trainer
from t2t.bin.global_flags import FLAGS
from t2t.compat import trainer_lib
from t2t.hparams import HParams
from t2t.training.options import DeviceOptions, TrainingOptions


def _create_hparams(**problem: Any) -> HParams:
    saved = os.path.join(os.path.expanduser(FLAGS.output_dir), "hparams.json")
    return trainer_lib.create_hparams(
        FLAGS.hparams_set, FLAGS.hparams, hparams_path=FLAGS.output_dir and saved, **problem
    )


def _create_decode_hparams() -> HParams:
    from t2t.inference.decode_hparams import decode_hparams

    options = decode_hparams(FLAGS.decode_hparams)
    options.shards, options.shard_id = FLAGS.decode_shards, FLAGS.worker_id
    options.decode_in_memory |= FLAGS.decode_in_memory
    for name in ("decode_from_file", "decode_to_file", "decode_reference"):
        setattr(options, name, getattr(FLAGS, name) or options.get(name))
    return options


def _create_run_config(hp: HParams, output_dir: str | None = None) -> Any:
    fields = *dataclasses.fields(TrainingOptions), *dataclasses.fields(DeviceOptions)
    names = {"backend", "gpu_order", *(field.name for field in fields)}
    given = [(one, getattr(FLAGS, one.name)) for one in trainer.COMMAND.flags if one.name in names]
    changed = {one.name: value for one, value in given if value != one.default}
    return trainer_lib.create_run_config(model_dir=output_dir or FLAGS.output_dir, **changed)


def _create_experiment_fn() -> Callable[..., Any]:
    steps = FLAGS.train_steps, FLAGS.eval_steps
    return trainer_lib.create_experiment_fn(
        FLAGS.model, FLAGS.problem, FLAGS.data_dir, *steps, decode_hparams=_create_decode_hparams()
    )


def _generate_data() -> None:
    values = trainer.COMMAND.default_values()
    for name in ("problem", "data_dir", "tmp_dir"):
        values[name].value = getattr(FLAGS, name)
    values.mark_as_parsed()
    data_flags.generate_from_flags(values)


def _decode(estimator: Any, hparams: HParams, decode_hp: HParams) -> None:
    from t2t.compat.scripts import decoding

    path, target = FLAGS.checkpoint_path, FLAGS.decode_to_file
    if FLAGS.decode_interactive:
        decoding.decode_interactively(estimator, hparams, decode_hp, path)
    elif source := FLAGS.decode_from_file:
        decoding.decode_from_file(estimator, source, hparams, decode_hp, target, path)
    else:
        split = "test" if FLAGS.eval_use_test_set else None
        decoding.decode_from_dataset(estimator, "", hparams, decode_hp, target, split, path)


BY_COMMAND: dict[str, dict[str, Callable[..., Any]]] = {
    "t2t.bin.trainer": {
        "create_hparams": _create_hparams,
        "create_run_config": _create_run_config,
        "create_experiment_fn": _create_experiment_fn,
        "execute_schedule": lambda exp: getattr(exp, FLAGS.schedule)(),
        "generate_data": _generate_data,
        "is_chief": lambda: FLAGS.worker_id == 0,
        "save_metadata": lambda hparams: None,  # Training saves the flags and the hparams itself.
    },
    "t2t.bin.decoder": {
        "create_hparams": lambda: _create_hparams(
            data_dir=FLAGS.data_dir, problem_name=FLAGS.problem
        ),
        "create_decode_hparams": _create_decode_hparams,
        "decode": _decode,
    },
}
