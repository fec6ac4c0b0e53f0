"""Checks the problems and models of Tensor2Tensor code when the registry looks them up."""

import functools
import inspect
import logging
import pkgutil
from typing import Any

from t2t import registry
from t2t.compat.missing import GUIDE, Missing, NotPortedError, error_for, is_importing_usr_dir
from t2t.compat.old_names import MODELS
from t2t.data_generators import overrides

logger = logging.getLogger(__name__)

# Hooks of a problem that t2t never calls, each with the hook that replaces it.
_IGNORED_PROBLEM_HOOKS = {"eval_hooks": "decode_hooks", "serving_input_fn": "preprocess_example"}
# What subclasses of T2TModel overrode, or set in __init__. t2t would use none of it as intended.
_OLD_MODEL_HOOKS = {
    *("body", "body_sharded", "bottom", "top", "loss", "model_fn", "model_fn_body", "optimize"),
    *("encode", "decode", "infer", "sample", "has_input", "initialize_from_ckpt", "train_hooks"),
    *("_beam_decode", "_fast_decode", "_greedy_infer", "_slow_greedy_infer", "_hparams"),
    *("_encoder_function", "_decoder_function", "_prepare_encoder_fn", "_prepare_decoder_fn"),
}


@functools.cache
def check_problem(problem_class: Any) -> Any:
    """Refuses a class whose base t2t lacks, and warns once about overrides that have no effect.

    Datagen and training refuse those overrides that were meant to change the data.
    """
    if isinstance(problem_class, Missing):
        raise error_for(problem_class)
    own = overrides.own_names(problem_class)
    for hook, instead in (_IGNORED_PROBLEM_HOOKS | overrides.obsolete_hooks(problem_class)).items():
        if hook in own:
            logger.warning(
                "%s defines %s, which t2t ignores. Its place is taken by %s; see %s.",
                *(problem_class.__name__, hook, instead, GUIDE),
            )
    return problem_class


class _StandIn:
    """Stands in for a model class while a usr_dir is imported, so TensorFlow is not loaded."""

    def __new__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        ported = port_model(cls)
        return super().__new__(cls, *args, **kwargs) if ported is cls else ported(*args, **kwargs)


_STAND_INS = {name: type(name, (_StandIn,), {"__module__": __name__}) for name in MODELS}


def find_model(old_module: str, name: str) -> Any:
    """Returns the class that an old module holds under `name`, or None."""
    if name not in MODELS or MODELS[name][0] != old_module:
        return None
    return _STAND_INS[name] if is_importing_usr_dir() else _model_class(name)


@functools.cache
def port_model(model_class: Any) -> Any:
    """Refuses a model written for Tensor2Tensor, and gives stand-ins their real base classes."""
    if isinstance(model_class, Missing):
        raise error_for(model_class)
    classes = getattr(model_class, "__mro__", ())
    if hooks := _old_hooks(classes):
        raise NotPortedError(
            f"The model {model_class.__name__} was written for Tensor2Tensor's TensorFlow 1 graphs "
            f"(it has {', '.join(hooks)}). In t2t a model is Keras layers and a "
            f"body(features, training). {GUIDE} shows how to port it."
        )
    stand_ins = [base for base in classes if base in _STAND_INS.values()]
    bases = [_model_class(base.__name__) for base in stand_ins]
    if all(issubclass(model_class, base) for base in bases):
        return model_class
    return type(model_class.__name__, (model_class, *bases), {"__module__": model_class.__module__})


def has_only_old_body(model_class: Any) -> bool:
    """Whether it derives from `T2TModel` itself, and has no old hook but `body(features)`."""
    base = next(filter(registry.is_built_in, model_class.__mro__))
    return base is _model_class("T2TModel") and _old_hooks(model_class.__mro__) == ["body"]


def _model_class(name: str) -> Any:
    return pkgutil.resolve_name(f"t2t.{MODELS[name][1]}")


def _old_hooks(classes: tuple[type, ...]) -> list[str]:
    own: dict[str, Any] = {}
    for base in reversed(classes):
        if not registry.is_built_in(base) and not base.__module__.startswith("keras."):
            own |= vars(base)
    if callable(own.get("body")) and len(inspect.signature(own["body"]).parameters) > 2:
        return []
    constructor = getattr(own.get("__init__"), "__code__", None)
    assigned = [name for name in getattr(constructor, "co_names", ()) if name.startswith("_")]
    return sorted(_OLD_MODEL_HOOKS & {*own, *assigned})
