"""World models: learning an environment from its rollouts, and stepping what was learned."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from t2t.rl.learned_env import WorldModelEnv
    from t2t.rl.loop import train_world_model
    from t2t.rl.restarter import Restarter

__all__ = ["Restarter", "WorldModelEnv", "train_world_model"]

_MODULES = {"Restarter": "restarter", "WorldModelEnv": "learned_env", "train_world_model": "loop"}


def __getattr__(name: str) -> Any:
    # The environment needs gymnasium, which the others can do without.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
