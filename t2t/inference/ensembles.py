"""Which runs can form an ensemble."""

import itertools
import re

from t2t import registry
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators import inspection
from t2t.errors import UserError
from t2t.inference import task_kind
from t2t.io import files

_EXAMPLES_TO_COMPARE = 20_000


def check_member(first: Experiment, other: Experiment) -> None:
    """Refuses runs whose probabilities mean different things."""
    if _interface(other) != _interface(first):
        reason = "their vocabularies, vocab_divisor, prepend_mode or preprocessing of images differ"
    elif _task(other) != _task(first) or len(_languages(first) | _languages(other)) > 1:
        reason = f"{other.problem_name} and {first.problem_name} are different tasks"
    elif _have_opposite_data(first, other):
        reason = "the inputs of one's training data are the targets of the other's"
    else:
        return
    raise UserError(f"{other.folder} and {first.folder} cannot form an ensemble: {reason}.")


def _interface(run: Experiment) -> object:
    arrays = run.task.shapes, task_kind.of(run).preprocessing(run)
    return run.fingerprints, run.hparams.vocab_divisor, run.hparams.prepend_mode != "none", arrays


def _task(run: Experiment) -> object:
    name, task = registry.parse_problem_name(run.problem_name), run.task
    kind = task.has_inputs, task.is_classification, task.finds_spans
    return name.was_reversed, name.was_copy, kind, task.target_space_id


def _languages(run: Experiment) -> set[str]:
    return set(
        re.findall(r"^translate_([a-z]{4})_(?:wmt|iwslt|setimes|multi30k)", run.problem_name)
    )


def _have_opposite_data(first: Experiment, other: Experiment) -> bool:
    """Swapping source and target changes neither the vocabulary nor the problem's name."""
    folders = {files.canonical(run.data_dir) for run in (first, other) if run.data_dir}
    task = first.task
    is_text = task_kind.of(first).reads_text and task.has_inputs and not task.is_classification
    if not is_text or len(folders) < 2 or any(map(files.is_remote, folders)):
        return False
    try:
        ours, theirs = _pairs(first), _pairs(other)
    except UserError:  # The data is no longer available.
        return False
    return len(ours & {pair[::-1] for pair in theirs}) > 2 * len(ours & theirs)


def _pairs(run: Experiment) -> set[tuple[int, int]]:
    examples = inspection.stored_examples(run.problem, run.data_dir or "", "train")
    return {
        (hash(tuple(one.get("inputs", ()))), hash(tuple(one.get("targets", ()))))
        for one in itertools.islice(examples, _EXAMPLES_TO_COMPARE)
    }
