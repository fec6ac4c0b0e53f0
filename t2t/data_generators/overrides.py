"""Finds a problem's overrides of old hooks, and refuses those that t2t cannot honour."""

import inspect
import os
from collections.abc import Iterator
from typing import Any

from t2t import registry
from t2t.errors import UserError
from t2t.io import files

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
# Tensor2Tensor's trainer read its examples through these.
_EXAMPLE_HOOKS = ("dataset", "preprocess")
_BATCH_HOOKS = ("input_fn", "make_estimator_input_fn")


def own_names(problem_class: Any) -> set[str]:
    """Returns the names that the user's own classes define."""
    bases = getattr(problem_class, "__mro__", ())
    return {name for base in bases if not registry.is_built_in(base) for name in vars(base)}


def obsolete_hooks(problem_class: Any) -> dict[str, str]:
    """Returns the hooks that are no longer read, each with the one that took its place."""
    if not _derives_from(problem_class, "Text2TextProblem"):
        return {}
    base = next(filter(registry.is_built_in, problem_class.__mro__))
    return {hook: instead for hook, instead in _OBSOLETE.items() if not hasattr(base, hook)}


def check_datagen(problem: Any, data_dir: str) -> None:
    own, obsolete = own_names(type(problem)), obsolete_hooks(type(problem))
    if not own & obsolete.keys() or "generate_data" in own:  # It may read them itself.
        return
    for hook in _contradicted(problem, own, data_dir):
        if hook in obsolete and obsolete[hook] not in own:
            raise _refusal(problem, hook, obsolete[hook])


def has_input_hook(problem: Any, hook: str) -> bool:
    """A method that takes no `mode` is a helper that happens to have the hook's name."""
    return hook in own_names(type(problem)) and _takes_mode(getattr(problem, hook))


def preprocessed(problem: Any, dataset: Any, mode: str, hparams: Any) -> Any:
    """Calls the problem's `preprocess`, passing over any helper of that name."""
    defined = (vars(base).get("preprocess") for base in type(problem).__mro__)
    hook: Any = next(filter(_takes_mode, defined))
    # Tensor2Tensor always passed it, but older overrides lack it.
    order = {"interleave": False} if "interleave" in inspect.signature(hook).parameters else {}
    return hook(problem, dataset, mode, hparams, **order)


def check_training(problem: Any) -> None:
    """Refuses overrides that make batches, or windows of video, which t2t makes itself."""
    is_video = _derives_from(type(problem), "VideoProblem")
    for hook in (*_BATCH_HOOKS, *_EXAMPLE_HOOKS * is_video):
        if has_input_hook(problem, hook):
            raise _refusal(problem, hook, "preprocess_window" if is_video else "dataset")


def _contradicted(problem: Any, own: set[str], data_dir: str) -> Iterator[str]:
    """Yields the obsolete hooks that ask for other examples or another vocabulary."""
    vocab_type = problem.vocab_type
    if "generator" in own and not {"generate_encoded_samples", "source_data_files"} & own:
        yield "generator"
    if "is_character_level" in own and problem.is_character_level != (vocab_type == "character"):
        yield "is_character_level"
    if vocab_type != "subwords":
        return
    if "use_subword_tokenizer" in own and not problem.use_subword_tokenizer:
        yield "use_subword_tokenizer"
    if files.exists(os.path.join(data_dir, problem.vocab_filename)):
        return
    if "targeted_vocab_size" in own and problem.targeted_vocab_size != problem.approx_vocab_size:
        yield "targeted_vocab_size"
    if "vocab_file" in own and files.is_file(os.path.join(data_dir, problem.vocab_file or "")):
        yield "vocab_file"


def _takes_mode(method: Any) -> bool:
    parameters = inspect.signature(method).parameters.values() if callable(method) else ()
    return any(one.name == "mode" or one.kind is one.VAR_POSITIONAL for one in parameters)


def _derives_from(problem_class: Any, name: str) -> bool:
    return any(base.__name__ == name for base in getattr(problem_class, "__mro__", ()))


def _refusal(problem: Any, hook: str, instead: str) -> UserError:
    return UserError(
        f"{type(problem).__name__} defines {hook}, which t2t ignores, so it would not get the data "
        f"that it asks for. Define {instead} in its place. See docs/migration.md."
    )
