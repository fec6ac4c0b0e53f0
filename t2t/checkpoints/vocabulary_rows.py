"""Moves the rows of embeddings and class weights from one vocabulary to another."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from t2t.checkpoints import source_run
from t2t.checkpoints.checkpoint import Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.checkpoints.source_run import SIDES, SourceRun, Vocabulary
from t2t.errors import UserError
from t2t.modalities.symbol import SymbolModality
from t2t.models import weights
from t2t.models.model import Model

logger = logging.getLogger(__name__)

# The checkpoint's table for each use, best first. A shared table has its first user's name.
_INPUTS, _TARGETS = "inputs/embedding/table", "targets/embedding/table"
_TABLES = {
    ("inputs", "embedding"): (_INPUTS, _TARGETS),
    ("targets", "embedding"): (_TARGETS, _INPUTS),
    ("targets", "softmax"): ("targets/softmax/table", _TARGETS, _INPUTS),
}
_UNTIE = "--hparams=shared_embedding_and_softmax_weights=False,shared_embedding=False"


class _Use(NamedTuple):
    """A weight's axis runs over the ids of `side`. In the checkpoint, `source` served for that."""

    side: str
    source: str
    axis: int


class _Rows(NamedTuple):
    axis: int
    # For each id: a weight of the checkpoint, and the rows of it whose mean the id starts from.
    origins: list[tuple[str, list[int]] | None]


def matched(snapshot: Snapshot, source: SourceRun, run: Experiment, model: Model) -> Snapshot:
    """Returns the snapshot with its weights and optimizer state in the run's vocabularies."""
    variables, stored = weights.named_weights(model), snapshot.weights
    matcher = _Matcher(source, run, stored)
    uses = _tables(model, stored)
    resized = weights.mismatches(variables, stored).keys() & variables.keys() & stored.keys()
    if matcher.has_changes or resized:
        uses = _other_weights(run, model, stored) | uses

    moved: dict[str, np.ndarray] = {}
    state: dict[str, np.ndarray] = {}
    replaced: set[str] = set()
    for name, its_uses in uses.items():
        fresh = np.asarray(variables[name].numpy())
        if rows := matcher.rows(name, its_uses, fresh.shape):
            moved[name] = _gathered(rows, stored, fresh)
            state |= _slots(name, rows, snapshot, fresh)
            replaced |= {use.source for use in its_uses}
    if not moved:
        return snapshot
    replaced |= {name for names in _TABLES.values() for name in names}
    kept = {name: one for name, one in stored.items() if name in variables or name not in replaced}
    # Gradients that were half accumulated, or differ among replicas, belong to the old rows.
    lasting = {
        name: value
        for name, value in snapshot.state.items()
        if not name.startswith(("accumulated/", "replicas/"))
    }
    return dataclasses.replace(snapshot, weights=kept | moved, state=lasting | state)


class _Matcher:
    def __init__(self, source: SourceRun, run: Experiment, stored: Mapping[str, np.ndarray]):
        self._source, self._stored = source, stored
        self._new = source_run.of_task(run.task, run.encoders)
        known = source.vocabularies(stored)
        self._known, self._reported = known, set[str]()
        self._old: dict[str, Vocabulary] = {}
        for side, new in self._new.items():
            # A language model's text is its targets, and a classifier's its inputs.
            alike = [known[one] for one in (side, *SIDES) if one in known]
            self._old[side] = next(
                (one for one in alike if one.are_labels == new.are_labels),
                Vocabulary(new.are_labels),
            )

    @property
    def has_changes(self) -> bool:
        kinds = {one.are_labels for one in self._known.values()}
        return any(
            new.are_labels in kinds and not _same(self._old[side], new)
            for side, new in self._new.items()
        )

    def rows(self, name: str, uses: list[_Use], shape: tuple[int, ...]) -> _Rows | None:
        """Returns None for a weight that is loaded as it is, or cannot be."""
        uses = [use for use in uses if use.side in self._new]
        if not uses or not all(self._fits(use, shape) for use in uses):
            return None
        is_same = all(_same(self._old[use.side], self._new[use.side]) for use in uses)
        if {use.source for use in uses} == {name} and is_same and self._stored[name].shape == shape:
            return None
        self._check_sharing(uses)
        new = self._new[uses[0].side].tokens
        assert new
        known = [(use, old) for use in uses if (old := self._old[use.side].tokens)]
        if not known:
            self._report_unknown(uses[0], shape)
            return _Rows(uses[0].axis, [])

        origins: list[tuple[str, list[int]] | None] = [None] * new.size
        for use, old in reversed(known):
            for id_, found in enumerate(old.find(new)):
                if found is not None:
                    origins[id_] = use.source, [found]
        absent = [id_ for id_, origin in enumerate(origins) if origin is None]
        use, old = known[0]
        for id_ in absent:
            if pieces := old.pieces(new, id_):
                origins[id_] = use.source, pieces
        if not is_same and use.side not in self._reported:
            self._reported.add(use.side)
            unit, fresh = "labels" if new.are_labels else "tokens", origins.count(None)
            logger.info(
                "Warm start: of %s %s in the %s, %s keep their weights, %s start from the mean "
                "of their pieces, and %s start afresh.",
                f"{new.size:,}", unit, " and ".join(dict.fromkeys(one.side for one in uses)),
                f"{new.size - len(absent):,}", f"{len(absent) - fresh:,}", f"{fresh:,}",
            )  # fmt: skip
        return _Rows(use.axis, origins)

    def _fits(self, use: _Use, shape: tuple[int, ...]) -> bool:
        theirs, old = self._stored[use.source].shape, self._old[use.side].tokens
        if len(theirs) != len(shape) or (old and theirs[use.axis] < old.size):
            return False
        return np.array_equal(np.delete(theirs, use.axis), np.delete(shape, use.axis))

    def _check_sharing(self, uses: list[_Use]) -> None:
        folder, first = self._source.folder, uses[0]
        if not all(_same(self._new[first.side], self._new[use.side]) for use in uses):
            raise UserError(
                "This model has one table for two vocabularies of the same size, so its rows "
                f"cannot be matched to the tokens of {folder}. Give {_UNTIE}"
            )
        if len({use.source for use in uses}) == 1:
            return
        if all(_same(self._old[first.side], self._old[use.side]) for use in uses):
            raise UserError(
                f"{folder} learned separate tables where this model shares one, by "
                f"shared_embedding_and_softmax_weights or shared_embedding. Give {_UNTIE}"
            )
        logger.warning(
            "%s has a table for each side, and this model shares one, which takes the "
            "embeddings of both. To keep the softmax weights too, give %s",
            folder,
            _UNTIE,
        )

    def _report_unknown(self, use: _Use, shape: tuple[int, ...]) -> None:
        folder = self._source.folder
        if self._new[use.side].are_labels:
            fault = f"{folder} does not name its classes"
            remedy = ""
        else:
            fault = f"The vocabulary that {folder} was trained with cannot be found"
            remedy = (
                f" Copy that vocabulary's file into {folder}. If its problem is your own, give "
                "--t2t_usr_dir too."
            )
            if self._stored[use.source].shape == shape:
                raise UserError(f"{fault}, so its rows may belong to other tokens here.{remedy}")
        if fault not in self._reported:
            self._reported.add(fault)
            logger.warning("%s, so their weights start afresh.%s", fault, remedy)


