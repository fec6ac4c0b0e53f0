"""Checks an old problem class when it is looked up."""

import functools
import logging
from typing import Any

from t2t import registry
from t2t.compat.missing import GUIDE, Missing, error_for

logger = logging.getLogger(__name__)

# Hooks of `Text2TextProblem` that Tensor2Tensor 1.15.7 had already stopped reading.
_OBSOLETE = {
    "generator": "generate_samples",
    "is_character_level": "vocab_type",
    "num_shards": "dataset_splits",
    "targeted_vocab_size": "approx_vocab_size",
    "use_subword_tokenizer": "vocab_type",
    "vocab_file": "vocab_filename",
    "vocab_name": "vocab_filename",
}
# Hooks that Tensor2Tensor's trainer called, and t2t's does not.
_UNCALLED = {
    "dataset": "preprocess_example",
    "eval_hooks": "decode_hooks",
    "input_fn": "preprocess_example",
    "make_estimator_input_fn": "preprocess_example",
    "preprocess": "preprocess_example",
    "serving_input_fn": "preprocess_example",
}


@functools.cache
def check(problem_class: Any) -> Any:
    """Refuses a class whose base t2t lacks, and warns once of overrides that have no effect."""
    if isinstance(problem_class, Missing):
        raise error_for(problem_class)
    classes = getattr(problem_class, "__mro__", ())
    is_text = any(base.__name__ == "Text2TextProblem" for base in classes)
    own = {name for base in classes if not registry.is_built_in(base) for name in vars(base)}
    hooks = _UNCALLED | (_OBSOLETE if is_text else {})
    if any(base.__name__ == "VideoProblem" for base in classes):
        hooks["preprocess"] = "preprocess_window"
    for hook, instead in hooks.items():
        if hook in own:
            logger.warning(
                "%s defines %s, which t2t ignores. Its place is taken by %s; see %s.",
                *(problem_class.__name__, hook, instead, GUIDE),
            )
    return problem_class
