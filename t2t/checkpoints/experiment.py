"""A problem, a model and hparams, resolved from flags and from what a run folder holds."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from t2t import __version__, accelerators, registry, settings
from t2t.checkpoints import checkpoint, pretrained, run_folder, vocabularies
from t2t.checkpoints.run_folder import Names, Saved
from t2t.data_generators.engine.manifest import Manifest
from t2t.data_generators.image_utils import ImageProblem
from t2t.data_generators.lengths import GENERIC_MAX_LENGTHS, Lengths, Sample
from t2t.data_generators.speech_recognition import SpeechRecognitionProblem
from t2t.data_generators.task import Task
from t2t.errors import T2TError, UserError
from t2t.hparams import HParams, keys, parse_assignments, rules
from t2t.io import files
from t2t.models import family, finetuning
from t2t.models.family import Family
from t2t.text.wordpiece_encoder import WordPieceEncoder

logger = logging.getLogger(__name__)


@dataclasses.dataclass
class Experiment:
    folder: str
    problem_name: str
    model_name: str
    hparams_set: str | None
    hparams: HParams
    data_dir: str | None
    task: Task
    encoders: vocabularies.Encoders
    stored_lengths: Lengths | None = None
    typical_ids: vocabularies.TypicalIds | None = None
    accelerator_batch_size: int | None = None  # For a new run whose batch size nobody chose.
    source_prefixes: tuple[str, ...] = ()  # Those of the training data, each once.
    epoch_batches: float = 0.0  # For a model with the hparam `train_epochs`.

    def __post_init__(self) -> None:
        if fit := self.family.fit_to_encoders:
            fit(self.hparams, self.encoders)

    @property
    def is_as_published(self) -> bool:
        """Whether it is a pretrained model that t2t has not trained, and so has seen no lengths."""
        return self.stored_lengths is not None and not self.stored_lengths.targets

    def without_adapters(self) -> "Experiment":
        """Returns the run whose model takes this one's weights, with LoRA's merged in."""
        hparams = finetuning.without_adapters(self.hparams)
        return self if hparams is self.hparams else dataclasses.replace(self, hparams=hparams)

    @functools.cached_property
    def lengths(self) -> Lengths | None:
        """The lengths of the training data, which are measured if the run did not store them."""
        if self.stored_lengths or self.task.shapes or not self.data_dir:
            return self.stored_lengths
        if files.is_remote(self.data_dir):  # Decoding must not need the bucket's credentials.
            return None
        try:
            cached = self._lengths_file(self.data_dir)
            with contextlib.suppress(UserError, TypeError):
                return Lengths(**files.read_json(cached))
            sample = Sample.read(self.problem, self.task, self.data_dir)
        except (UserError, OSError):
            return None
        if not sample:
            return None
        lengths = sample.lengths(self.hparams)
        with contextlib.suppress(UserError, OSError):  # The cache may be read-only.
            files.write_json(cached, dataclasses.asdict(lengths))
        return lengths

    def _lengths_file(self, data_dir: str) -> str:
        """Measuring takes about as long as all the rest of the decoder's start."""
        problem = self.problem
        shards = problem.data_files(data_dir, "train")
        identity = [
            *(__version__, self.problem_name, problem.was_reversed, _plain(self.hparams)),
            [(files.canonical(one), files.size(one), files.modified_time(one)) for one in shards],
        ]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return files.cache_dir("lengths", f"{digest[:32]}.json")

    @functools.cached_property
    def problem(self) -> Any:
        """The problem on its data folder, which must have this run's vocabulary."""
        if not self.data_dir or not files.is_dir(self.data_dir):
            where = f" {self.data_dir} is not a folder." if self.data_dir else ""
            raise UserError(f"Give --data_dir, the folder with the data.{where}")
        problem, _, encoders = _open_problem(self.problem_name, self.hparams, self.data_dir)
        if pretrained.has_same_ids(self.encoders, encoders):
            return problem
        if difference := differences(self.fingerprints, vocabularies.fingerprints(encoders)):
            raise UserError(f"{self.data_dir} has another vocabulary than the run:\n{difference}")
        return problem

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        return vocabularies.fingerprints(self.encoders)

    @property
    def family(self) -> Family:
        return family.of(self.model_name, self.hparams_set)

    @property
    def suits_onednn(self) -> bool:
        return bool(self.task.shapes) or self.family.suits_onednn

    def build_model(self, model_class: type | None = None) -> Any:
        """Returns the model with fresh weights. This imports the back end."""
        from t2t import backend

        accelerators.warn_if_unusable(backend.NAME, backend.accelerator())
        try:
            model = (model_class or registry.model(self.model_name))(self.hparams, self.task)
            model.create_weights()
        except AttributeError as error:
            if not str(error).startswith("Unknown hparam"):
                raise
            raise UserError(
                f"{self.hparams_set} does not suit {self.model_name}. {error}"
            ) from error
        return model

    def save(self, folder: str | None = None) -> None:
        """Writes all that decoding needs, except the weights."""
        folder = folder or self.folder
        names = Names(self.problem_name, self.model_name, self.hparams_set, "", self.data_dir)
        specs = vocabularies.store(self.encoders, folder, self.problem_name, self.hparams)
        hparams = _plain(self.hparams)
        of_data = self.fingerprints, self.lengths, self.typical_ids, self.source_prefixes
        run_folder.write(folder, Saved(names, hparams, self.task, specs, *of_data))