def _same(first: Vocabulary, second: Vocabulary) -> bool:
    return bool(first.tokens and second.tokens and first.tokens.same_as(second.tokens))


def _tables(model: Model, stored: Mapping[str, np.ndarray]) -> dict[str, list[_Use]]:
    """Finds the uses of the symbol tables, which the two models need not share in the same way."""
    names = {id(variable): name for name, variable in weights.named_weights(model).items()}
    uses: dict[str, list[_Use]] = {}
    for (side, part), choices in _TABLES.items():
        modality = model.modalities.get(side)
        source = next((name for name in choices if name in stored), None)
        if isinstance(modality, SymbolModality) and source:
            table = (getattr(modality, part) or modality.embedding).table
            uses.setdefault(names[id(table)], []).append(_Use(side, source, 0))
    return uses


def _other_weights(
    run: Experiment, model: Model, stored: Mapping[str, np.ndarray]
) -> dict[str, list[_Use]]:
    """Builds the model for larger vocabularies, and sees which axes grow. That suits any model."""
    task, step = run.task, run.hparams.vocab_divisor
    sides = source_run.of_task(task, run.encoders)
    growth = {side: step * number for number, side in enumerate(SIDES, 1) if side in sides}
    sizes = {side: size + growth.get(side, 0) for side, size in task.vocab_sizes.items()}
    larger = dataclasses.replace(run, task=dataclasses.replace(task, vocab_sizes=sizes))
    grown = weights.named_weights(larger.build_model())
    return {
        name: [_Use(side, name, axis)]
        for name, variable in weights.named_weights(model).items()
        if name in stored and name in grown
        for axis, (size, larger_size) in enumerate(
            zip(variable.shape, grown[name].shape, strict=True)
        )
        for side in growth
        if larger_size - size == growth[side]
    }


def _gathered(rows: _Rows, stored: Mapping[str, np.ndarray], fresh: np.ndarray) -> np.ndarray:
    result = np.array(fresh)
    view = np.moveaxis(result, rows.axis, 0)
    sources = {origin[0] for origin in rows.origins if origin}
    tables = {name: np.moveaxis(stored[name], rows.axis, 0) for name in sources}
    for id_, origin in enumerate(rows.origins):
        if origin:
            view[id_] = tables[origin[0]][origin[1]].mean(axis=0)
    return result


def _slots(name: str, rows: _Rows, snapshot: Snapshot, fresh: np.ndarray) -> dict[str, np.ndarray]:
    """Moves the optimizer's state with the rows. A fresh row gets the mean of all."""
    sources = list(dict.fromkeys(origin[0] for origin in rows.origins if origin)) or [name]
    moved = {}
    for slot, value in snapshot.state.items():
        prefix = slot.removesuffix(sources[0])
        if not prefix.endswith("/") or prefix.startswith(("accumulated/", "replicas/")):
            continue
        axes = list(range(fresh.ndim))
        if prefix in ("adafactor/rows/", "adafactor/columns/"):  # Each lacks one of the last two.
            del axes[-1 if "rows" in prefix else -2]
        if rows.axis not in axes:
            moved[prefix + name] = value
            continue
        axis, shape = axes.index(rows.axis), [fresh.shape[one] for one in axes]
        holds_weights = prefix.endswith(("unaveraged/", "/weights/"))
        start = fresh if holds_weights else np.broadcast_to(value.mean(axis, keepdims=True), shape)
        values = {source: snapshot.state[prefix + source] for source in sources}
        moved[prefix + name] = _gathered(rows._replace(axis=axis), values, start)
    return moved
