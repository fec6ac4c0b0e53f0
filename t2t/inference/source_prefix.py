"""The text before each input that tells a model its task or its target language."""

import re

from t2t.checkpoints.experiment import Experiment
from t2t.errors import UserError
from t2t.hparams import HParams

# Those of pretrained translators: T5's, and the language tag of Marian.
_PUBLISHED = re.compile(r"translate \w+ to \w+: |>>\w+<< ?", re.IGNORECASE)


def default(options: HParams, experiment: Experiment) -> str | None:
    """Returns the prefix of a text that brings none, or None if the run has several to choose."""
    task, known = experiment.task, experiment.source_prefixes
    if options.source_prefix and (task.shapes or not task.has_inputs):
        raise UserError("source_prefix is for models that read an input text.")
    if options.source_prefix is not None:
        return options.source_prefix
    # Beside tagged back-translations, the real corpus has no prefix.
    return "" if "" in known or not known else None if len(known) > 1 else known[0]


def separate(text: str, options: HParams, experiment: Experiment) -> tuple[str, str]:
    """Returns the prefix for each of a text's sentences, and the text without it.

    A text that starts with a prefix of the run has chosen that one.
    """
    usual, start = default(options, experiment), text.lstrip()
    known = [usual] if options.source_prefix else experiment.source_prefixes
    for prefix in sorted(filter(None, known), key=len, reverse=True):
        if prefix.strip() and start.startswith(prefix.lstrip()):
            return prefix, start.removeprefix(prefix.lstrip())
    if experiment.is_as_published and not usual and (found := _PUBLISHED.match(start)):
        return found[0], start[found.end() :]
    if usual is None and start:
        listing = ", ".join(map(repr, known))
        raise UserError(
            f"The model was trained with several prefixes: {listing}. Give one as source_prefix, "
            "or start each input with one."
        )
    return usual or "", text


def asks_to_translate(prefix: str, experiment: Experiment) -> bool:
    """Whether it makes a translator of a pretrained model that has other tasks too."""
    return experiment.is_as_published and bool(_PUBLISHED.match(prefix + " "))
