"""Gymnasium's action spaces as JSON, and their actions as the numbers of a record."""

from typing import Any

import numpy as np

from t2t.errors import UserError, import_extra

Description = dict[str, Any]


def describe(space: Any) -> Description:
    spaces = import_extra("gymnasium.spaces", "gym")
    match space:
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.Box():
            bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
            return {"kind": "Box", "dtype": space.dtype.name, **bounds}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"kind": "MultiDiscrete", "dtype": space.dtype.name, **counts}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [describe(part) for part in space]}
        case spaces.Dict():  # As pairs, since the order decides the layout of a record.
            return {"kind": "Dict", "parts": [[key, describe(one)] for key, one in space.items()]}
    raise UserError(
        f"Actions of the space {space} cannot be recorded. t2t takes Discrete, Box, MultiDiscrete "
        "and MultiBinary, and a Tuple or Dict of those."
    )


def rebuild(description: Description) -> Any:
    spaces = import_extra("gymnasium.spaces", "gym")
    match description:
        case {"kind": "Discrete", "n": count, "start": start}:
            return spaces.Discrete(count, start=start)
        case {"kind": "Box", "low": low, "high": high, "dtype": dtype}:
            return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
        case {"kind": "MultiDiscrete", "nvec": counts, "start": start, "dtype": dtype}:
            return spaces.MultiDiscrete(counts, dtype, start=start)
        case {"kind": "MultiBinary", "n": count}:
            return spaces.MultiBinary(count)
        case {"kind": "Tuple", "parts": parts}:
            return spaces.Tuple(map(rebuild, parts))
        case {"kind": "Dict", "parts": parts}:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
    raise UserError(f"{description} describes no action space. Run t2t-datagen again.")


def encode(space: Any, action: Any) -> np.ndarray:
    """A discrete action becomes one class, counted from 0. Any other becomes a flat vector."""
    spaces = import_extra("gymnasium.spaces", "gym")
    if isinstance(space, spaces.Discrete):
        return np.array([action - space.start], np.int32)
    return spaces.flatten(space, action).astype(np.float32)


def blank(space: Any) -> np.ndarray:
    """What a record holds where no action was taken."""
    return np.zeros_like(encode(space, space.sample()))


def checked(space: Any, action: Any) -> Any:
    """Returns the action in the space's types. A `Box`'s bounds are left to its environment."""
    spaces = import_extra("gymnasium.spaces", "gym")
    try:
        if isinstance(space, spaces.Box):
            values = np.asarray(action, space.dtype).reshape(space.shape)
            if np.isfinite(values).all():
                return values
        elif isinstance(space, spaces.Discrete):
            if (number := np.asarray(action).item()) in space:
                return number
        elif action in space:
            return action
    except (TypeError, ValueError):
        pass
    raise UserError(f"The action {action!r:.200} is not one of {space}.")
