"""t2t, the maintained successor to Tensor2Tensor."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from t2t.loading import load

__all__ = ["load"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Every command imports this package, and most of them never load a model.
    if name == "load":
        from t2t.loading import load

        return load
    raise AttributeError(f"module 't2t' has no attribute {name!r}")
