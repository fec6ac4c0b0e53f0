"""The loop of t2t-world-model, which alternates between collecting rollouts and training."""

import dataclasses
import json
import logging
import os
from collections.abc import Mapping
from typing import Any

from t2t import registry, runtime
from t2t.checkpoints import checkpoint, experiment
from t2t.checkpoints.run_folder import Names
from t2t.data_generators.own_files import gym_epochs
from t2t.data_generators.own_files.gym_recorder import Policy
from t2t.data_generators.own_files.gym_rollouts import GymRollouts
from t2t.errors import UserError
from t2t.inference.decode_hparams import decode_hparams
from t2t.io import files, locks
from t2t.rl.restarter import Restarter
from t2t.training import jobs
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)

_LOCK_FILE = ".world_model.lock"


def train_world_model(
    output_dir: files.PathLike,
    data_dir: files.PathLike,
    *,
    epochs: int = 3,
    steps_per_epoch: int = 500,
    policy: Policy | None = None,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_frames: int | None = None,
    image_size: int | None = None,
    reward_range: tuple[int, int] | None = None,
    problem: str | None = None,
    model: str | None = None,
    hparams_set: str | None = None,
    hparams: str = "",
    random_seed: int | None = None,
    backend: str | None = None,
) -> None:
    """Collects and trains until `epochs` are done. The arguments are t2t-world-model's flags.

    `policy(frame, observation)` chooses the actions, which are random without it.
    """
    runtime.choose_backend(backend)
    names = Names(problem, model, hparams_set, hparams, files.user_path(data_dir))
    options = TrainingOptions(random_seed=random_seed)
    recording = {
        "env": env,
        "env_kwargs": json.dumps(env_kwargs) if env_kwargs else None,
        "env_frames": env_frames,
        "image_size": image_size,
        "reward_range": ",".join(map(str, reward_range)) if reward_range else None,
    }
    job = jobs.Job(files.user_path(output_dir), names, options, decode_hparams(""))
    run(job, recording, epochs, steps_per_epoch, policy)


def run(
    job: jobs.Job,
    recording: Mapping[str, Any],
    epochs: int,
    steps_per_epoch: int,
    policy: Policy | None = None,
) -> None:
    """`recording` holds the problem's datagen flags. All settings are checked before any work."""
    if min(epochs, steps_per_epoch) < 1:
        raise UserError("epochs and steps_per_epoch must be at least 1.")
    if not (job.names.problem or checkpoint.newest(job.folder)):
        job = dataclasses.replace(job, names=dataclasses.replace(job.names, problem="gym_rollouts"))
    names, _ = experiment.plan_training(job.folder, job.names)
    assert names.problem and names.data_dir
    problem = registry.problem(names.problem)
    if not isinstance(problem, GymRollouts):
        raise UserError(
            f"{names.problem} records no environment. Give --env, or a game such as "
            "--problem=gym_pong_deterministic-v4_random. t2t-trainer trains on other videos."
        )
    collector = gym_epochs.Collector(problem, names.data_dir, recording, job.options.random_seed)

    files.make_dirs(job.folder)
    try:
        with locks.exclusive(os.path.join(job.folder, _LOCK_FILE)):
            for epoch in range(epochs):
                stage = f"Epoch {epoch + 1} of {epochs}"
                # Only the data folder counts epochs, since a second count could be stale.
                if epoch >= collector.epochs:
                    logger.info("%s: collecting rollouts.", stage)
                    collector.collect(policy)
                _train(job, (epoch + 1) * steps_per_epoch, stage)
    except locks.Taken as holder:
        raise UserError(f"Another t2t-world-model is using {job.folder}: {holder}.") from None
    finally:
        files.remove_if_empty(job.folder)


def _train(job: jobs.Job, local_step: int, stage: str) -> None:
    restarter = Restarter("world_model", job.folder, local_step)
    if restarter.target_global_step is None:
        logger.info("%s is done already.", stage)
        return
    logger.info("%s: training for %s steps.", stage, f"{restarter.steps_to_go:,}")
    if not restarter.restarting:  # The best score so far is from an earlier dev set.
        checkpoint.write_best(job.folder, None)
    options = dataclasses.replace(job.options, train_steps=restarter.target_global_step)
    with restarter.training_loop():
        jobs.run_job(dataclasses.replace(job, options=options))
