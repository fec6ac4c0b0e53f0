"""Problems, models, hparams sets and ranges by name.

`registry_index` says which module holds each built-in name, so that a look-up imports only that
module and a listing imports none.
"""

import importlib
import inspect
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar, overload

from t2t import registry_index
from t2t.errors import T2TError, UserError, did_you_mean
from t2t.hparams import HParams, RangedHParams, UnknownNameError

Registered = TypeVar("Registered", bound=Callable[..., Any])

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z0-9])")


def snake_case(name: str) -> str:
    """`TranslateEndeWmt32k` becomes `translate_ende_wmt32k`, and `LSTMModel` `lstm_model`."""
    return _WORD_START.sub("_", name).lower()


def default_name(class_or_fn: Callable[..., Any]) -> str:
    return snake_case(class_or_fn.__name__)


class Registry:
    """Classes or functions of one kind, by name.

    A later registration replaces an earlier one, but a built-in never replaces a user's.
    """

    def __init__(
        self,
        kind: str,
        index: Mapping[str, str] | None = None,
        on_register: Callable[[str, Any], None] | None = None,
    ) -> None:
        self.kind = kind
        self._index = index or {}
        self._on_register = on_register
        self._entries: dict[str, Any] = {}
        # Each gets what a look-up found, and returns it or what is to take its place.
        self.adapters: list[Callable[[Any], Any]] = []

    @overload
    def register(self, name: Registered) -> Registered: ...
    @overload
    def register(self, name: str | None = None) -> Callable[[Registered], Registered]: ...
    def register(self, name: Any = None) -> Any:
        """A decorator, used bare or with the name to register under."""
        if callable(name):
            return self._add(None, name)
        return lambda value: self._add(name, value)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise UnknownNameError(
                f"Unknown {self.kind} {name!r}.{did_you_mean(str(name), self)}\n"
                "t2t-trainer --registry_help lists all names, and your own need --t2t_usr_dir. "
                "For names of Tensor2Tensor that t2t lacks, see docs/migration.md."
            )
        if name not in self._entries:
            self._import(name)
        value = self._entries[name]
        for adapt in self.adapters:
            value = adapt(value)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._entries or name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self._entries, *self._index}))

    def of_user(self, name: str | None) -> Any:
        """Returns what a user's code registered under the name, or None. It imports nothing."""
        value = self._entries.get(name or "")
        return None if is_built_in(value) else value

    def _add(self, name: str | None, value: Registered) -> Registered:
        if not callable(value):
            raise UserError(f"The {self.kind} {name!r} must be a class or a function.")
        name = name or default_name(value)
        if self._on_register:
            self._on_register(name, value)
        if not is_built_in(value) or is_built_in(self._entries.get(name, value)):
            self._entries[name] = value
        return value

    def _import(self, name: str) -> None:
        module = self._index[name]
        try:
            importlib.import_module(module)
        except T2TError:
            raise
        except Exception as error:
            message = f"The {self.kind} {name!r} exists, but {module} failed to import: {error}."
            raise T2TError(message) from error
        if name not in self._entries:
            raise T2TError(
                f"{module} does not register the {self.kind} {name!r}. "
                "Run tools/update_registry_index.py."
            )


USR_DIRS: dict[str, str] = {}  # The folder of each usr_dir that was imported, by its package name.


def is_built_in(value: object) -> bool:
    return (getattr(value, "__module__", None) or "").startswith("t2t.")


class ProblemSpec(NamedTuple):
    base_name: str
    was_reversed: bool
    was_copy: bool


def parse_problem_name(name: str) -> ProblemSpec:
    """Takes `_rev` and `_copy`, in either order, off the end of a name."""
    base, suffixes = name, []
    while base.endswith(("_rev", "_copy")):
        base, _, suffix = base.rpartition("_")
        if suffix in suffixes:
            raise UserError(f"The problem name {name!r} has _{suffix} twice.")
        suffixes.append(suffix)
    return ProblemSpec(base, "rev" in suffixes, "copy" in suffixes)


