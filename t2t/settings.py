"""Resolves settings, in the order: hparams set, saved settings, gin, flags."""

import contextlib
import contextvars
import copy
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import gin

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams, keys, parse_assignments
from t2t.io import files
from t2t.models import common_hparams, family

logger = logging.getLogger(__name__)

_in_place_of_gin = contextvars.ContextVar[Mapping[str, Any] | None]("hparams", default=None)


@gin.configurable("hparams", module="t2t")
def _gin_hparams(**values: Any) -> dict[str, Any]:
    return values


@gin.configurable("decode_hparams", module="t2t")
def gin_decode_hparams(**values: Any) -> dict[str, Any]:
    return values


@gin.configurable("training", module="t2t")
@dataclasses.dataclass
class TrainingParts:
    """What gin may put in place of the parts that hparams and the problem name."""

    optimizer: Any = None  # A `training.optimizers.Optimizer`, or a function from hparams to one.
    schedule: Callable[[float], float] | None = None  # From the step to the learning rate.
    metrics: Sequence[str] | None = None


def load_gin(paths: Sequence[str], bindings: Sequence[str]) -> None:
    """Replaces the gin configuration with the files, and then the bindings."""
    gin.clear_config()
    texts = [files.read_bytes(files.user_path(path)) for path in paths]
    sources = [*zip(paths, texts, strict=True), *(("--gin_param", b.encode()) for b in bindings)]
    for source, text in sources:
        try:
            gin.parse_config(text.decode("utf-8-sig"))
        except Exception as error:  # gin raises whatever its tokenizer or an import raises.
            raise UserError(f"Cannot read the gin settings in {source}: {error}") from error


@contextlib.contextmanager
def own_gin_config() -> Iterator[None]:
    """Sets the caller's bindings aside. `gin.config_str` would lose those that are objects."""
    config = gin.config
    stores = config._CONFIG, config._OPERATIVE_CONFIG, config._SINGLETONS, config._IMPORTS
    copies, is_locked = [one.copy() for one in stores], gin.config_is_locked()
    gin.clear_config()
    try:
        yield
    finally:
        gin.clear_config()
        for store, saved in zip(stores, copies, strict=True):
            store.update(saved)
        config._set_config_is_locked(is_locked)


def gin_hparams() -> dict[str, Any]:
    """Returns what gin binds under `hparams.`, or what stands in its place."""
    values = _in_place_of_gin.get()
    return _gin_hparams() if values is None else dict(values)


@contextlib.contextmanager
def in_place_of_gin_hparams(values: Mapping[str, Any]) -> Iterator[None]:
    """For a command that opens several runs, to which different hparams apply."""
    token = _in_place_of_gin.set(values)
    try:
        yield
    finally:
        _in_place_of_gin.reset(token)


def build_hparams(
    hparams_set: str | None,
    overrides: str = "",
    saved: Mapping[str, Any] | None = None,
    model_family: family.Family | None = None,
) -> HParams:
    """Returns the hparams set with `saved`, gin's values and the overrides applied, unchecked."""
    hparams = HParams() if hparams_set is None else registry.hparams(hparams_set)
    for key, value in (saved or {}).items():
        # JSON cannot hold the functions in a set's dictionaries.
        if key not in keys.COMMAND_KEYS and not isinstance(value, dict):
            setattr(hparams, key, value)
    add_basic_keys(hparams)

    before, from_gin = hparams.values(), gin_hparams()
    given = [*from_gin, *parse_assignments(overrides or "")]
    unused = keys.OPTIONAL.keys() - hparams.values().keys() - set(given)
    hparams = with_optional_keys(hparams).override_from_dict(from_gin).parse(overrides or "")
    for key in unused:
        hparams.del_hparam(key)
    if "activation_dtype" in given and "auto_bfloat16" not in given:
        hparams.auto_bfloat16 = False  # The run thus remembers that float32 was a choice.
    inert = (model_family or family.of(None, hparams_set)).inert
    for key in given:
        if key in inert and hparams.get(key) != before.get(key):
            logger.warning("The hparam %s has no effect on this model. %s", key, inert[key])
    return hparams


def with_optional_keys(hparams: HParams) -> HParams:
    """Returns a copy that has the default of each optional key that was not given."""
    absent = {key: value for key, value in keys.OPTIONAL.items() if key not in hparams}
    return hparams.replace(**absent)


def add_basic_keys(hparams: HParams) -> None:
    """Fills in what every model needs, for sets that were built from scratch or long ago."""
    for key, value in common_hparams.basic_params1().values().items():
        # Glow's sets turn clipping off with None.
        is_unset = hparams.get(key) is None and value is not None and key != "clip_grad_norm"
        if key not in hparams or is_unset:
            setattr(hparams, key, copy.deepcopy(value))
