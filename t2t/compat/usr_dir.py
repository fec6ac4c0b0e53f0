"""Imports the folder that `--t2t_usr_dir` names."""

import glob
import importlib.util
import os
import sys
import traceback
from typing import Any

from t2t import registry, runtime
from t2t.compat import old_code
from t2t.compat.missing import importing_usr_dir
from t2t.errors import T2TError, UserError
from t2t.io import files
from t2t.registry import Registries, Registry

# A usr_dir by one of these names must not hide the package from t2t.
_TAKEN = {*sys.stdlib_module_names, "t2t", "tensor2tensor", "tensorflow", "keras", "numpy", "gin"}

_Entry = tuple[Registry, str, Any]
_registered: dict[str, list[_Entry]] = {}  # By package name.


def import_usr_dir(usr_dir: files.PathLike | None) -> None:
    """Imports a folder as a package, once, so that its problems, models and hparams register."""
    if not usr_dir:
        return
    folder = os.path.abspath(files.local_path(usr_dir))
    init = os.path.join(folder, "__init__.py")
    if not files.is_dir(folder):
        state = "is a file; give the folder around it" if files.exists(folder) else "does not exist"
        raise UserError(f"The usr_dir {folder} {state}.")
    if not files.exists(init):
        modules = [os.path.basename(path)[:-3] for path in files.list_dir(folder, "*.py")]
        if not modules and not glob.glob(os.path.join(glob.escape(folder), "*", "__init__.py")):
            return  # Scripts name the folder before it holds any code.
        raise UserError(
            f"The usr_dir {folder} has no __init__.py. Add one that imports your modules, "
            f"such as: from . import {', '.join(modules[:5]) or 'my_problem'}"
        )
    name = _package_name(folder, init)
    if name in sys.modules:
        for kind, key, value in _registered.get(name, []):  # Another may have taken its names.
            kind.register(key)(value)
        return
    before = _entries_of_users()
    runtime.prepare_imports()  # A user's model imports Keras before t2t does.
    old_code.add_folder(folder)
    # While the usr_dir is imported, it may import the packages beside it.
    parent = os.path.dirname(folder)
    sys.path.insert(0, parent)
    try:
        with importing_usr_dir(), old_code.parsing_new_flags():
            _execute(name, init)
        registry.USR_DIRS[name] = folder
        _registered[name] = [one for one in _entries_of_users() if one not in before]
    except Exception as error:
        _forget(name)
        raise UserError(f"The usr_dir {folder} failed to import.\n{_explain(error)}") from error
    finally:
        if parent in sys.path:
            sys.path.remove(parent)


def _entries_of_users() -> list[_Entry]:
    kinds = [one for one in vars(Registries).values() if isinstance(one, Registry)]
    return [(kind, key, value) for kind in kinds for key in kind if (value := kind.of_user(key))]


def _package_name(folder: str, init: str) -> str:
    """The folder's name, by which its modules may import each other, unless that is taken."""
    name = os.path.basename(folder).replace(".", "_")
    while name in _TAKEN or name in sys.modules:
        holder = getattr(sys.modules.get(name), "__file__", None)
        if holder and os.path.realpath(holder) == os.path.realpath(init):
            break
        if holder and old_code.contains(holder):
            _forget(name)  # It replaces an earlier usr_dir of the same name.
        else:
            name += "_usr_dir"
    return name


def _execute(name: str, init: str) -> None:
    spec = importlib.util.spec_from_file_location(name, init, loader=old_code.Loader(name, init))
    assert spec and spec.loader
    importlib.invalidate_caches()
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _forget(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def _explain(error: Exception) -> str:
    """Shows the error under the last line of the user's code that led to it."""
    if isinstance(error, SyntaxError):
        return "".join(traceback.format_exception_only(error)).rstrip()
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.line and old_code.contains(frame.filename)][-1:]
    location = "".join(f"  {frame.filename}, line {frame.lineno}: {frame.line}\n" for frame in own)
    kind = "" if isinstance(error, T2TError) else f"{type(error).__name__}: "
    return f"{location}{kind}{error}"
