"""Where a training starts: its folder's last good checkpoint, a warm start, or nothing."""

import dataclasses
import logging
from typing import Any, Self

import numpy as np

from t2t.checkpoints import restore, store
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.warm_start import warm_start
from t2t.errors import UserError
from t2t.models.bert import hub_names as huggingface
from t2t.models.bert import pretrained
from t2t.models.model import Model
from t2t.pipeline.stream import DataPosition
from t2t.training.options import TrainingOptions

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Bookmark:
    """What a checkpoint holds beside its variables, so that training goes on as if undisturbed."""

    seed: int
    places: list[DataPosition]  # In the data, for each worker.
    # An unfinished command's --train_minutes, and how much of them is used.
    minutes: float | None = None
    seconds_used: float = 0.0

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        places = [DataPosition(*place) for place in values["places"]]
        return cls(values["seed"], places, values["minutes"], values["seconds_used"])


@dataclasses.dataclass(frozen=True)
class Start:
    step: int = 0
    state: dict[str, np.ndarray] | None = None
    is_saved: bool = False
    bookmark: Bookmark | None = None

    def place(self, worker: int, workers: int) -> DataPosition:
        if self.bookmark is None:
            return DataPosition(self.step)  # Whatever made these weights, it read other batches.
        places = self.bookmark.places
        return places[worker] if len(places) == workers else DataPosition(max(places).stretch + 1)

    def seconds_used(self, minutes: float | None) -> float:
        if not (minutes and self.bookmark and self.bookmark.minutes == minutes):
            return 0.0
        used = self.bookmark.seconds_used
        logger.info("%.1f of --train_minutes=%g are already used.", used / 60, minutes)
        return used


def load_start(
    experiment: Experiment, model: Model, options: TrainingOptions, *, may_write: bool
) -> Start:
    """Puts the first weights into the model."""
    if source := store.newest_intact(experiment.folder, set_aside=may_write):
        ignored = ", not from --warm_start_from" if options.warm_start_from else ""
        logger.info("Going on from %s%s.", source.path, ignored)
        snapshot = restore.restore(model, source, with_state=True)
        bookmark = Bookmark.from_json(snapshot.progress) if snapshot.progress else None
        return Start(snapshot.step, snapshot.state, True, bookmark)
    if not options.warm_start_from:
        return Start()
    if published := huggingface.model_at(options.warm_start_from):
        if options.warm_start_optimizer:
            raise UserError(f"{published} has no optimizer's state for --warm_start_optimizer.")
        pretrained.from_huggingface(experiment, model, published)
        return Start()
    source = store.choose_intact("", options.warm_start_from, prefer_best=True)
    snapshot = warm_start(experiment, model, source, with_state=options.warm_start_optimizer)
    return Start(snapshot.step, snapshot.state) if options.warm_start_optimizer else Start()
