"""Opens a version's folder in the backend that its format needs."""

import dataclasses
import logging
import os
from typing import TYPE_CHECKING, cast

from t2t import registry, runtime
from t2t.checkpoints import run_folder
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.inference import limits, purpose
from t2t.inference.ctranslate2_engine import CTranslate2Model
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import Search
from t2t.inference.loaded_model import LoadedModel
from t2t.io import files
from t2t.loading import load_export
from t2t.serving.protocol import DEFAULT_SIGNATURE
from t2t.serving.server.backend import SPARE_WORKERS, Backend
from t2t.serving.server.codec import ExportCodec
from t2t.serving.server.engine_backend import EngineBackend
from t2t.serving.server.options import Options
from t2t.serving.server.servable import Servable
from t2t.serving.server.text_decoder import TextDecoder
from t2t.text.text_encoder import EOS_ID

if TYPE_CHECKING:
    from t2t.inference.keras_engine import KerasEngine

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
    model = None
    if export and (export.format == exports.CTRANSLATE2 or _needs_no_graph(export)):
        search = decode_hparams(**export.decode_hparams).parse(options.decode_hparams)
        exports.check(export.experiment, search, export.format)
        export = dataclasses.replace(export, decode_hparams=search.values())
        backend = EngineBackend(export, model := _load_model(export, options), workers)
    elif options.decode_hparams:
        raise UserError("A SavedModel fixes its search. Give --decode_hparams to t2t-exporter.")
    else:
        if runtime.backend() != "tensorflow":
            logger.info("Only its own graph can serve %s, so it runs on TensorFlow.", folder)
        runtime.prepare_process()  # `import_tensorflow` would hide the GPUs from the graph.
        from t2t.serving.server.saved_model_backend import SavedModelBackend

        backend = SavedModelBackend(folder, workers, options.per_process_gpu_memory_fraction)
    try:
        if not backend.signatures:
            raise UserError(f"{folder} has no signature of the method predict.")
        servable = Servable(backend, export, options.limits, _decoder(export, backend, model))
        servable.warm_up()
    except BaseException:
        backend.close()
        raise
    return servable


def _needs_no_graph(export: exports.Export) -> bool:
    """JAX cannot run a SavedModel's graph, and that of an older parser does not keep to trees."""
    is_wanted = runtime.backend() == "jax" or purpose.parses(export.experiment)
    return is_wanted and _runs_in_engine(export)


def _decoder(
    export: exports.Export | None, backend: Backend, model: LoadedModel | None
) -> TextDecoder | None:
    if not (export and _runs_in_engine(export)) or export.experiment.task.is_classification:
        return None
    id_dtype = backend.signatures[DEFAULT_SIGNATURE].outputs["outputs"].numpy_dtype
    return TextDecoder(export, lambda: model or load_export(export), id_dtype)


def _runs_in_engine(export: exports.Export) -> bool:
    """An engine needs the model's code, and serves what takes text and gives text or a class."""
    run = export.experiment
    copies_input = limits.fits_inputs_itself(run) and not run.task.is_classification
    is_text = ExportCodec.of(export) and not (run.task.shapes or copies_input)
    return bool(is_text) and run.model_name in registry.list_models()


def _load_model(export: exports.Export, options: Options) -> LoadedModel:
    run = export.experiment
    if export.format == exports.CTRANSLATE2:
        return CTranslate2Model(run, export.model_folder, export.step, SPARE_WORKERS)
    if fraction := options.per_process_gpu_memory_fraction:
        os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(fraction)
    model = load_export(export)
    if runtime.backend() != "jax":
        return model
    logger.info("Compiling for JAX. A later start finds the compiled code in a cache.")
    search = None if run.task.is_classification else Search.of(export.options, run.hparams)
    extra_length = limits.extra_length(export.options, run)
    cast("KerasEngine", model.engine).warm_up(
        lambda length: model.encoding.request([EOS_ID + 1] * length, [], extra_length),
        search,
        options.limits.max_batch_size,
    )
    return model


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
