"""Rewrites docs/reference.md from the commands' flags, the hparams and the registries.

Usage: python tools/update_reference.py [REGISTRY.json]

REGISTRY.json lists the names that Tensor2Tensor registers. If it is absent, the page keeps its
section on missing names as it is.
"""

import collections
import importlib
import json
import sys
import textwrap
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

from t2t import registry, registry_index
from t2t.bin.command import Command
from t2t.bin.flag import Flag
from t2t.hparams import keys
from t2t.inference import decode_hparams
from t2t.models import family

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference.md"
ORIGINAL = ROOT.parent / "shared/reference/registry.json"
MISSING_HEADING = "## Missing names"

# A flag is described under the first command that has it, so these come first.
_MAIN_COMMANDS = ("t2t-trainer", "t2t-datagen", "t2t-decoder")
_REGISTRIES = {
    "models": "models",
    "problems": "problems",
    "hparams": "hparams sets",
    "ranged_hparams": "hparams ranges",
}
_INTRODUCTION = """\
# Reference

This page lists the [commands and their flags](#commands), the [hparams](#hparams), the
[decode hparams](#decode-hparams), the [registered names](#registered-names), and the names of
Tensor2Tensor that are [missing](#missing-names). `tools/update_reference.py` generates it from the
code, so do not edit it by hand.

## Exit statuses

Every command writes its results to standard output, and its progress and errors to standard error.

| Status | Meaning |
| --- | --- |
| 0 | The work is done. |
| 1 | Something other than your input went wrong, such as a full disk or a loss of NaN. |
| 2 | A flag or an input is wrong, and the message says how. A decoder that could not use some \
inputs writes its other results first. |
| 130 | Ctrl-C interrupted the command. |
| 141 | The reader of the command's output closed the pipe. |
| 143 | SIGTERM ended the command. |

Two commands handle Ctrl-C and SIGTERM themselves. Once it is training, the trainer saves the
current step and exits with 1. The server answers the requests that it has and exits with 0.

## Commands

Flags are written `--name=value`, and `--noname` turns off a flag that takes no value. Every command
takes `--version`, `--help`, and `--flagfile=FILE` to read flags from a file. `--helpfull` also
lists the old flags of Tensor2Tensor and TF Serving that are accepted without effect or refused.
"""
_HPARAMS_INTRODUCTION = """\
## Hparams

These tables show what t2t does with each key. [Training](training.md#hparams) explains how to set
them, and `t2t-inspect --hparams_set=NAME` prints any hparams set in full. A key that is marked as
fixed decides what the weights mean, so it cannot change when a run resumes. Setting a key that has
no effect gives a warning.

### Shared hparams

Every model family starts from these keys. The values are those of `basic_1`, from which the other
hparams sets derive. A value that is marked as a default is absent from most sets, but any set
accepts the key.
"""


def render_own() -> str:
    """Returns the page up to the missing names."""
    return _join([_INTRODUCTION, *_commands(), *_hparams(), *_decode_hparams(), *_names()])


def render_missing(original: Mapping[str, Mapping[str, Any]]) -> str:
    parts = [
        MISSING_HEADING,
        _fill(
            "Tensor2Tensor 1.15.7 registers these names and t2t does not. They are grouped by the "
            "module that held them. [The migration guide](migration.md) shows how to port one."
        ),
    ]
    for kind, title in _REGISTRIES.items():
        missing = original[kind].keys() - getattr(registry_index, kind.upper()).keys()
        modules = {name: _original_module(original[kind][name]) for name in missing}
        count = f"t2t lacks {len(missing)} of Tensor2Tensor's {len(original[kind])} {title}."
        parts += [f"### Missing {title}", count, _by_module(modules)]
    return _join(parts)


def _commands() -> list[str]:
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    described_under: dict[tuple[str, str], str] = {}
    parts = []
    for name in dict.fromkeys([*_MAIN_COMMANDS, *sorted(scripts)]):
        command: Command = importlib.import_module(scripts[name].partition(":")[0]).COMMAND
        rows, shared = [], collections.defaultdict(list)
        for flag in command.flags:
            if flag.is_obsolete or flag.is_refused:
                continue
            first = described_under.setdefault((flag.name, flag.description), name)
            if first == name:
                rows.append([f"`--{flag.name}`", _escape(flag.description) + _choices(flag)])
            else:
                shared[first].append(f"--{flag.name}")
        parts += [f"### {name}", _fill(command.summary), _table(["Flag", "Meaning"], rows)]
        for other, names in shared.items():
            total = [*described_under.values()].count(other)
            which = "all flags" if len(names) == total else "these flags"
            listing = "" if len(names) == total else f": {_listed(names)}"
            parts.append(_fill(f"It also takes {which} of [{other}](#{other}){listing}."))
    return parts


def _choices(flag: Flag) -> str:
    values = FlagValues()
    flag.define(values)
    choices = getattr(values[flag.name].parser, "enum_values", None)
    return f" The choices are {_listed(choices)}." if choices else ""


