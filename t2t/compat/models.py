"""Old model classes as bases: stand-ins at import, and a check when a subclass is looked up."""

import functools
import inspect
import pkgutil
from typing import Any

from t2t import registry
from t2t.compat.missing import GUIDE, Missing, NotPortedError, error_for, is_importing_usr_dir

# Each old class with its old module, and t2t's class.
CLASSES = {
    "T2TModel": ("utils.t2t_model", "t2t.models.model:Model"),
    "Transformer": ("models.transformer", "t2t.models.transformer.model:Transformer"),
    "TransformerEncoder": (
        "models.transformer",
        "t2t.models.transformer.encoder:TransformerEncoder",
    ),
}
# What subclasses overrode, or set in __init__. t2t would call none of it as it was written.
_OLD_HOOKS = {
    *("body", "body_sharded", "bottom", "top", "loss", "model_fn", "model_fn_body", "optimize"),
    *("encode", "decode", "infer", "sample", "has_input", "initialize_from_ckpt", "train_hooks"),
    *("_beam_decode", "_fast_decode", "_greedy_infer", "_slow_greedy_infer", "_hparams"),
    *("_encoder_function", "_decoder_function", "_prepare_encoder_fn", "_prepare_decoder_fn"),
}


class _StandIn:
    """Holds the place of a model class while a usr_dir is imported, which spares TensorFlow."""

    def __new__(cls: Any, *args: Any, **kwargs: Any) -> Any:
        ported = port(cls)
        return super().__new__(cls, *args, **kwargs) if ported is cls else ported(*args, **kwargs)


_STAND_INS = {name: type(name, (_StandIn,), {"__module__": __name__}) for name in CLASSES}


def find(old_module: str, name: str) -> Any:
    """Returns the class that an old module holds under `name`, or None."""
    if name not in CLASSES or CLASSES[name][0] != old_module:
        return None
    return _STAND_INS[name] if is_importing_usr_dir() else pkgutil.resolve_name(CLASSES[name][1])


@functools.cache
def port(model_class: Any) -> Any:
    """Refuses a model written for Tensor2Tensor, and puts t2t's classes behind stand-ins."""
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
    bases = [pkgutil.resolve_name(CLASSES[base.__name__][1]) for base in stand_ins]
    if all(issubclass(model_class, base) for base in bases):
        return model_class
    return type(model_class.__name__, (model_class, *bases), {"__module__": model_class.__module__})


def _old_hooks(classes: tuple[type, ...]) -> list[str]:
    own: dict[str, Any] = {}
    for base in reversed(classes):
        if not registry.is_built_in(base) and not base.__module__.startswith("keras."):
            own |= vars(base)
    if callable(own.get("body")) and len(inspect.signature(own["body"]).parameters) > 2:
        return []
    constructor = getattr(own.get("__init__"), "__code__", None)
    assigned = [name for name in getattr(constructor, "co_names", ()) if name.startswith("_")]
    return sorted(_OLD_HOOKS & {*own, *assigned})