def open_run(folder: str, given: Names) -> Experiment:
    """Opens a trained run. Flags fill in what its folder does not record."""
    saved = run_folder.read(folder)
    problem_name, model_name, set_name = _resolve_names(folder, given, saved)
    hparams = _resolve_hparams(folder, model_name, set_name, given, saved)
    data_dir = given.data_dir or saved.names.data_dir
    if saved.task and is_other_direction(saved.names.problem or problem_name, problem_name):
        raise UserError(
            f"{folder} learned {saved.names.problem}, and {problem_name} is another direction. "
            "Leave --problem out."
        )

    stands_alone = None not in saved.encoders.values() and problem_name == saved.names.problem
    if saved.task and stands_alone:
        task, encoders = saved.task, vocabularies.load(saved.encoders, folder)
    else:
        copies = os.path.join(folder, vocabularies.FOLDER)
        has_copies = None in saved.encoders.values() and files.list_dir(copies)
        source = given.data_dir or (copies if has_copies else data_dir)
        try:
            _, task, encoders = _open_problem(problem_name, hparams, source or folder)
        except (UserError, FileNotFoundError) as error:
            if given.data_dir or isinstance(error, KeyError):
                raise
            raise UserError(f"{error}\nGive --data_dir, the folder with the vocabulary.") from error
        if not saved.fingerprints and saved.encoders:  # A pretrained model, on any problem.
            pretrained.check_vocabulary(folder, encoders, source or folder)
        if difference := differences(saved.fingerprints, vocabularies.fingerprints(encoders)):
            raise UserError(f"{source} has another vocabulary than {folder}:\n{difference}")
    lengths = saved.lengths if problem_name == saved.names.problem else None
    return Experiment(
        *(folder, problem_name, model_name, set_name, hparams, data_dir, task, encoders, lengths),
        source_prefixes=saved.source_prefixes,
    )


def plan_training(
    folder: str, given: Names, warm_start_from: str | None = None
) -> tuple[Names, HParams]:
    """Resolves and checks a training's settings, before its data has to exist."""
    saved = _settings_to_keep(folder)
    if warm_start_from and saved.hparams is None:
        saved = pretrained.inherited_settings(warm_start_from, given) or saved
    problem_name, model_name, set_name = _resolve_names(folder, given, saved)
    _warn_of_other_problems_keys(registry.problem(problem_name), given)
    hparams = _resolve_hparams(folder, model_name, set_name, given, saved)
    rules.check_training_hparams(hparams)

    names = Names(problem_name, model_name, set_name, given.hparams)
    if checkpoint.newest(folder):
        _check_resumed_problem(folder, saved, names)
        _check_resumed_hparams(folder, saved, names, hparams)
    elif hparams.get("lora_rank") and not warm_start_from:
        raise UserError("lora_rank adapts a trained model. Name one with --warm_start_from.")
    data_dir = given.data_dir or saved.names.data_dir
    if not data_dir:
        raise UserError("Give --data_dir, the folder with the data.")
    return dataclasses.replace(names, data_dir=data_dir), hparams


