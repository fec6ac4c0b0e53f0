"""The settings of decoding, as `--decode_hparams` spells them."""

import logging
import math
from collections.abc import Callable
from typing import Any

from t2t import settings
from t2t.errors import UserError, did_you_mean
from t2t.hparams import HParams, UnknownNameError, parse_assignments
from t2t.text.glossary import Glossary

logger = logging.getLogger(__name__)

MAX_BEAM_SIZE = 256
MAX_EXTRA_LENGTH = 65_536
MAX_FRAMES = 10_000

DEFAULTS = {
    "alignment_layer": 0,
    "alpha": 0.6,
    "batch_size": 0,
    "beam_size": 4,
    "border_percent": 2,
    "channel_interp": "all",
    "decode_from_file": "",
    "decode_in_memory": False,
    "decode_reference": "",
    "decode_timeout_mins": 240,
    "decode_to_file": "",
    "delimiter": "\n",
    "extra_length": -1,
    "flat_trees": False,
    "force_decode_length": False,
    "frames_per_second": 10,
    "given_share": 0.5,
    "glossary": "",
    "identity_output": False,
    "keep_markup": None,
    "level_interp": [0, 1, 2],
    "log_results": False,
    "max_display_decodes": 5,
    "max_display_outputs": 10,
    "max_input_size": -1,
    "min_length": 0,
    "multiproblem_task_id": -1,
    "no_repeat_ngram_size": 0,
    "num_decodes": 1,
    "num_frames": 0,
    "num_interp": 11,
    "num_samples": -1,
    "rank_interp": 1,
    "repetition_penalty": 1.0,
    "return_alignments": False,
    "return_beams": False,
    "return_token_scores": False,
    "save_frames": True,
    "seed": -1,
    "shard_google_format": False,
    "shard_id": 0,
    "shards": 1,
    "shards_start_offset": 0,
    "skip_eos_postprocess": False,
    "source_prefix": None,
    "split_sentences": None,
    "summaries_log_dir": "decode",
    "temperature": 0.0,
    "top_k": 0,
    "top_p": 1.0,
    "write_beam_scores": False,
}
CONSTRAINTS = (
    "glossary", "keep_markup", "min_length", "no_repeat_ngram_size", "repetition_penalty",
    "return_token_scores",
)  # fmt: skip
INERT: dict[str, dict[str, Any]] = {
    "Tensor2Tensor's Transformer did not read it either.": {
        "block_size": 0,
        "eos_penalty": 0.0,
        "guess_and_check_epsilon": -1,
        "guess_and_check_top_k": 0,
        "insertion_parallel": False,
        "min_length_ratio": 0.0,
    },
    "Images and clips are always written.": {
        "display_decoded_images": False,
        "save_images": False,
    },
    "t2t lacks the similarity of VGG features.": {"vgg_ckpt_path": ""},
    "It belongs to MLPerf's logging.": {
        "mlperf_decode_step": 0.0,
        "mlperf_success": False,
        "mlperf_threshold": 25.0,
    },
    "It belongs to Estimator's exports.": {"export_extra_infer_outputs": ""},
}
BOUNDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "alignment_layer": (lambda value: value >= 0, "a layer, counted from 1, or 0 for the default"),
    "alpha": (lambda value: 0 <= value <= 10, "from 0 to 10"),
    "batch_size": (lambda value: value >= 0, "0, which batches by tokens, or more"),
    "beam_size": (lambda value: 1 <= value <= MAX_BEAM_SIZE, f"from 1 to {MAX_BEAM_SIZE}"),
    "border_percent": (lambda value: 0 <= value <= 100, "from 0 to 100"),
    "channel_interp": (lambda value: value in ("all", "ranked"), "all or ranked"),
    "delimiter": (bool, "some text"),
    "extra_length": (
        lambda value: -1 <= value <= MAX_EXTRA_LENGTH,
        f"from 0 to {MAX_EXTRA_LENGTH}, or -1 to follow the training data",
    ),
    "frames_per_second": (lambda value: 1 <= value <= 50, "from 1 to 50, as a GIF plays"),
    "given_share": (lambda value: 0 <= value < 1, "at least 0 and below 1"),
    "keep_markup": (lambda value: value in (None, True, False), "True or False"),
    "max_display_decodes": (lambda value: value >= 1, "at least 1"),
    "max_display_outputs": (lambda value: value >= 0, "0 or more"),
    "min_length": (lambda value: 0 <= value <= MAX_EXTRA_LENGTH, f"from 0 to {MAX_EXTRA_LENGTH}"),
    "multiproblem_task_id": (lambda value: value >= -1, "a task's index or id, or -1"),
    "no_repeat_ngram_size": (lambda value: 0 <= value <= 64, "from 1 to 64, or 0 to ban none"),
    "num_decodes": (lambda value: value >= 1, "at least 1"),
    "num_frames": (lambda value: 0 <= value <= MAX_FRAMES, f"from 1 to {MAX_FRAMES:,}"),
    "num_interp": (lambda value: 2 <= value <= MAX_FRAMES, f"from 2 to {MAX_FRAMES:,}"),
    "rank_interp": (lambda value: value >= 1, "at least 1"),
    "repetition_penalty": (lambda value: 0 < value <= 100, "above 0 and at most 100"),
    "source_prefix": (lambda value: isinstance(value, str | None), "text"),
    "split_sentences": (lambda value: value in (None, True, False), "True or False"),
    "temperature": (lambda value: 0 <= value < math.inf, "0 or more"),
    "top_k": (lambda value: value >= 0, "0, which keeps all tokens, or more"),
    "top_p": (lambda value: 0 < value <= 1, "above 0 and at most 1"),
}


def decode_hparams(
    overrides: str = "", defaults: dict[str, Any] | None = None, /, **values: Any
) -> HParams:
    """Applies an export's `defaults`, then gin's, then the `a=1,b=2` overrides, then `values`.

    A `glossary` may be given as a path or a mapping. In the result it is a `Glossary`, or empty.
    """
    terms = values.pop("glossary", None)
    inert = {key: default for group in INERT.values() for key, default in group.items()}
    options = HParams(**DEFAULTS, **inert)
    earlier = (defaults or {}) | settings.gin_decode_hparams()
    for key in [*earlier, *parse_assignments(overrides or ""), *values]:
        if key not in options:
            raise UnknownNameError(f"Unknown decode hparam {key}.{did_you_mean(key, DEFAULTS)}")
    options.override_from_dict(earlier)
    options.parse(overrides or "").override_from_dict(values)
    for key, (holds, rule) in BOUNDS.items():
        if not holds(options.get(key)):
            raise UserError(f"The decode hparam {key} must be {rule}, not {options.get(key)!r}.")
    for reason, group in INERT.items():
        for key in (key for key, default in group.items() if options.get(key) != default):
            logger.warning("The decode hparam %s has no effect. %s", key, reason)
    if terms is not None or options.glossary:
        options.glossary = Glossary.of(options.glossary if terms is None else terms)
    return options


def with_defaults(options: HParams, overrides: str, defaults: dict[str, Any]) -> HParams:
    """Gives `options` a model's `defaults`, where no flag, gin file or override sets the key."""
    by_flags = (key for key, default in DEFAULTS.items() if options.get(key) != default)
    given = {*by_flags, *parse_assignments(overrides or ""), *settings.gin_decode_hparams()}
    if not (kept := {key: value for key, value in defaults.items() if key not in given}):
        return options
    checked = decode_hparams(**kept)
    return options.replace(**{key: checked.get(key) for key in kept})
