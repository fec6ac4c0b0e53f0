"""Adds rollouts to a data folder, an epoch at a time, each wholly or not at all.

The first epoch is an ordinary datagen. A later one's shards end in its number, as in Tensor2Tensor:
`NAME-train-00000-of-00010.2`. It counts once the manifest lists them.
"""

import collections
import glob
import os
import re
from collections.abc import Mapping
from typing import Any

from t2t.data_generators import generation
from t2t.data_generators.engine import session, shard_names, staging
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.own_files import gym_rewards
from t2t.data_generators.own_files.gym_recorder import Policy
from t2t.data_generators.own_files.gym_rollouts import Description, GymRollouts
from t2t.errors import UserError
from t2t.io import files, locks, tfrecord


class Collector:
    """Records epochs. Flags and a seed that are not given are taken from the first epoch."""

    def __init__(
        self, problem: GymRollouts, data_dir: str, flags: Mapping[str, Any], seed: int | None
    ) -> None:
        self._problem, self._data_dir, self._name = problem, data_dir, problem.dataset_filename()
        manifest = self._manifest()
        stored = manifest.settings if manifest else {}
        self._seed = stored.get("random_seed", session.DEFAULT_SEED) if seed is None else seed
        given = {name: value for name, value in flags.items() if value is not None}
        if stray := sorted(given.keys() - set(problem.datagen_options)):
            raise UserError(f"{problem.name} does not take --{stray[0]}.")
        for name in problem.datagen_options:
            value = given.get(name, stored.get(name, getattr(problem, name)))
            if value != stored.get(name, value) and name != "env_frames":
                was = f"with --{name}={stored[name]}" if stored[name] else f"without --{name}"
                raise UserError(
                    f"The rollouts in {data_dir} were recorded {was}, not with --{name}={value}. "
                    "Choose a new --data_dir."
                )
            setattr(problem, name, value)

    @property
    def epochs(self) -> int:
        manifest = self._manifest()
        return 1 + max(map(_epoch_of, manifest.written)) if manifest else 0

    def collect(self, policy: Policy | None = None) -> None:
        problem, data_dir, epoch = self._problem, self._data_dir, self.epochs
        problem.policy, problem.epoch = policy or problem.policy, epoch
        problem.spare_reward_classes = gym_rewards.SPARE_CLASSES
        if not epoch:
            generation.generate(problem, data_dir, data_dir, seed=self._seed)
            return
        with locks.in_turn(data_dir):
            if epoch == self.epochs:  # Otherwise another run has added it meanwhile.
                self._add(epoch)

    def _add(self, epoch: int) -> None:
        problem, data_dir, manifest = self._problem, self._data_dir, self._manifest()
        assert manifest is not None
        for leftover in files.list_dir(data_dir, f"{glob.escape(self._name)}-*-of-*.{epoch}"):
            files.remove(leftover)
        earlier = {name for name in manifest.written if name != problem.description_name}
        examples = collections.Counter(manifest.examples)
        with (
            staging.staging_dir(data_dir, self._name, manifest.written) as folder,
            session.started(session.Session(self._seed, data_dir=data_dir)),
            session.seeded(self._seed + epoch),
        ):
            before, now = (
                os.path.join(one, problem.description_name) for one in (data_dir, folder)
            )
            problem.earlier = Description(**files.read_json(before))
            problem.generate_data(folder, data_dir, None)
            if _without_rewards(before) != _without_rewards(now):
                raise UserError(
                    f"The environment's frames or actions are no longer those that {before} "
                    "describes. Choose a new --data_dir."
                )
            for name in staging.new_entries(folder, data_dir, earlier):
                if shard := shard_names.SHARD_NAME.fullmatch(name):
                    path, target = os.path.join(folder, name), f"{name}.{epoch}"
                    examples[shard["stem"].rpartition("-")[2]] += tfrecord.count_records(path)
                    manifest.written[target] = staging.describe(path)
                    files.rename(path, os.path.join(data_dir, target))
            # It only gains classes, so it suits the earlier epochs even if this one is lost.
            files.write_json(before, files.read_json(now))
        manifest.written[problem.description_name] = staging.describe(before)
        manifest.vocabularies[problem.description_name] = files.sha256(before)
        manifest.examples = dict(examples)
        manifest.write(data_dir, self._name)

    def _manifest(self) -> Manifest | None:
        manifest = Manifest.read(self._data_dir, self._name)
        return manifest if manifest and manifest.complete and manifest.written else None


def _without_rewards(path: str) -> dict[str, Any]:
    return {key: one for key, one in files.read_json(path).items() if "reward" not in key}


def _epoch_of(name: str) -> int:
    ending = re.search(r"-of-\d+\.(\d+)$", name)
    return int(ending[1]) if ending else 0
