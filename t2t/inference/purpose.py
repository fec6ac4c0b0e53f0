"""What a model of text is for, as far as its run tells: whole documents, translation or parsing."""

import functools
import re

from t2t import registry, registry_index
from t2t.checkpoints.experiment import Experiment
from t2t.inference import source_prefix
from t2t.text.subword_encoder import SubwordTextEncoder

# Corpora of single sentences have a few percent of lines with two.
_SHARE_OF_PARAGRAPHS = 0.2
_LONGEST_SENTENCE = 512  # In ids. A higher max_length was chosen for documents.
_DOCUMENT_PROBLEM = re.compile("summar|wikisum|dailymail|squad|babi|dialog|paragraph|document")
_MAX_LENGTH_RATIO = 2.5  # Of a text and its translation, in ids.


def rewrites_text(run: Experiment) -> bool:
    return run.task.has_inputs and run.task.token_feature == "targets"


def reads_sentences(run: Experiment, prefix: str = "") -> bool:
    """Whether the model learned inputs with this source prefix from single sentences."""
    if source_prefix.asks_to_translate(prefix, run):
        return True
    if run.lengths:
        return run.lengths.multi_sentence < _SHARE_OF_PARAGRAPHS
    if _DOCUMENT_PROBLEM.search(run.problem_name):
        return False
    encoder, hparams = run.encoders.get("inputs"), run.hparams
    return run.problem_name.startswith("translate") or not (
        max(hparams.max_length, hparams.max_input_seq_length) > _LONGEST_SENTENCE
        or (isinstance(encoder, SubwordTextEncoder) and _was_learned_from_paragraphs(encoder))
    )


def translates(run: Experiment, prefix: str = "") -> bool:
    """A user's own pairs count as translations if their two sides are of like length."""
    name = registry.parse_problem_name(run.problem_name).base_name
    if not rewrites_text(run) or parses(run):
        return False
    if name.startswith("translate") or prefix.lower().startswith("translate"):
        return True
    if run.is_as_published:
        return reads_sentences(run, prefix)
    is_named_task = name in registry_index.PROBLEMS and name != "parallel_text"
    if is_named_task or _DOCUMENT_PROBLEM.search(f"{name} {prefix.lower()}"):
        return False
    if run.lengths:
        return 1 / _MAX_LENGTH_RATIO <= run.lengths.ratio <= _MAX_LENGTH_RATIO
    return reads_sentences(run)


def parses(run: Experiment) -> bool:
    if run.problem_name in registry_index.PROBLEMS and run.problem_name.startswith("parsing"):
        return True
    return rewrites_text(run) and bool(run.lengths and run.lengths.are_trees)


@functools.lru_cache(maxsize=4)
def _was_learned_from_paragraphs(encoder: SubwordTextEncoder) -> bool:
    """Compares how frequent a full stop is inside a text, where a space follows, and at its end."""
    subwords = encoder.all_subtoken_strings

    def rank(*names: str) -> int:
        return next((n for n, one in enumerate(subwords) if one in names), len(subwords))

    inside = rank(". _", " . _")
    return inside < min(2 * rank("._", " ._"), len(subwords))