def start_training(
    folder: str,
    names: Names,
    hparams: HParams,
    warm_start_from: str | None = None,
    has_default_set: bool = False,
) -> Experiment:
    """Opens the data for what `plan_training` returned."""
    assert names.problem and names.model and names.data_dir
    registry.problem(names.problem).data_files(names.data_dir, "train")
    problem, task, encoders = _open_problem(names.problem, hparams, names.data_dir)
    text = encoders.get("inputs" if task.has_inputs else "targets")
    if family.of(names.model).needs_wordpiece and not isinstance(text, WordPieceEncoder):
        flag = f"--vocab_file={warm_start_from}" if warm_start_from else "--vocab_type=wordpiece"
        raise UserError(
            f"{names.model} needs a WordPiece vocabulary, and {names.problem} in {names.data_dir} "
            f"has none. Run t2t-datagen on labeled_text or plain_text with {flag}, or see "
            "docs/vocabularies.md."
        )
    saved = _settings_to_keep(folder)
    if warm_start_from and saved.hparams is None:
        pretrained.check_vocabulary(warm_start_from, encoders, names.data_dir)
    fingerprints = vocabularies.fingerprints(encoders)
    _refuse_change(folder, differences(saved.fingerprints, fingerprints))
    sample = Sample.read(problem, task, names.data_dir)
    follows = _max_length_follows_data(folder, saved, names, hparams, bool(warm_start_from))
    if sample and follows:
        sample.raise_max_length(hparams)
    typical_ids = None
    is_shared = fingerprints.get("inputs vocabulary") == fingerprints.get("targets vocabulary")
    if sample and task.has_inputs and is_shared:
        typical_ids = vocabularies.typical_ids(problem, names.data_dir)
        _refuse_swapped_sides(folder, saved, typical_ids)
    is_chosen = "batch_size" in {*parse_assignments(names.hparams), *settings.gin_hparams()}
    is_open = has_default_set and saved.hparams is None and not (is_chosen or warm_start_from)
    manifest = Manifest.read(names.data_dir, problem.dataset_filename())
    examples = manifest.examples.get("train", 0) if manifest else 0
    return Experiment(
        folder,
        names.problem,
        names.model,
        names.hparams_set,
        hparams,
        names.data_dir,
        task,
        encoders,
        sample.lengths(hparams, follows) if sample else None,
        typical_ids,
        sample.accelerator_batch_size(hparams) if sample and is_open else None,
        tuple(dict.fromkeys(manifest.source_prefixes if manifest else ())),
        sample.batches_per_epoch(hparams, examples)
        if sample and "train_epochs" in hparams
        else 0.0,
    )


def is_other_direction(first: str, second: str) -> bool:
    """Whether two names are the same problem but for `_rev` or `_copy`."""
    one, other = registry.parse_problem_name(first), registry.parse_problem_name(second)
    return one != other and one.base_name == other.base_name


def differences(
    before: Mapping[str, Any], after: Mapping[str, Any], among: Iterable[str] | None = None
) -> str:
    """Lists the keys that both have with different values, one per line."""
    shared = before.keys() & after.keys() & set(after if among is None else among)
    changed = [key for key in sorted(shared) if before[key] != after[key]]
    return "\n".join(f"  {key}: was {before[key]}, now {after[key]}" for key in changed)


def _warn_of_other_problems_keys(problem: Any, given: Names) -> None:
    """Every hparams set accepts these keys, but only one kind of problem reads each."""
    for key in (*settings.gin_hparams(), *parse_assignments(given.hparams)):
        if key.startswith("multiproblem_") and not hasattr(problem, "task_list"):
            logger.warning("The hparam %s has no effect: this is no MultiProblem.", key)
        elif key in keys.AUDIO and not isinstance(problem, SpeechRecognitionProblem):
            logger.warning("The hparam %s has no effect: this is no problem of speech.", key)
        elif key in keys.IMAGES and not isinstance(problem, ImageProblem):
            logger.warning("The hparam %s has no effect: this is no problem of images.", key)


def _check_resumed_problem(folder: str, saved: Saved, names: Names) -> None:
    """A run may continue on another problem, since `start_training` compares the vocabularies."""
    assert names.problem
    before, after = saved.names.problem or names.problem, names.problem
    if saved.task:
        is_refused = is_other_direction(before, after)
    else:
        # Tensor2Tensor stored no vocabulary to compare, nor the `_rev` that some models imply.
        is_implied = family.of(names.model).reverses_image_problems and after == f"{before}_rev"
        is_same = registry.parse_problem_name(before) == registry.parse_problem_name(after)
        is_refused = not (is_same or is_implied)
    if is_refused:
        _refuse_change(folder, f"  problem: was {before}, now {after}")


def _check_resumed_hparams(folder: str, saved: Saved, names: Names, hparams: HParams) -> None:
    """Refuses another model, architecture or hparams set, and logs all other changes."""
    if saved.hparams is None:
        return
    model_family = family.of(names.model, names.hparams_set)
    implied = _tf1_hparams(folder, model_family, saved)
    before = {key: implied.get(key, value) for key, value in saved.hparams.items()}
    before = {key: keys.OPTIONAL[key] for key in keys.ADAPTERS} | before
    before["model"] = saved.names.model or names.model
    after = {"model": names.model, **_plain(hparams)}
    fixed = {"model", *model_family.architecture}
    if saved.names.hparams_set not in (None, names.hparams_set):
        # The saved values would hide those of the new set, so it must have the same ones.
        before["hparams_set"], after["hparams_set"] = saved.names.hparams_set, names.hparams_set
        after |= _plain(settings.build_hparams(names.hparams_set, names.hparams))
        fixed = set(after) if differences(before, after, saved.hparams) else set()
    _refuse_change(folder, differences(before, after, fixed))
    if changes := differences(before, after, after.keys() - model_family.inert.keys()):
        logger.info("These hparams change from here on:\n%s", changes)