def _hparams() -> list[str]:
    shared = {key: f"`{value!r}` (default)" for key, value in keys.OPTIONAL.items()}
    shared |= {key: f"`{value!r}`" for key, value in registry.hparams("basic_1").values().items()}
    parts = [_HPARAMS_INTRODUCTION, *_family_tables(family.BASE, shared)]
    for title, models in _models_by_family().items():
        record = family.of(models[0])
        sets = [name for name in registry.list_hparams() if family.of(None, name) is record]
        sets.sort(key=lambda name: (not name.endswith("_base"), len(name), name))
        values: dict[str, str] = {}
        for name in sets:
            where = "" if name == sets[0] else f" in `{name}`"
            for key, value in registry.hparams(name).values().items():
                values.setdefault(key, f"`{value!r}`{where}")
        differing = {
            key: value
            for key, value in (shared | values).items()
            if key not in shared or _meaning(record, key) != _meaning(family.BASE, key)
        }
        text = f"These keys of {_listed(models)} are new, or differ from the shared ones."
        if sets:
            text += f" The values are those of `{sets[0]}`."
        parts += [f"### The {title} family", _fill(text), *_family_tables(record, differing)]
    return parts


def _models_by_family() -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for model, module in sorted(registry_index.MODELS.items()):
        if family.of(model) is not family.BASE:
            groups[_group(module)].append(model)
    return dict(sorted(groups.items()))


def _group(module: str) -> str:
    """Returns the folder of a model family, or else the module's own name."""
    parts = module.split(".")
    return parts[2] if parts[1] == "models" else parts[-1]


def _meaning(record: family.Family, key: str) -> tuple[Any, ...]:
    tables = record.inert, record.refused, record.choices
    return key in record.architecture, *(table.get(key) for table in tables)


def _family_tables(record: family.Family, values: Mapping[str, str]) -> list[str]:
    honoured, inert, refused = [], collections.defaultdict(list), []
    for key, value in sorted(values.items()):
        if key in record.inert:
            inert[record.inert[key]].append(key)
        elif key in record.refused:
            allowed, mechanism = record.refused[key]
            refused.append([f"`{key}`", f"`{allowed!r}`", mechanism])
        else:
            bound = record.bounds[key].description if key in record.bounds else ""
            choices = _listed(one for one in record.choices.get(key, ()) if one)
            is_fixed = key in record.architecture
            honoured.append([f"`{key}`", value, choices or bound, "fixed" if is_fixed else ""])
    return [
        _table(["Key", "Value", "Allowed values", "On resuming"], honoured),
        _table(["Key", "Only allowed value", "What t2t lacks for other values"], refused),
        _inert_table(inert),
    ]


def _inert_table(by_reason: Mapping[str, Iterable[str]]) -> str:
    rows = [[_listed(names), _escape(reason)] for reason, names in by_reason.items()]
    return _table(["Keys without effect", "Reason"], rows)


def _decode_hparams() -> list[str]:
    rows = [
        [f"`{key}`", f"`{value!r}`", decode_hparams.BOUNDS.get(key, (None, ""))[1]]
        for key, value in sorted(decode_hparams.DEFAULTS.items())
    ]
    return [
        "## Decode hparams",
        _fill(
            "The guides explain these keys for [text](decoding.md#decode-hparams), "
            "[images](images.md#sampling-images), [video](video.md#decoding) and "
            "[interpolation](models/glow.md#interpolation)."
        ),
        _table(["Key", "Default", "Allowed values"], rows),
        _inert_table(decode_hparams.INERT),
    ]


def _names() -> list[str]:
    parts = ["## Registered names", "`t2t-trainer --registry_help` prints the same lists."]
    patterns = {module: name for name, (module, _) in registry_index.PROBLEM_PATTERNS.items()}
    for kind, title in _REGISTRIES.items():
        modules = getattr(registry_index, kind.upper())
        groups = {patterns.get(module, name): _group(module) for name, module in modules.items()}
        parts += [f"### Registered {title}", _by_module(groups)]
    return parts


def _original_module(entry: Any) -> str:
    """An entry is its module's name, or a set's module and values, or a range's values alone."""
    if isinstance(entry, list):
        return ""
    return (entry if isinstance(entry, str) else entry["module"]).rpartition(".")[2]


def _by_module(modules: Mapping[str, str]) -> str:
    groups = collections.defaultdict(list)
    for name, module in sorted(modules.items()):
        groups[module].append(name)
    return "\n".join(
        _fill(f"- **{module}**: {_listed(names)}", "  ") if module else _fill(_listed(names))
        for module, names in sorted(groups.items())
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escape(text: str) -> str:
    """Keeps Markdown from reading plain help text as a tag, an emphasis or the end of a cell."""
    for character in "\\|<*$":
        text = text.replace(character, "\\" + character)
    return text


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _fill(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _join(parts: Iterable[str]) -> str:
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else ORIGINAL
    if len(sys.argv) > 1 or source.exists():
        missing_names = render_missing(json.loads(source.read_text("utf-8")))
    else:
        missing_names = "".join(PAGE.read_text("utf-8").rpartition(MISSING_HEADING)[1:])
    PAGE.write_text(f"{render_own()}\n{missing_names}", "utf-8")
