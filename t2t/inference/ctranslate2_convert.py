"""Converts a checkpoint for CTranslate2, and caches the result.

The module that `Family.ctranslate2` names knows the model. It has `MODELS`, `obstacles` and
`Converter`.
"""

import contextlib
import dataclasses
import hashlib
import importlib.metadata
import json
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from t2t import registry
from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.modality_type import ModalityType
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.inference.engine import Search
from t2t.io import files
from t2t.models import finetuning

logger = logging.getLogger(__name__)

# The rows of the position tables. Exports hold them, so a change needs a new export format.
MAX_POSITIONS = 4096
_REVISION = 2  # Raise it when the conversion changes, so that caches are made anew.
_CACHED_MODELS = 4  # Each is as large as its weights, and a run has many checkpoints.


def check(experiment: Experiment) -> None:
    """Refuses a model that CTranslate2 would compute differently, with each reason."""
    if reasons := list(obstacles(experiment)):
        listing = "".join(f"\n  {reason}" for reason in reasons)
        raise UserError(f"CTranslate2 cannot run this model:{listing}\nUse the engine keras.")


def check_options(options: HParams, experiment: Experiment) -> None:
    """Refuses the decode hparams that CTranslate2 cannot honour."""
    search = Search.of(options, experiment.hparams)
    refusals = {
        "repeat a sample from a seed": options.seed >= 0 and search.temperature,
        "enforce a glossary": options.glossary,
        "choose an alignment_layer": options.alignment_layer,
        # It reads a prompt in one pass, and its search then knows nothing of it.
        "count the repetitions of a prompt": not experiment.task.has_inputs
        and (search.no_repeat_ngram_size or search.repetition_penalty != 1),
    }
    for what in filter(refusals.__getitem__, refusals):
        raise UserError(f"CTranslate2 cannot {what}. Leave that out, or use the engine keras.")


def convert(
    experiment: Experiment, checkpoint: Checkpoint, folder: str, quantize: str | None = None
) -> None:
    """Refuses a checkpoint that lacks one of the model's weights, or has others."""
    check(experiment)
    hparams, task = experiment.hparams, experiment.task
    stored = store.read(checkpoint, task, experiment.family).weights
    weights = _Weights(finetuning.merged(stored), checkpoint.path)
    spec = _family_module(experiment).Converter(hparams, task, weights.take, MAX_POSITIONS).build()
    weights.check_all_taken()
    if task.has_inputs:  # What `alignments.choose_layer` takes.
        spec.decoder.alignment_layer = np.int16(len(spec.decoder.layer) // 2)
        spec.decoder.alignment_heads = np.int16(spec.decoder.num_heads)
    spec.validate()
    spec.optimize(quantize)
    files.make_dirs(folder)
    spec.save(folder)
    for path in files.list_dir(folder):
        files.make_durable(path)


def cached(experiment: Experiment, checkpoint: Checkpoint) -> str:
    """Returns the folder of the converted model, which the first call makes."""
    check(experiment)
    keys = [*experiment.family.architecture, "max_length", "target_start_ids"]
    identity = [
        _REVISION,
        importlib.metadata.version("ctranslate2"),
        store.weights_digest(checkpoint),
        dataclasses.asdict(experiment.task),
        {key: experiment.hparams.get(key) for key in keys},
    ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    folder = files.cache_dir("ctranslate2", digest[:32])
    if not files.is_dir(folder):
        logger.info("Converting it for CTranslate2, once, into %s", folder)
        try:
            with files.staged(folder) as staging:
                convert(experiment, checkpoint, staging)
        except OSError:
            if not files.is_dir(folder):  # Else another process was faster.
                raise
    checkpoint.held.clear()
    with contextlib.suppress(OSError, UserError):  # The cache may be read-only, or shared.
        os.utime(folder)
        by_last_use = sorted(files.list_dir(os.path.dirname(folder), "[!.]*"), key=os.path.getmtime)
        for old in {*by_last_use[:-_CACHED_MODELS]} - {folder}:
            files.remove(old)
    return folder


def obstacles(experiment: Experiment) -> Iterator[str]:
    """Yields each reason why CTranslate2 cannot run a model."""
    modalities = experiment.task.modalities
    if experiment.task.shapes:
        yield "It is a model of images, video or speech."
    elif experiment.task.is_classification:
        yield "It is a classifier."
    elif set(modalities.values()) != {ModalityType.SYMBOL} or len(modalities) > 2:
        yield "Its features are not just ids of inputs and targets."
    module = experiment.family.ctranslate2 and _family_module(experiment)
    if registry.Registries.models.of_user(experiment.model_name):
        yield f"{experiment.model_name} is a model of your own."
    elif module and experiment.model_name in module.MODELS:
        yield from module.obstacles(experiment.hparams, experiment.task)
    else:
        yield f"t2t has no converter for {experiment.model_name}."


def _family_module(experiment: Experiment) -> Any:
    return importlib.import_module(experiment.family.ctranslate2 or "")


class _Weights:
    def __init__(self, values: Mapping[str, np.ndarray], source: str) -> None:
        self._left = dict(values)
        self._source = source

    def take(self, name: str, *shape: int) -> np.ndarray:
        if name not in self._left:
            raise self._mismatch(name, "is not in the checkpoint")
        value = self._left.pop(name)
        if value.shape != shape:
            raise self._mismatch(
                name, f"is {value.shape} in the checkpoint and {shape} in the model"
            )
        return value.astype("float32", copy=False)

    def check_all_taken(self) -> None:
        if self._left:
            more = f", nor are {len(self._left) - 1} more" if len(self._left) > 1 else ""
            raise self._mismatch(min(self._left), f"is not in the model{more}")

    def _mismatch(self, name: str, detail: str) -> UserError:
        return UserError(
            f"{self._source} does not fit this model. Were the problem, the vocabulary, the model "
            f"and the hparams the same in training?\n  {name}: {detail}"
        )
