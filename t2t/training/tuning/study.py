"""The trials of a search, as its folder stores them and as Optuna sees them."""

import dataclasses
import os
import secrets
from typing import Any

from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.training.tuning.space import Space

FILE = "trials.json"
FORMAT_VERSION = 1
RANDOM_TRIALS = 5  # Proposals are random until so many have ended.
UNPRUNED_TRIALS = 3  # Nothing is pruned until so many are complete.


@dataclasses.dataclass
class Trial:
    number: int
    hparams: str  # What it adds to --hparams.
    drawn: dict[str, Any]  # The same, as Optuna proposed it.
    state: str = "running"  # Or complete, pruned, failed.
    scores: list[tuple[int, float]] = dataclasses.field(default_factory=list)  # Step and objective.
    error: str = ""


def searched_keys(folder: str) -> set[str]:
    """Returns the hparams keys of a search that has begun in the folder."""
    path = os.path.join(folder, FILE)
    match files.read_json(path) if files.exists(path) else None:
        case {"trials": [{"drawn": dict(drawn)}, *_]}:
            return set(drawn)
    return set()


class Study:
    """The file holds all state. Each proposal builds Optuna's study from it anew."""

    def __init__(
        self,
        folder: str,
        space: Space,
        maximize: bool,
        settings: dict[str, Any],
        seed: int | None,
        measure: dict[str, Any] | None = None,
    ) -> None:
        """A stored search must have the same `settings` and, if it has one, the same `measure`."""
        self._optuna = import_extra("optuna", "tune")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._path = os.path.join(folder, FILE)
        self._space, self._maximize = space, maximize
        self._settings = settings | space.description() | {"--autotune_maximize": maximize}
        self._measure = measure or {}
        self._settings |= self._measure
        self._seed = secrets.randbits(31) if seed is None else seed
        self.trials: list[Trial] = []
        if files.exists(self._path):
            self._load()

    def propose(self) -> Trial:
        number = len(self.trials)
        sampler = self._optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS,
            seed=(self._seed * 100_003 + number) % 2**32,
            constant_liar=True,  # Keeps away from the trials that are running.
        )
        drawn = self._optuna_study(sampler).ask(self._space.distributions()).params
        self.trials.append(Trial(number, self._space.overrides(drawn), drawn))
        return self.trials[-1]

    def should_prune(self, trial: Trial) -> bool:
        """Whether its best score is below the median of the complete trials at its last step."""
        study = self._optuna_study()
        pruner = self._optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS)
        return pruner.prune(study, study.trials[trial.number])

    def score(self, trial: Trial) -> float:
        return (max if self._maximize else min)(value for _, value in trial.scores)

    def best(self) -> Trial | None:
        complete = [trial for trial in self.trials if trial.state == "complete"]
        return (max if self._maximize else min)(complete, key=self.score, default=None)

    def save(self) -> None:
        stored = {"format_version": FORMAT_VERSION, "seed": self._seed, "settings": self._settings}
        files.write_json(
            self._path, stored | {"trials": list(map(dataclasses.asdict, self.trials))}
        )

    def _load(self) -> None:
        stored = files.read_json(self._path)
        try:
            if stored["format_version"] != FORMAT_VERSION:
                raise UserError(f"{self._path} needs a newer t2t.")
            trials, before = [Trial(**one) for one in stored["trials"]], dict(stored["settings"])
            seed = stored["seed"]
        except (KeyError, TypeError) as error:
            raise UserError(f"{self._path} is damaged: {error!r}.") from error
        before, now = self._measure | before, self._settings
        changes = "".join(
            f"  {key}: was {before.get(key)}, now {now.get(key)}\n"
            for key in sorted(before | now)
            if before.get(key) != now.get(key)
        )
        if changes:
            raise UserError(
                f"{self._path} holds a search with other settings:\n{changes}"
                "Choose a new --output_dir."
            )
        self.trials, self._seed = trials, seed

    def _optuna_study(self, sampler: Any = None) -> Any:
        optuna, distributions = self._optuna, self._space.distributions()
        direction = "maximize" if self._maximize else "minimize"
        study = optuna.create_study(sampler=sampler, direction=direction)
        for trial in self.trials:
            # Optuna would forget a failed trial. One pruned without a score counts as the worst.
            is_failed = trial.state == "failed"
            frozen = optuna.trial.create_trial(
                state=optuna.trial.TrialState["PRUNED" if is_failed else trial.state.upper()],
                value=self.score(trial) if trial.state == "complete" else None,
                params=trial.drawn,
                distributions=distributions,
                intermediate_values={} if is_failed else dict(trial.scores),
            )
            study.add_trial(frozen)
        return study
