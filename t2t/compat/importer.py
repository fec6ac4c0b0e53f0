"""Serves `tensor2tensor.*`: modules whose attributes are t2t's objects, found on first use.

Every module name imports, and every attribute exists. What t2t lacks is a placeholder.
"""

import importlib
import importlib.abc
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

from t2t import registry, registry_index
from t2t.compat import old_classes, old_names
from t2t.compat.missing import GUIDE, NotPortedError, is_dunder, missing
from t2t.compat.tf1.namespace import tensorflow

ROOT = "tensor2tensor"
_KNOWN = [*old_names.SOURCES, *old_names.COMMANDS]
# The modules that old code reaches through other modules. No old module imported the three
# that are left out, and their names are common words.
_IMPORTED = [one for one in _KNOWN if not one.endswith((".attention", ".export", ".query"))]
_PACKAGES = {"", *old_names.PACKAGES}
_ABSENT = object()


def install() -> None:
    """Makes the `tensor2tensor` package, which is being imported, the root of the old names."""
    sys.modules[ROOT].__class__ = OldModule
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Importer())
        registry.Registries.problems.adapters.append(old_classes.check_problem)
        registry.Registries.models.adapters.append(old_classes.port_model)


class OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        path = _path(self.__name__)
        if name == "__all__" and path not in _PACKAGES:
            return _public_names(path)
        if is_dunder(name) or (path in _PACKAGES and name.startswith("_")):
            raise AttributeError(name)
        if path in _PACKAGES and f"{path}.{name}" not in old_names.RENAMED:
            return importlib.import_module(f"{self.__name__}.{name}")
        if (model := old_classes.find_model(path, name)) is not None:
            return model  # Not cached, since it differs inside and outside a usr_dir.
        for find in (_listed, _registered, _imported):
            if (value := find(path, name)) is not _ABSENT:
                return vars(self).setdefault(name, value)
        return missing(f"{self.__name__}.{name}", old_names.advice(path))

    def __setattr__(self, name: str, value: Any) -> None:
        is_harmless = is_dunder(name) or isinstance(value, ModuleType) or name == "FLAGS"
        if not is_harmless and value is not getattr(self, name):
            raise NotPortedError(
                f"Setting {self.__name__}.{name} would not change what t2t does. Put the change "
                f"into a subclass of the problem, encoder or model. See {GUIDE}."
            )
        super().__setattr__(name, value)


def _path(module_name: str) -> str:
    return module_name.partition(".")[2]


def _sources(path: str) -> Iterator[ModuleType]:
    package, _, name = path.rpartition(".")
    homes = [path, f"{package}.datasets.{name}"] if package == "data_generators" else []
    for source in old_names.SOURCES.get(path, [one for one in homes if find_spec(f"t2t.{one}")]):
        yield importlib.import_module(f"t2t.{source}")


def _public_names(path: str) -> list[str]:
    names = {key.rpartition(".")[2] for key in old_names.RENAMED if key.startswith(f"{path}.")}
    for source in _sources(path):
        names |= {name for name, value in vars(source).items() if type(value) is not ModuleType}
    names |= {name for name in old_names.MODELS if old_classes.find_model(path, name) is not None}
    return sorted(name for name in names - {"logger"} if not name.startswith("_"))


def _listed(path: str, name: str) -> Any:
    if target := old_names.RENAMED.get(f"{path}.{name}"):
        return pkgutil.resolve_name(f"t2t.{target}")
    for source in _sources(path):
        value = getattr(source, name, _ABSENT)
        if value is not _ABSENT and not isinstance(value, ModuleType):
            return value
    return _ABSENT


def _registered(path: str, name: str) -> Any:
    """Finds built-in problem classes and hparams functions, in whichever module t2t has them."""
    indexes = {
        "data_generators": registry_index.PROBLEMS,
        "models": registry_index.HPARAMS | registry_index.RANGED_HPARAMS,
    }
    module = indexes.get(path.partition(".")[0], {}).get(registry.snake_case(name))
    return getattr(importlib.import_module(module), name, _ABSENT) if module else _ABSENT


def _imported(path: str, name: str) -> Any:
    """Old code reaches modules through modules that import them: `translate.problem`."""
    if name == "tf":
        return tensorflow(prefers_v1=True)
    if name in old_names.LIBRARIES:
        return importlib.import_module(old_names.LIBRARIES[name])
    other = next((known for known in _IMPORTED if known.rpartition(".")[2] == name), None)
    return importlib.import_module(f"{ROOT}.{other}") if other else _ABSENT


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{ROOT}.") or is_dunder(name.rpartition(".")[2]):
            return None
        return ModuleSpec(name, self, origin="t2t.compat", is_package=_path(name) not in _KNOWN)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        path = _path(module.__name__)
        if path in old_names.COMMANDS or path == "utils.flags":  # That held the trainer's flags.
            command = old_names.COMMANDS.get(path, "t2t.bin.trainer")
            attributes = pkgutil.resolve_name("t2t.bin.old_scripts:module_attributes")(command)
            vars(module).update(attributes if path in old_names.COMMANDS else {})

    def get_code(self, name: str) -> CodeType | None:
        """What `python -m tensor2tensor.bin.t2t_trainer` runs."""
        if not (command := old_names.COMMANDS.get(_path(name))):
            return None
        source = f"from {command} import COMMAND; raise SystemExit(COMMAND.main())"
        return compile(source, name, "exec")
