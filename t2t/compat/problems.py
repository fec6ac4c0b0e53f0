"""Checks an old problem class when it is looked up."""

import functools
import logging
from typing import Any

from t2t.compat.missing import GUIDE, Missing, error_for
from t2t.data_generators import overrides

logger = logging.getLogger(__name__)

_UNCALLED = {"eval_hooks": "decode_hooks", "serving_input_fn": "preprocess_example"}


@functools.cache
def check(problem_class: Any) -> Any:
    """Refuses a class whose base t2t lacks, and warns once of overrides that have no effect.

    Datagen and training refuse those of them that were meant to change the data.
    """
    if isinstance(problem_class, Missing):
        raise error_for(problem_class)
    own = overrides.own_names(problem_class)
    hooks = _UNCALLED | overrides.obsolete_hooks(problem_class)
    for hook, instead in hooks.items():
        if hook in own:
            logger.warning(
                "%s defines %s, which t2t ignores. Its place is taken by %s; see %s.",
                *(problem_class.__name__, hook, instead, GUIDE),
            )
    return problem_class
