"""`t2t.load`: opens a run folder, an ensemble, an export or a pretrained model."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

from t2t import runtime
from t2t.checkpoints import pretrained, run_folder, store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment, open_run
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.hparams import HParams
from t2t.inference import ctranslate2_convert, engine_choice, ensembles, limits, task_kind
from t2t.inference.ctranslate2_engine import CTranslate2Model
from t2t.inference.loaded_model import LoadedModel
from t2t.io import files, hub

logger = logging.getLogger(__name__)

OptionsFor = Callable[[dict[str, Any]], HParams]  # Takes a run's default decode hparams.

ENGINES = ("keras", "tensorflow", "ctranslate2")  # The first two are one, on either back end.

Member = tuple[Experiment, Checkpoint]


def load(
    path: files.PathLike | Sequence[files.PathLike],
    *,
    checkpoint_path: files.PathLike | None = None,
    engine: str | None = None,
    backend: str | None = None,
    problem: str | None = None,
    model: str | None = None,
    hparams_set: str | None = None,
    hparams: str = "",
    data_dir: files.PathLike | None = None,
    source_prefix: str | None = None,
) -> LoadedModel:
    """Loads a run folder, an export, a pretrained model, or a list of runs as an ensemble.

    It takes the best checkpoint where one is recorded, and else the newest. The other arguments
    are the flags of the same names. A folder of Tensor2Tensor may need them.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    if not paths:
        raise UserError("Give at least one run folder.")
    runtime.choose_backend(backend)
    names = Names(problem, model, hparams_set, hparams, files.user_path(data_dir or "") or None)
    folders = [hub.user_path(os.fspath(one)) for one in paths]
    loaded, _ = open_model(folders, names, files.user_path(checkpoint_path or ""), engine)
    if source_prefix is not None:
        loaded.defaults["source_prefix"] = source_prefix
    return loaded


def open_model(
    folders: Sequence[str],
    names: Names,
    checkpoint_path: str | None = None,
    engine: str | None = None,
    use_xla: bool = False,
    only_search: OptionsFor | None = None,
) -> tuple[LoadedModel, Checkpoint]:
    """Returns the model of an export or of runs, and where its first weights came from.

    A caller that will only decode texts, with the decode hparams of `only_search`, gets the
    fastest engine that suits them unless it names one.
    """
    if engine not in (None, *ENGINES):
        raise UserError(f"Unknown engine {engine!r}. t2t has: {', '.join(ENGINES)}.")
    first, *others = map(pretrained.as_run_folder, folders)
    if first and not others and not checkpoint_path and (version := exports.find(first)):
        export = exports.read(version, names)
        own = "keras" if export.format == exports.SAVED_MODEL else "ctranslate2"
        if engine and (engine == "ctranslate2") != (own == "ctranslate2"):
            raise UserError(f"{version} is an export for the engine {own}, not {engine}.")
        logger.info("Loading %s into the engine %s", version, own)
        return load_export(export, use_xla), Checkpoint(export.step, True, export.model_folder)
    members = [find_member(first, names, checkpoint_path)]
    members += [find_member(other, names) for other in others]
    is_open = not (engine or others or use_xla)
    fast = _on_ctranslate2(*members[0], only_search) if is_open and only_search else None
    return fast or load_members(members, engine, use_xla), members[0][1]


def _on_ctranslate2(run: Experiment, chosen: Checkpoint, search: OptionsFor) -> LoadedModel | None:
    if not engine_choice.suits_ctranslate2(run, search(run.task.decode_hparams)):
        return None
    try:
        return load_members([(run, chosen)], "ctranslate2")
    except (UserError, OSError) as error:  # Keras needs no cache, and judges the checkpoint anew.
        logger.info("CTranslate2 is not used, because it failed to load. %s", error)
        return None


def find_member(
    folder: str | None, names: Names, checkpoint_path: str | None = None, prefer_best: bool = True
) -> Member:
    """Chooses a checkpoint, and opens the settings that go with it."""
    folder = folder and pretrained.as_run_folder(folder)
    if folder and not checkpoint_path and exports.find(folder):
        raise UserError(f"{folder} is an export, and this needs a run folder with checkpoints.")
    if folder and not checkpoint_path and exports.is_foreign(folder):
        raise UserError(
            f"{folder} is a SavedModel that t2t did not write, so it lacks the settings and the "
            "vocabulary. Give its run folder, or serve it with t2t-server."
        )
    names_file = folder and (files.exists(folder) or files.exists(folder + ".index"))
    if folder and names_file and not files.is_dir(folder) and not checkpoint_path:
        folder, checkpoint_path = None, folder
    chosen = store.choose_intact(folder or "", checkpoint_path, prefer_best=prefer_best)
    home = os.path.dirname(chosen.path) or "."
    # A checkpoint's own folder knows best what it is, unless the checkpoint was copied out alone.
    if not folder or run_folder.is_native(home) or not files.is_dir(folder):
        folder = home
    return open_run(folder, names), chosen


def load_members(
    members: Sequence[Member], engine: str | None = None, use_xla: bool = False
) -> LoadedModel:
    experiment, chosen = members[0]
    for other, _ in members[1:]:
        ensembles.check_member(experiment, other)
    if engine == "ctranslate2" and len(members) > 1:
        raise UserError("CTranslate2 does not run ensembles. Use the engine keras.")
    name = "ctranslate2" if engine == "ctranslate2" else "keras"
    for _, member in members:
        logger.info("Loading %s into the engine %s", member.path, name)
    if engine == "ctranslate2":
        folder = ctranslate2_convert.cached(experiment, chosen)
        return CTranslate2Model(experiment, folder, chosen.step)
    runtime.import_backend(experiment.suits_onednn)
    from t2t.checkpoints.restore import restored_model

    models = [restored_model(*member) for member in members]
    return task_kind.of(experiment).load(experiment, models, chosen.step, use_xla)


def load_export(export: exports.Export, use_xla: bool = False) -> LoadedModel:
    """Only the weights of a SavedModel are read, so that any search can run on them."""
    run = export.experiment
    loaded: LoadedModel
    if export.format == exports.CTRANSLATE2:
        loaded = CTranslate2Model(run, export.model_folder, export.step)
    else:
        runtime.import_backend(run.suits_onednn)
        from t2t.exporting import variables

        model = run.build_model()
        variables.restore(model, export.model_folder)
        loaded = task_kind.of(run).load(run, [model], export.step, use_xla)
    loaded.defaults = dict(export.decode_hparams)
    if not run.stored_lengths and loaded.defaults.get("extra_length") == limits.EXTRA_LENGTH:
        del loaded.defaults["extra_length"]  # It was the first release's default.
    return loaded