def _refuse_swapped_sides(folder: str, saved: Saved, now: vocabularies.TypicalIds) -> None:
    before, names = saved.typical_ids, saved.names
    if before is None and saved.fingerprints and names.problem and names.data_dir:
        with contextlib.suppress(T2TError):  # The earlier data or its problem may be gone.
            before = vocabularies.typical_ids(registry.problem(names.problem), names.data_dir)
    if before and vocabularies.is_swapped(before, now):
        _refuse_change(
            folder, "  direction: the inputs now look as its targets did, and vice versa"
        )


def _max_length_follows_data(
    folder: str, saved: Saved, names: Names, hparams: HParams, is_warm: bool
) -> bool:
    """`max_length` follows the data unless the user chose it, or it sizes existing weights."""
    if "max_length" in {*parse_assignments(names.hparams), *settings.gin_hparams()}:
        return False
    if "max_positions" in hparams:  # Such a model cannot read more than its hparams set allows.
        return False
    if rules.max_length_sizes_weights(hparams) and (is_warm or saved.hparams is not None):
        return False
    if saved.lengths:
        return saved.lengths.sets_max_length
    # Without stored lengths, only a run's last command shows what the user chose.
    earlier = run_folder.read_flags(folder).get("hparams", "") if saved.task else ""
    is_chosen = "max_length" in parse_assignments(earlier)
    return hparams.max_length in GENERIC_MAX_LENGTHS and not is_chosen


def _settings_to_keep(folder: str) -> Saved:
    """The settings of a run that never saved a checkpoint may all change."""
    if run_folder.is_native(folder) and not checkpoint.newest(folder):
        return Saved()
    return run_folder.read(folder)


def _resolve_names(folder: str, given: Names, saved: Saved) -> tuple[str, str, str | None]:
    problem = given.problem or saved.names.problem
    if not problem:
        raise UserError(f"Give --problem: {folder} does not tell it.")
    model = given.model or saved.names.model or registry.problem(problem).default_model
    set_name = given.hparams_set or saved.names.hparams_set
    if not set_name and saved.hparams is None:
        set_name = registry.problem(problem).default_hparams_set
        if not set_name:
            raise UserError(f"Give --hparams_set{'' if model else ' and --model'}.")
    if not model:
        raise UserError(f"Give --model: {folder} does not tell it.")
    if model not in registry.list_models() and (given.model or not saved.task):
        registry.model(model)  # Raises with the nearest names.
    is_forward = not problem.endswith(("_rev", "_copy"))
    reverses = family.of(model).reverses_image_problems
    if reverses and is_forward and (given.problem or not saved.task):
        problem += "_rev" if isinstance(registry.problem(problem), ImageProblem) else ""
    return problem, model, set_name


def _resolve_hparams(
    folder: str, model: str, set_name: str | None, given: Names, saved: Saved
) -> HParams:
    if saved.hparams is not None and not given.hparams_set:
        # A set of the user's own need not be at hand, since its values were saved.
        is_known = set_name in registry.list_hparams()
        set_name = set_name if is_known else None if saved.task else "transformer_base"
    model_family, values = family.of(model, set_name), saved.hparams or {}
    implied = _tf1_hparams(folder, model_family, saved)
    overrides = given.hparams or saved.names.hparams
    hparams = settings.build_hparams(set_name, overrides, {**implied, **values}, model_family)
    # Tensor2Tensor saved these keys but ignored them, so the saved values do not describe the run.
    for key in sorted(implied.keys() & values.keys()):
        if hparams.get(key) != implied[key]:
            logger.info("Tensor2Tensor ignored %s, so this run has %r.", key, implied[key])
            hparams.set_hparam(key, implied[key])
    rules.check_hparams(hparams, model_family)
    return hparams


def _tf1_hparams(folder: str, model_family: Family, saved: Saved) -> Mapping[str, Any]:
    last = checkpoint.newest(folder) if model_family.tf1_hparams and not saved.task else None
    return model_family.tf1_hparams if last and not last.is_native else {}


def _open_problem(name: str, hparams: HParams, data_dir: str) -> tuple[Any, Task, dict[str, Any]]:
    problem = registry.problem(name)
    hparams.data_dir = data_dir  # Problems' hooks read it there, and may change other keys.
    task = Task.of(problem, hparams)
    known = problem.get_hparams().vocabulary
    return problem, task, {name: known[name] for name in task.modalities if known.get(name)}


def _plain(hparams: HParams) -> dict[str, Any]:
    values = json.loads(hparams.to_json())
    return {key: value for key, value in values.items() if key not in keys.COMMAND_KEYS}


def _refuse_change(folder: str, difference: str) -> None:
    if difference:
        raise UserError(
            f"{folder} holds a run with other settings:\n{difference}\n"
            f"Choose a new --output_dir. --warm_start_from={folder} carries over what fits."
        )
