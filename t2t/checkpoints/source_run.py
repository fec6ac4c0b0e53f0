"""What the run that a warm start loads was trained with: its hparams and its vocabularies."""

import dataclasses
import logging
import os
import pathlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from t2t import registry, settings
from t2t.checkpoints import run_folder, vocabularies
from t2t.checkpoints.checkpoint import Checkpoint
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.modality_type import ModalityType
from t2t.data_generators.own_files import own_vocabularies
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import keys
from t2t.io import files
from t2t.models import family
from t2t.text.image_encoder import ImageEncoder
from t2t.text.text_encoder import TextEncoder
from t2t.text.token_matching import Tokens

logger = logging.getLogger(__name__)

SIDES = ("inputs", "targets")
# t2t refuses other values, which a run of Tensor2Tensor may have.
_OTHER_ATTENTION = ("causal_decoder_self_attention", "hard_attention_k", "num_area_layers")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The vocabulary of one feature. `tokens` is None if the meaning of its ids is unknown."""

    are_labels: bool
    tokens: Tokens | None = None


def of_task(task: Task, encoders: Mapping[str, Any]) -> dict[str, Vocabulary]:
    """Returns the vocabularies of the features that are text or labels."""
    found = {}
    for side in SIDES:
        kind, encoder = task.modalities.get(side), encoders.get(side) or TextEncoder()
        are_labels = kind == ModalityType.CLASS_LABEL
        is_text = kind in (ModalityType.SYMBOL, ModalityType.SYMBOL_WEIGHTS_ALL)
        has_ids = side in task.vocab_sizes and not isinstance(encoder, ImageEncoder)
        if (is_text or are_labels) and has_ids:
            found[side] = Vocabulary(are_labels, Tokens(encoder, task.vocab_sizes[side]))
    return found


class SourceRun:
    def __init__(self, checkpoint: Checkpoint, experiment: Experiment) -> None:
        self.folder = os.path.dirname(checkpoint.path) or "."
        self.saved = run_folder.read(self.folder)
        self._checkpoint, self._experiment = checkpoint, experiment

    def check_architecture(self) -> None:
        """Refuses hparams under which weights of the same shape would compute something else."""
        run, names, theirs = self._experiment, self.saved.names, self.saved.hparams
        if theirs is None and names.hparams_set in registry.list_hparams():
            with settings.in_place_of_gin_hparams({}):
                theirs = settings.build_hparams(names.hparams_set, names.hparams).values()
        if not names.problem:
            logger.warning("%s does not tell its problem, so it is taken to be yours.", self.folder)
        if theirs is None:
            logger.warning("%s does not tell its hparams, so yours are taken.", self.folder)
            return
        their_family = family.of(names.model or run.model_name, names.hparams_set)
        if not self._checkpoint.is_native:
            theirs = {**theirs, **their_family.tf1_hparams}
        fixed = their_family.architecture & run.family.architecture
        fixed -= {*their_family.free_in_warm_start, *run.family.free_in_warm_start}
        theirs = keys.OPTIONAL | theirs
        before, after = _normalized(theirs), _normalized(keys.OPTIONAL | run.hparams.values())
        compared = fixed.union(_OTHER_ATTENTION) & before.keys() & after.keys()
        changed = [key for key in sorted(compared) if before[key] != after[key]]
        if changed:
            listing = "".join(
                f"  {key}: was {theirs[key]}, now {run.hparams.get(key, after[key])}\n"
                for key in changed
            )
            remedy = ",".join(f"{key}={theirs[key]}".replace(" ", "") for key in changed)
            raise UserError(
                f"{self.folder} has another architecture, so its weights would mean something "
                f"else here:\n{listing}Give --hparams={remedy}"
            )

    def vocabularies(self, weights: Mapping[str, np.ndarray]) -> dict[str, Vocabulary]:
        saved = self.saved
        if saved.task is None:
            return self._of_original(weights)
        if None not in saved.encoders.values():
            return self._named(of_task(saved.task, vocabularies.load(saved.encoders, self.folder)))
        if found := self._of_problem(os.path.join(self.folder, vocabularies.FOLDER)):
            return found
        # The code of a custom encoder is not at hand.
        stored = {side: spec for side, spec in saved.encoders.items() if spec}
        found = self._named(of_task(saved.task, vocabularies.load(stored, self.folder)))
        custom = found.keys() & saved.encoders.keys() - stored.keys()
        return found | {side: Vocabulary(found[side].are_labels) for side in custom}

    @property
    def _problem_name(self) -> str:
        return self.saved.names.problem or self._experiment.problem_name

    def _named(self, found: dict[str, Vocabulary]) -> dict[str, Vocabulary]:
        """Classes that only have numbers mean nothing to another problem."""
        names = (self._problem_name, self._experiment.problem_name)
        if len({registry.parse_problem_name(name).base_name for name in names}) == 1:
            return found
        return {side: Vocabulary(True) if _is_numbered(one) else one for side, one in found.items()}

    def _of_problem(self, folder: str) -> dict[str, Vocabulary]:
        is_guess = not self.saved.names.problem
        if is_guess and "source" in registry.problem(self._problem_name).datagen_options:
            return {}  # Tensor2Tensor had no problems that read a user's files.
        try:
            hparams = vocabularies.problem_hparams(
                self._problem_name, self._experiment.hparams, folder
            )
            return self._named(of_task(Task.from_problem_hparams(hparams), hparams.vocabulary))
        except Exception:  # It is not registered, or a user's code misses its files in its own way.
            return {}

    def _of_original(self, weights: Mapping[str, np.ndarray]) -> dict[str, Vocabulary]:
        """Tensor2Tensor kept vocabularies only with the data."""
        rows = _table_rows(weights)
        divisor = (self.saved.hparams or {}).get("vocab_divisor") or 1

        def fits(side: str, one: Vocabulary) -> bool:
            size = one.tokens.size if one.tokens else None
            return size is None or 0 <= rows.get(side, size) - size < divisor

        for folder in self._data_folders():
            for found in (self._of_problem(folder), self._of_files(folder, rows, divisor)):
                if found and all(fits(*pair) for pair in found.items()):
                    logger.info("The vocabulary of %s is taken from %s.", self.folder, folder)
                    return found
        has_labels = "targets/classifier/bias" in weights
        return {"inputs": Vocabulary(False), "targets": Vocabulary(has_labels)}

    def _data_folders(self) -> Iterator[str]:
        """Yields where its vocabulary may be. Its --data_dir may be relative to one above."""
        yield self.folder
        told = self.saved.names.data_dir
        folders = [told] if told else []
        if told and not (files.is_remote(self.folder) or files.is_remote(told)):
            home = pathlib.PurePath(files.absolute(self.folder))
            folders = [*(str(above / told) for above in home.parents), told]
        for folder in dict.fromkeys([*folders, self._experiment.data_dir or ""]):
            if files.is_dir(folder) and not self._has_later_vocabulary(folder):
                yield folder

    def _has_later_vocabulary(self, folder: str) -> bool:
        """Whether t2t-datagen built one there, which Tensor2Tensor then need not have known."""
        name = registry.parse_problem_name(self._problem_name).base_name
        is_known = name in registry.list_problems()
        manifest = Manifest.read(
            folder, registry.problem(name).dataset_filename() if is_known else name
        )
        trained = files.modified_time(self._checkpoint.main_file)
        return manifest is not None and any(
            file in manifest.written or files.modified_time(path) > trained
            for file in manifest.vocabularies
            if files.exists(path := os.path.join(folder, file))
        )

    def _of_files(self, folder: str, rows: dict[str, int], divisor: int) -> dict[str, Vocabulary]:
        """Without the problem's code, finds vocabulary files by their names and their sizes."""
        name = registry.parse_problem_name(self._problem_name).base_name
        # Where other problems have their data, a file of the right size may be theirs.
        is_ours = files.canonical(folder) == files.canonical(self._experiment.data_dir or "")
        is_mixed = is_ours or files.list_dir(folder, "*.manifest.json")
        pattern = f"vocab.{name}.*" if is_mixed and folder != self.folder else "*vocab*"
        candidates = []
        for path in filter(files.is_file, files.list_dir(folder, pattern)):
            start = files.read_bytes(path)
            if start.startswith(b"'<pad>"):
                kind = own_vocabularies.SUBWORDS
            elif start.startswith(b"<pad>"):
                kind = own_vocabularies.TOKENS
            else:
                continue
            encoder = own_vocabularies.load(path, kind)
            candidates.append(Tokens(encoder, encoder.vocab_size))
        found = {}
        for side, count in rows.items():
            fitting = [one for one in candidates if 0 <= count - one.size < divisor]
            if fitting and all(fitting[0].same_as(one) for one in fitting):
                found[side] = Vocabulary(False, fitting[0])
        unknown = {side: Vocabulary(side == "targets" and side not in rows) for side in SIDES}
        return unknown | found if found else {}


