"""Exports: numbered folders, each with all that decoding needs.

A version holds `export.json`, a run folder's settings and vocabulary, and the model: a SavedModel
at its top, where TF Serving looks for one, or else the folder `ctranslate2`.
"""

import contextlib
import dataclasses
import functools
import logging
import os
import re
import time
from collections.abc import Iterator
from typing import Any

from t2t import runtime
from t2t.checkpoints import checkpoint, run_folder, store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment, open_run
from t2t.checkpoints.run_folder import Names
from t2t.errors import T2TError, UserError
from t2t.exporting import worker
from t2t.hparams import HParams
from t2t.inference import ctranslate2_convert, limits, paragraphs, source_prefix, task_kind
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine import CONTROLS
from t2t.io import files

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SAVED_MODEL, CTRANSLATE2 = "saved_model", "ctranslate2"
_MANIFEST = "export.json"
_FIRST_INPUT_LIMIT = 1024  # Of the graphs of the first release.
_CHECKS_LENGTHS = "checks_lengths"
_PATH = re.compile(r"(^|[=,\s])(~?/|\.\.?/|\w+://|[A-Za-z]:\\)[\w.]")
# The decode hparams that decide an answer. The others concern files and batches.
_FIXED_OPTIONS = (
    *("alpha", "beam_size", "return_beams", "seed", "temperature", "top_k", "top_p"),
    *("extra_length", "force_decode_length", "max_input_size", "num_frames", "split_sentences"),
    *("identity_output", "skip_eos_postprocess", "source_prefix", "flat_trees", "keep_markup"),
    *CONTROLS,
)


@dataclasses.dataclass(frozen=True)
class Export:
    experiment: Experiment
    step: int
    format: str
    model_folder: str
    decode_hparams: dict[str, Any]
    # The first release's graphs truncate a long input silently, so their callers must refuse it.
    cuts_silently: bool = False

    @functools.cached_property
    def options(self) -> HParams:
        return decode_hparams(**self.decode_hparams)

    @functools.cached_property
    def input_limit(self) -> int:
        """The maximum length of an input that the model reads, counting an EOS."""
        limit, hparams = limits.input_limit(self.options, self.experiment), self.experiment.hparams
        if self.format == CTRANSLATE2:
            return min(limit, ctranslate2_convert.MAX_POSITIONS - 1)
        if not self.cuts_silently or self.experiment.task.finds_spans:
            return limit
        if limits.fits_inputs_itself(self.experiment):
            return min(limit, hparams.max_positions - 1)
        first_limit = max(_FIRST_INPUT_LIMIT, hparams.max_length, hparams.max_input_seq_length)
        return limit if self.options.max_input_size > 0 else first_limit

    @property
    def needs_cutting_by_caller(self) -> bool:
        """Whether texts must go to the graph as ids that `fit` has cut.

        A graph that cuts silently would cut the wrong end of a prompt, or the wrong text of a
        pair. But only the graph can fill masks and quote answers as the input spells them.
        """
        run = self.experiment
        copies_input = limits.fits_inputs_itself(run) and not run.task.is_classification
        return self.cuts_silently and not copies_input

    def fit(self, ids: list[int]) -> list[int]:
        """Takes an input without its EOS. Cuts it where the decoder would, or else refuses it."""
        if len(ids) < self.input_limit:
            return ids
        run = self.experiment
        # The graph of such a classifier would truncate the input in the same way.
        truncates = run.task.is_classification and limits.fits_inputs_itself(run)
        if limits.cuts_inputs(self.options, run) or (self.cuts_silently and truncates):
            return limits.cut(ids, self.input_limit, run)
        raise UserError(
            f"it has {len(ids) + 1} tokens in one piece, and the export reads at most "
            f"{self.input_limit}. Split or shorten it."
        )


def write(
    experiment: Experiment,
    chosen: Checkpoint,
    export_dir: str,
    options: HParams,
    format: str = SAVED_MODEL,
    quantize: str | None = None,
) -> str:
    """Adds a version, numbered by the time and above all others, and returns its folder."""
    check(experiment, options, format, quantize)
    experiment = experiment.without_adapters()
    options = task_kind.of(experiment).export_options(experiment, options)
    options = options.replace(extra_length=limits.extra_length(options, experiment))
    fixed = {key: options.get(key) for key in _FIXED_OPTIONS}
    number = max([int(time.time()), *(version + 1 for version in _versions(export_dir))])
    folder = os.path.join(export_dir, str(number))
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "format": format,
        "step": chosen.step,
        "quantize": quantize,
        "decode_hparams": {key: value for key, value in fixed.items() if value is not None},
    }
    with _staged(folder) as staging:
        experiment.save(staging)
        if format == CTRANSLATE2:
            ctranslate2_convert.convert(experiment, chosen, os.path.join(staging, format), quantize)
        else:
            is_at_hand = runtime.backend() == "tensorflow"
            writer = write_saved_model if is_at_hand else worker.write_saved_model
            manifest |= writer(experiment, chosen, options, staging)
            for note in manifest["notes"]:
                logger.warning(note)
        _remove_paths(staging)
        files.write_json(os.path.join(staging, _MANIFEST), manifest)
    return folder


def write_best(folder: str, options: HParams) -> str:
    """Exports a run's best checkpoint, or else its newest, as `--export_saved_model` does."""
    chosen = store.choose_intact(folder, None, prefer_best=True)
    return write(open_run(folder, Names()), chosen, os.path.join(folder, "export", "best"), options)


