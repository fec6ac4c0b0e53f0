"""Errors that tell a user's mistake from a fault of the machine or of t2t."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class T2TError(Exception):
    """A failure whose message is written for the user. Commands print it and exit with 1."""


class UserError(T2TError, ValueError):
    """A mistake in flags, settings or files. Commands print it and exit with 2."""


class MissingExtraError(UserError, ImportError):
    """An optional dependency is not installed."""


class NoAttentionError(UserError):
    """A model lacks the attention that was asked for."""


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns a sentence that suggests the nearest known names, after a space, or nothing."""
    nearest = difflib.get_close_matches(name, sorted(known), n=3, cutoff=0.6)
    if not nearest:
        return ""
    return f" Did you mean {' or '.join(prefix + candidate for candidate in nearest)}?"


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says which extra of t2t brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs the package {module!r}, which failed to import ({error}). "
            f'Install t2t\'s {extra!r} extra: in a clone of t2t, pip install ".[{extra}]"'
        ) from error