def _table_rows(weights: Mapping[str, np.ndarray]) -> dict[str, int]:
    """The rows of each side's embedding. A side without one shares the other's."""
    tables = {side: weights.get(f"{side}/embedding/table") for side in SIDES}
    own = {side: len(table) for side, table in tables.items() if table is not None}
    sides = ["inputs"] if "targets/classifier/bias" in weights else SIDES
    return {side: own.get(side, max(own.values())) for side in sides if own}


def _is_numbered(vocabulary: Vocabulary) -> bool:
    tokens = vocabulary.tokens
    if not (vocabulary.are_labels and tokens):
        return False
    return not tokens.are_labels or all(re.fullmatch(r"ID_\d+", str(one)) for one in tokens.entries)


def _normalized(hparams: Mapping[str, Any]) -> dict[str, Any]:
    """Normalises values that build the same model, and drops keys that have no effect."""
    values: dict[str, Any] = {
        key: list(one) if isinstance(one, tuple) else one for key, one in hparams.items()
    }
    for key in values.keys() & {"layer_preprocess_sequence", "layer_postprocess_sequence"}:
        values[key] = str(values[key]).replace("none", "").replace("d", "")  # d is dropout.
    for key in values.keys() & {"attention_key_channels", "attention_value_channels"}:
        values[key] = 0 if values[key] == values.get("hidden_size") else values[key]
    if values.get("pos", "") in (None, "None"):
        values["pos"] = "none"
    if values.get("ffn_layer") == "conv_hidden_relu":
        values["ffn_layer"] = "dense_relu_dense"
    unused: tuple[str, ...] = ("conv_first_kernel",) * (values.get("ffn_layer") != "conv_relu_conv")
    if values.get("self_attention_type") == "dot_product":
        unused += keys.RELATIVE_ATTENTION
    return {key: value for key, value in values.items() if key not in unused}