def _name_problem(name: str, problem_class: Any) -> None:
    if parse_problem_name(name).base_name != name:
        raise UserError(
            f"Cannot register the problem {name!r}: the endings _rev and _copy are reserved."
        )
    problem_class.name = name


def _name_model(name: str, model_class: Any) -> None:
    model_class.REGISTERED_NAME = name


def _check_range(name: str, function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind(RangedHParams())
    except TypeError:
        raise UserError(f"The range {name!r} must take one argument, a RangedHParams.") from None


class Registries:
    problems = Registry("problem", registry_index.PROBLEMS, _name_problem)
    models = Registry("model", registry_index.MODELS, _name_model)
    hparams = Registry("hparams set", registry_index.HPARAMS)
    ranged_hparams = Registry("hparams range", registry_index.RANGED_HPARAMS, _check_range)


register_problem = Registries.problems.register
register_model = Registries.models.register
register_hparams = Registries.hparams.register
register_ranged_hparams = Registries.ranged_hparams.register


def problem(name: str) -> Any:
    """Returns a new `Problem`. `_rev` swaps inputs and targets; `_copy` makes targets of inputs."""
    spec = parse_problem_name(name or "")
    problem_class = Registries.problems[spec.base_name]
    return problem_class(was_reversed=spec.was_reversed, was_copy=spec.was_copy)


def model(name: str) -> Any:
    """Returns a model's class."""
    return Registries.models[name]


def hparams(name: str) -> HParams:
    """Returns a fresh copy of an hparams set."""
    function = Registries.hparams[name]
    result = function()
    if not isinstance(result, HParams):
        returned = "nothing" if result is None else f"a {type(result).__name__}"
        raise UserError(
            f"The function {getattr(function, '__name__', name)}, registered as the hparams set "
            f"{name!r}, returned {returned}. It must end with `return hparams`."
        )
    return result.replace()


def ranged_hparams(name: str) -> Callable[[RangedHParams], None]:
    """Returns the function that fills a `RangedHParams` with the named ranges."""
    return Registries.ranged_hparams[name]


def list_problems() -> list[str]:
    return list(Registries.problems)


def list_models() -> list[str]:
    return list(Registries.models)


def list_hparams(prefix: str | None = None) -> list[str]:
    return [name for name in Registries.hparams if name.startswith(prefix or "")]


def list_ranged_hparams() -> list[str]:
    return list(Registries.ranged_hparams)


def display_list_by_prefix(names_list: list[str], starting_spaces: int = 0) -> str:
    """Lists one name per line, under their first word."""
    lines = []
    for prefix, names in itertools.groupby(sorted(names_list), lambda name: name.split("_")[0]):
        lines += [f"{prefix}:", *(f"  * {name}" for name in names)]
    return "\n".join(" " * starting_spaces + line for line in lines)


def help_string() -> str:
    """The text of `--registry_help`. A pattern stands for the hundreds of names that fit it."""
    patterns = registry_index.PROBLEM_PATTERNS
    modules = {module for module, _ in patterns.values()}
    problems = [one for one in list_problems() if registry_index.PROBLEMS.get(one) not in modules]
    for pattern, (_, fields) in patterns.items():
        legend = (f"{field} is one of: {words}" for field, words in fields.items())
        lines = [line for one in legend for line in textwrap.wrap(one, 90, subsequent_indent="  ")]
        problems.append(f"\n{' ' * 8}".join([pattern, *lines]))
    sections = {
        "Models": list_models(),
        "HParams": list_hparams(),
        "RangedHParams": list_ranged_hparams(),
        "Problems": problems,
    }
    blocks = [
        f"  {title}:\n{display_list_by_prefix(names, 4)}" for title, names in sections.items()
    ]
    return "\n\n".join(["Registry contents:", *blocks])
