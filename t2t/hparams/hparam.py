"""`HParams`, a mutable collection of typed values."""

import copy
import json
import numbers
from collections.abc import Mapping
from types import NoneType
from typing import Any, Self

from t2t.errors import UserError, did_you_mean
from t2t.hparams.grammar import parse_assignments
from t2t.hparams.value_types import cast, type_of


class UnknownNameError(UserError, KeyError):
    """A look-up by name found nothing. Old code catches this as a `KeyError`."""

    __str__ = Exception.__str__  # KeyError's would put the message in quotes.


def _as_json(value: Any) -> Any:
    """Leaves out functions and other objects, which JSON cannot hold."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items() if _is_data(item)}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value if _is_data(item)]
    return value if value is None else type_of(value)[0](value)


def _is_data(value: object) -> bool:
    return isinstance(value, dict | list | tuple | str | numbers.Real | NoneType)


class HParams:
    """Named values, read and written as attributes.

    Assigning an attribute sets or adds a key, unchecked. `set_hparam`, `parse` and the other ways
    to override check a value against its key's type. A key that is None takes any type.
    """

    _hparam_types: dict[str, tuple[type, bool]]

    def __init__(self, **values: Any) -> None:
        vars(self)["_hparam_types"] = {}
        for name, value in values.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if self.get(name) is not None:
            raise UserError(f"The hparam {name} exists already. Change it with set_hparam.")
        self._hparam_types.pop(name, None)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, self._checked(name, value))

    def del_hparam(self, name: str) -> None:
        if name in self:
            delattr(self, name)

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self)[key] if key in self else default

    def values(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._hparam_types}

    def replace(self, **changes: Any) -> Self:
        """Returns a deep copy in which the given keys are set or added."""
        result = copy.deepcopy(self)
        for name, value in changes.items():
            setattr(result, name, value)
        return result

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        """Sets existing keys: all of them or, on an error, none."""
        checked = {name: self._checked(name, value) for name, value in values_dict.items()}
        for name, value in checked.items():
            setattr(self, name, value)
        return self

    def parse(self, values: str) -> Self:
        """Sets existing keys from text such as `a=1,b=[2,3],c[0]=x`."""
        changes = parse_assignments(values, {name: self._type(name)[0] for name in self.values()})
        for name, value in changes.items():
            if isinstance(value, dict):
                changes[name] = self._with_items(name, value)
        return self.override_from_dict(changes)

    def parse_json(self, values_json: str) -> Self:
        try:
            values = json.loads(values_json)
        except (ValueError, RecursionError) as error:
            raise UserError(f"The hparams are not valid JSON: {error}.") from error
        if not isinstance(values, dict):
            raise UserError('Hparams in JSON are one object, such as {"hidden_size": 8}.')
        return self.override_from_dict(values)

    def to_json(
        self,
        indent: int | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        """Returns the values as a JSON object, without functions and other objects."""
        values = _as_json(self.values())
        return json.dumps(values, indent=indent, separators=separators, sort_keys=sort_keys)

    def _type(self, name: str) -> tuple[type, bool]:
        if name not in self:
            raise UnknownNameError(self._unknown(name))
        return (NoneType, False) if self.get(name) is None else self._hparam_types[name]

    def _unknown(self, name: str) -> str:
        return f"Unknown hparam {name}.{did_you_mean(name, self._hparam_types)}"

    def _checked(self, name: str, value: Any) -> Any:
        kind, is_list = self._type(name)
        if not is_list:
            return cast(name, kind, value)
        if not isinstance(value, list | tuple):
            raise UserError(f"The hparam {name} must be a list, written {name}=[{value!s:.60}].")
        return [cast(name, kind, item) for item in value]

    def _with_items(self, name: str, items: Mapping[int, Any]) -> list[Any]:
        if not self._type(name)[1]:
            raise UserError(f"The hparam {name} is not a list, so it takes no index.")
        current = self.get(name)
        if max(items) >= len(current):
            raise UserError(
                f"The hparam {name} has {len(current)} items, counted from 0, "
                f"so there is no {name}[{max(items)}]."
            )
        return [items.get(index, item) for index, item in enumerate(current)]

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(type(self), name) or name == "_hparam_types":
            raise UserError(f"{name} is reserved, and cannot name an hparam.")
        if not name.startswith("_"):
            old, new = self._hparam_types.get(name), type_of(value)
            # `dropout = 0` leaves a key a float, and a key that began as None takes any type.
            keeps_type = old == (NoneType, False) or (old == (float, new[1]) and new[0] is int)
            self._hparam_types[name] = old if old and keeps_type else new
        vars(self)[name] = value

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name if name.startswith("_") else self._unknown(name))

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._hparam_types.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._hparam_types

    def __copy__(self) -> Self:
        result = object.__new__(type(self))
        vars(result).update(vars(self), _hparam_types=dict(self._hparam_types))
        return result

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in sorted(self.values().items()))
        return f"{type(self).__name__}({values})"
