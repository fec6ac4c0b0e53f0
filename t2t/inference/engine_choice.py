"""Whether CTranslate2 may stand in for the Keras engine, when t2t-decoder is given no engine."""

import logging
from collections.abc import Iterator

from t2t import accelerators, runtime
from t2t.checkpoints.experiment import Experiment
from t2t.hparams import HParams
from t2t.inference import ctranslate2_convert, limits, purpose
from t2t.inference.decode_hparams import DEFAULTS
from t2t.inference.engine import Search

logger = logging.getLogger(__name__)

# Any other decode hparam needs Keras unless it has its default, so a new one is safe.
_SAME_IN_BOTH = (
    "batch_size", "decode_from_file", "decode_reference", "decode_timeout_mins", "decode_to_file",
    "delimiter", "identity_output", "keep_markup", "log_results", "max_input_size", "num_decodes",
    "num_samples", "shard_google_format", "shard_id", "shards", "shards_start_offset",
    "source_prefix", "split_sentences", "summaries_log_dir", "temperature", "top_k", "top_p",
    "write_beam_scores",
)  # fmt: skip
_CHECKED_BELOW = ("alpha", "beam_size", "extra_length", "seed")
# CTranslate2 ranks the beams that a limit cuts otherwise, so outputs must rarely reach it.
_MIN_EXTRA_LENGTH = 50
# It stops without regard to alpha, and so misses the long outputs that a higher one favours.
_MAX_ALPHA = 0.6


def suits_ctranslate2(run: Experiment, options: HParams) -> bool:
    """Whether it gives nearly all of Keras's lines. If it can run the model, this logs why not."""
    if runtime.is_backend_chosen() or any(ctranslate2_convert.obstacles(run)):
        return False
    if reason := next(_reasons(run, options), None):
        logger.info("CTranslate2 is not used, because %s.", reason)
    return not reason


def _reasons(run: Experiment, options: HParams) -> Iterator[str]:
    if accelerators.has_nvidia_gpu() or accelerators.has_tpu():
        yield "this machine has an accelerator"
    hparams = run.hparams
    if not run.task.has_inputs or hparams.prepend_mode != "none":
        yield "it batches only prompts of equal length"
    if hparams.activation_dtype != "float32" or hparams.get("gpu_automatic_mixed_precision"):
        yield "the model does not compute in float32"
    if purpose.parses(run):
        yield "it does not keep to trees"
    yield from (f"of the decode hparam {key}" for key in _unsuitable_options(run, options))
    longest = limits.input_limit(options, run) + limits.extra_length(options, run)
    if min(longest, limits.positions(hparams)) >= ctranslate2_convert.MAX_POSITIONS - 1:
        yield "the texts may be too long for it"


def _unsuitable_options(run: Experiment, options: HParams) -> Iterator[str]:
    for key, default in DEFAULTS.items():
        if key not in _SAME_IN_BOTH + _CHECKED_BELOW and options.get(key) != default:
            yield key
    search = Search.of(options, run.hparams)
    if search.temperature and options.seed >= 0:
        yield "seed"
    if search.beam_size > 1 and search.alpha > _MAX_ALPHA:
        yield "alpha"
    if 2 * search.beam_size > run.task.vocab_sizes["targets"]:
        yield "beam_size"
    if 0 <= options.extra_length < _MIN_EXTRA_LENGTH:
        yield "extra_length"
