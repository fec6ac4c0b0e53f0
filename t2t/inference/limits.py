"""How long inputs and outputs may be. `LoadedModel`, exports and the server all ask here."""

import logging
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from t2t import registry
from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams, rules
from t2t.inference.decode_hparams import MAX_EXTRA_LENGTH
from t2t.text import truncation
from t2t.text.wordpiece_encoder import WordPieceEncoder

logger = logging.getLogger(__name__)

T = TypeVar("T")

EXTRA_LENGTH = 100  # Tensor2Tensor's, and the lowest default.
_LENGTH_MARGIN = 1.5  # New inputs may be longer than any in the training data.
_MAX_IDS_TO_REWRITE = 1024  # Far past its training data, a model leaves out most of an input.
_MAX_IDS_TO_READ = 4096  # To score, classify or continue. Attention costs the square of it.
_MAX_IDS_TO_WINDOW = 16_384  # See `fits_inputs_itself`.


class TooLongError(UserError):
    """Some lines are too long. It is raised before any line is decoded or scored."""

    def __init__(self, tokens: Mapping[int, int], limit: int) -> None:
        self.tokens, self.limit = dict(tokens), limit  # By line, counted from 0.
        first = min(tokens)
        others = (
            f" The same holds for line {listed(sorted(tokens)[1:])}." if len(tokens) > 1 else ""
        )
        super().__init__(
            f"Line {first + 1} is too long: it has {tokens[first]:,} tokens in one piece, and the "
            f"limit is {limit:,}.{others} Split or shorten it. The decode hparam max_input_size=N "
            "reads up to N tokens of an input, and cuts off the rest."
        )

    def __reduce__(self) -> tuple[type, tuple[dict[int, int], int]]:
        return type(self), (self.tokens, self.limit)


def fits_inputs_itself(experiment: Experiment) -> bool:
    """Whether the model, as BERT does, truncates or windows any input to its `max_positions`."""
    has_pieces = any(isinstance(one, WordPieceEncoder) for one in experiment.encoders.values())
    return has_pieces and "max_positions" in experiment.hparams


def input_limit(options: HParams, experiment: Experiment, is_scoring: bool = False) -> int:
    """The maximum length of an input or a prompt, counting an EOS."""
    return min(_wanted_input_limit(options, experiment, is_scoring), positions(experiment.hparams))


def positions(hparams: HParams) -> int:
    """How many ids of a side fit the model's table of positions, beside those that it adds."""
    if hparams.get("pos") != "emb" or "target_start_ids" not in hparams:
        return sys.maxsize
    return rules.text_positions(hparams)


def _wanted_input_limit(options: HParams, experiment: Experiment, is_scoring: bool) -> int:
    if options.max_input_size > 0:
        return options.max_input_size
    task, hparams = experiment.task, experiment.hparams
    if fits_inputs_itself(experiment):
        return _MAX_IDS_TO_WINDOW
    rewrites = task.has_inputs and not (task.is_classification or is_scoring)
    usual = _MAX_IDS_TO_REWRITE if rewrites else _MAX_IDS_TO_READ
    lengths = experiment.lengths
    seen = (lengths.inputs if task.has_inputs else lengths.targets) if lengths else 0
    return max(usual, hparams.max_length, hparams.max_input_seq_length, _with_margin(seen))


def target_limit(options: HParams, experiment: Experiment) -> int:
    """The maximum length of a given target or prefix, counting an EOS. Those are never cut."""
    seen = experiment.lengths.targets if experiment.lengths else 0
    wanted = max(
        _MAX_IDS_TO_READ, options.max_input_size, experiment.hparams.max_length, _with_margin(seen)
    )
    return min(wanted, positions(experiment.hparams))


def cuts_inputs(options: HParams, experiment: Experiment) -> bool:
    """Whether the user chose to cut inputs, here or in training. If not, long ones are refused."""
    in_training = experiment.task.has_inputs and experiment.hparams.max_input_seq_length > 0
    return options.max_input_size > 0 or in_training


def cut(ids: list[int], limit: int, experiment: Experiment) -> list[int]:
    """Leaves room for an EOS. An input keeps its start, and a prompt its end."""
    if not experiment.task.has_inputs:
        return ids[max(len(ids) - limit + 1, 0) :]
    if isinstance(experiment.encoders.get("inputs"), WordPieceEncoder):
        return truncation.longest_first(ids, limit - 1)
    return ids[: limit - 1]


def fit(
    sequences: Sequence[list[int]],
    lines: Sequence[int],
    limit: int,
    experiment: Experiment,
    may_cut: bool,
) -> list[list[int]]:
    """Cuts or refuses the sequences that leave no room for an EOS. `lines` number them."""
    tokens = {n: len(ids) + 1 for n, ids in zip(lines, sequences, strict=True) if len(ids) >= limit}
    if tokens and not may_cut:
        raise TooLongError(tokens, limit)
    if tokens:
        logger.warning("Line %s is cut to max_input_size=%d tokens.", listed(sorted(tokens)), limit)
    return [cut(ids, limit, experiment) for ids in sequences]


def without_refused(
    work: Callable[..., list[T]], *columns: Sequence[str]
) -> tuple[list[T | None], TooLongError | None]:
    """Runs `work` with the lines that it refuses left empty. Their results are None."""
    refusal: TooLongError | None = None
    while True:
        refused: dict[int, int] = refusal.tokens if refusal else {}
        kept = [["" if n in refused else text for n, text in enumerate(one)] for one in columns]
        try:
            return [None if n in refused else one for n, one in enumerate(work(*kept))], refusal
        except TooLongError as error:
            if error.tokens.keys() <= refused.keys():
                raise
            tokens = refused | error.tokens
            limit = refusal.limit if refusal and min(tokens) in refused else error.limit
            refusal = TooLongError(tokens, limit)


def extra_length(options: HParams, experiment: Experiment) -> int:
    """By how many ids an output may exceed its input, or how many may follow a prompt."""
    if options.extra_length >= 0:
        return options.extra_length
    # An export stores the result as a decode hparam, so it must be a valid one.
    return min(_default_extra_length(experiment), MAX_EXTRA_LENGTH)


def _default_extra_length(experiment: Experiment) -> int:
    task, lengths = experiment.task, experiment.lengths
    if lengths:
        return max(
            EXTRA_LENGTH, _with_margin(lengths.extra) if task.has_inputs else lengths.targets
        )
    # No training target was longer than max_length. But the limit stays where Tensor2Tensor's
    # outputs must not change: for its translations and language models, and for users' problems.
    name = registry.parse_problem_name(experiment.problem_name).base_name
    is_ours = name in registry.list_problems() and registry.is_built_in(
        type(registry.problem(name))
    )
    if is_ours and not name.startswith(("translate", "languagemodel")):
        return max(EXTRA_LENGTH, experiment.hparams.max_length)
    return EXTRA_LENGTH


def listed(lines: list[int]) -> str:
    """Names the first ten of some lines, which are counted from 0."""
    more = f" and {len(lines) - 10:,} more" if len(lines) > 10 else ""
    return ", ".join(str(line + 1) for line in lines[:10]) + more


def _with_margin(length: int) -> int:
    return math.ceil(_LENGTH_MARGIN * length)