def check(
    experiment: Experiment, options: HParams, format: str = SAVED_MODEL, quantize: str | None = None
) -> None:
    """Refuses what cannot be exported, before any work."""
    if options.glossary:
        raise UserError("An export holds no glossary. Give it to the decoder, or with a request.")
    for key in ("return_alignments", "return_token_scores", "export_extra_infer_outputs"):
        if options.get(key):
            raise UserError(f"An export gives outputs and scores only. Leave {key} out.")
    paragraphs.splits_sentences(options, experiment)
    source_prefix.default(options, experiment)
    if format == CTRANSLATE2:
        ctranslate2_convert.check(experiment)
        ctranslate2_convert.check_options(options, experiment)
    elif quantize:
        raise UserError(f"--quantize={quantize} needs --format=ctranslate2.")


@contextlib.contextmanager
def _staged(folder: str) -> Iterator[str]:
    """Like `files.staged`, but a failure also removes an `export_dir` that it created."""
    export_dir = os.path.dirname(folder)
    is_new = not files.exists(export_dir)
    try:
        with files.staged(folder) as staging:
            yield staging
    except OSError as error:
        raise T2TError(f"Cannot export to {export_dir}: {error.strerror or error}.") from error
    finally:
        if is_new:
            files.remove_if_empty(export_dir)


def _remove_paths(folder: str) -> None:
    """An export is handed to others, so it must not tell where the user's files are."""
    saved = run_folder.read(folder)
    hparams = {key: one for key, one in (saved.hparams or {}).items() if not _is_path(key, one)}
    names = dataclasses.replace(saved.names, data_dir=None)
    run_folder.write(folder, dataclasses.replace(saved, names=names, hparams=hparams))


def _is_path(key: str, value: object) -> bool:
    if isinstance(value, list):
        return any(_is_path(key, one) for one in value)
    if not (isinstance(value, str) and value):
        return False
    return key.endswith(("_dir", "_file", "_path")) or bool(_PATH.search(value))


def write_saved_model(
    experiment: Experiment, chosen: Checkpoint, options: HParams, folder: str
) -> dict[str, Any]:
    """Needs Keras on TensorFlow. Returns its part of the manifest."""
    runtime.import_tensorflow()
    from t2t.checkpoints.restore import restored_model
    from t2t.exporting import saved_model

    # The device that happens to write an export must not decide its precision.
    portable = experiment.hparams.replace(auto_bfloat16=False)
    model = restored_model(dataclasses.replace(experiment, hparams=portable), chosen)
    exported = task_kind.of(experiment).signatures(experiment, model, options)
    saved_model.write(model, exported.signatures, folder)
    return {"signatures": list(exported.signatures), "notes": exported.notes, _CHECKS_LENGTHS: True}


def find(path: str) -> str | None:
    """Returns `path` if it is a version, its highest version if it is no run, or else None."""
    if _is_version(path):
        return path
    versions = {number: one for number, one in _versions(path).items() if _is_version(one)}
    return versions[max(versions)] if versions and not checkpoint.newest(path) else None


def is_foreign(path: str) -> bool:
    """Whether `path`, which `find` knows nothing of, holds SavedModels and no checkpoint."""
    folders = [path, *_versions(path).values()]
    has_graph = any(files.list_dir(folder, "saved_model.pb*") for folder in folders)
    return has_graph and not checkpoint.newest(path)


def read(folder: str, given: Names) -> Export:
    format, step, options, checks_lengths = _read_manifest(os.path.join(folder, _MANIFEST))
    saved = run_folder.read(folder)
    if not saved.task or saved.hparams is None:
        raise UserError(f"{folder} is not a whole export: its run.json is missing.")
    experiment = open_run(folder, given)
    fixed = experiment.family.architecture
    changed = [
        key
        for key in sorted(fixed & saved.hparams.keys())
        if experiment.hparams.get(key) != saved.hparams[key]
    ]
    changed += ["--problem"] * (experiment.problem_name != saved.names.problem)
    changed += ["--model"] * (experiment.model_name != saved.names.model)
    if changed:
        raise UserError(f"{folder} is an export, which fixes {', '.join(changed)}.")
    model_folder = folder if format == SAVED_MODEL else os.path.join(folder, format)
    cuts_silently = format == SAVED_MODEL and not checks_lengths
    return Export(experiment, step, format, model_folder, options, cuts_silently)


def _read_manifest(path: str) -> tuple[str, int, dict[str, Any], bool]:
    match files.read_json(path):
        case {"format_version": int(version), "format": str(kind), "step": int(step), **rest}:
            if version > FORMAT_VERSION or kind not in (SAVED_MODEL, CTRANSLATE2):
                raise UserError(f"{path} needs a newer t2t.")
            if isinstance(options := rest.get("decode_hparams", {}), dict):
                return kind, step, options, bool(rest.get(_CHECKS_LENGTHS))
    raise UserError(f"{path} does not describe an export of t2t.")


def _is_version(folder: str) -> bool:
    return files.exists(os.path.join(folder, _MANIFEST))


def _versions(export_dir: str) -> dict[int, str]:
    named = {os.path.basename(path): path for path in files.list_dir(export_dir)}
    return {int(name): path for name, path in named.items() if name.isdecimal()}
