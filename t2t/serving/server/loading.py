"""Opens a version's folder in the backend that its format needs."""

import dataclasses
import logging
import os

from t2t import runtime
from t2t.checkpoints import run_folder
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.export import exports
from t2t.inference.decode_hparams import decode_hparams
from t2t.io import files
from t2t.serving.server.backend import Backend
from t2t.serving.server.options import Options
from t2t.serving.server.servable import Servable

logger = logging.getLogger(__name__)

_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")


def is_version(folder: str) -> bool:
    return _has_graph(folder) or _has_manifest(folder)


def load(folder: str, options: Options) -> Servable:
    """Returns the version, warmed up."""
    if not is_version(folder):
        raise UserError(f"{folder} holds neither saved_model.pb nor export.json.")
    folder = files.local_copy(folder)
    export = _read_export(folder)
    workers = int(os.environ.get("TF_NUM_INTEROP_THREADS") or runtime.decoding_workers())
    backend: Backend
    if export and export.format == exports.CTRANSLATE2:
        from t2t.serving.server.ctranslate2_backend import CTranslate2Backend

        search = decode_hparams(**export.decode_hparams).parse(options.decode_hparams)
        exports.check(export.experiment, search, export.format)
        export = dataclasses.replace(export, decode_hparams=search.values())
        backend = CTranslate2Backend(export, workers)
    elif options.decode_hparams:
        raise UserError("A SavedModel fixes its search. Give --decode_hparams to t2t-exporter.")
    else:
        runtime.import_tensorflow()
        from t2t.serving.server.saved_model_backend import SavedModelBackend

        backend = SavedModelBackend(folder, workers, options.per_process_gpu_memory_fraction)
    try:
        if not backend.signatures:
            raise UserError(f"{folder} has no signature of the method predict.")
        servable = Servable(backend, export, options.limits)
        servable.warm_up()
    except BaseException:
        backend.close()
        raise
    return servable


def _read_export(folder: str) -> exports.Export | None:
    if not _has_manifest(folder):
        return None
    saved = run_folder.read(folder)
    try:
        export = exports.read(folder, Names())
    except UserError as error:
        if not (None in saved.encoders.values() and _has_graph(folder)):
            raise
        logger.warning("%s\nWithout --t2t_usr_dir, only the graph's signatures are served.", error)
        return None
    # A vocabulary that was cut short would load, and give wrong text.
    if saved.fingerprints and saved.fingerprints != export.experiment.fingerprints:
        raise UserError(f"The vocabulary in {folder} is not the one that was exported.")
    return export


def _has_graph(folder: str) -> bool:
    return any(files.exists(os.path.join(folder, name)) for name in _GRAPHS)


def _has_manifest(folder: str) -> bool:
    return files.exists(os.path.join(folder, "export.json"))
