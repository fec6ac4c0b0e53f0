"""t2t, the maintained successor to Tensor2Tensor."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from t2t.api import datagen, evaluate, export, train
    from t2t.loading import load

__all__ = ["datagen", "evaluate", "export", "load", "train"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Every command imports this package, and needs few of these.
    if name in __all__:
        return getattr(
            importlib.import_module("t2t.loading" if name == "load" else "t2t.api"), name
        )
    raise AttributeError(f"module 't2t' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
