"""Placeholders for old names that t2t lacks. They can be mentioned, and fail when used."""

import abc
import contextlib
import contextvars
import functools
import logging
from collections.abc import Iterator
from typing import Any

from t2t.errors import UserError

logger = logging.getLogger(__name__)

GUIDE = "docs/migration.md"

_importing = contextvars.ContextVar("importing", default=False)


class NotPortedError(UserError, NotImplementedError):
    """Old code used something that t2t does not have."""


@contextlib.contextmanager
def importing_usr_dir() -> Iterator[None]:
    """Within this block, using a placeholder yields the placeholder, not an error.

    Decorators and constants are evaluated at import, even for classes that are never used.
    """
    token = _importing.set(True)
    try:
        yield
    finally:
        _importing.reset(token)


def is_importing_usr_dir() -> bool:
    return _importing.get()


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Missing(abc.ABCMeta):
    """The type of placeholders. They are classes, because old code derives from them."""

    _old_name: str
    _advice: str

    def __getattr__(cls, name: str) -> Any:
        if is_dunder(name) or "_old_name" not in vars(cls):
            raise AttributeError(name)
        return missing(f"{cls._old_name}.{name}", cls._advice)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_importing_usr_dir():
            logger.warning("t2t lacks %s. What depends on it will fail when used.", cls._old_name)
            return cls
        raise error_for(cls)

    def __iter__(cls) -> Iterator[Any]:
        raise error_for(cls)

    def __repr__(cls) -> str:
        return f"<{cls._old_name}, which t2t lacks: see {GUIDE}>"

    __getitem__ = __setitem__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = (
        __call__
    )
    __contains__ = __enter__ = __exit__ = __float__ = __index__ = __fspath__ = __call__


@functools.cache
def missing(old_name: str, advice: str = "") -> Missing:
    """Returns the placeholder for a dotted name. `advice` is a sentence for its error."""
    module, _, name = old_name.rpartition(".")
    return Missing(name, (), {"__module__": module, "_old_name": old_name, "_advice": advice})


def error_for(placeholder: Missing) -> NotPortedError:
    """Returns the error for using a placeholder, or a class that derives from one."""
    if "_old_name" in vars(placeholder):
        cause = f"t2t lacks {placeholder._old_name}."
    else:
        cause = f"{placeholder.__name__} derives from {placeholder._old_name}, which t2t lacks."
    return NotPortedError(" ".join(filter(None, [cause, placeholder._advice, f"See {GUIDE}."])))
