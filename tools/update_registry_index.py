"""Rewrites t2t/registry_index.py from the `@register_*` decorators in t2t's source.

The source is parsed, not imported. So a built-in name is registered by a decorator at the top
level of its module, bare or with a literal name. A module that registers problems in a loop lists
them as a literal `PROBLEM_PATTERN`, as data_generators/datasets/gym_atari.py does.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from t2t import registry, registry_index
from t2t.io import files

PACKAGE = Path(__file__).resolve().parents[1] / "t2t"
TABLES = {
    "register_problem": "PROBLEMS",
    "register_model": "MODELS",
    "register_hparams": "HPARAMS",
    "register_ranged_hparams": "RANGED_HPARAMS",
}
HEADER = '"""The module of each built-in name. Written by tools/update_registry_index.py."""\n'
PATTERNS = "PROBLEM_PATTERNS"
EXPANSION = """\
for _pattern, (_module, _words) in PROBLEM_PATTERNS.items():
    for _choice in itertools.product(*map(str.split, _words.values())):
        PROBLEMS[_pattern.format_map(dict(zip(_words, _choice, strict=True)))] = _module
"""

Index = dict[str, dict[str, Any]]


def registrations(source: str) -> Iterator[tuple[str, str]]:
    """Yields the table and the name of each registration in a module's source."""
    for node in ast.parse(source).body:
        if not isinstance(node, ast.ClassDef | ast.FunctionDef):
            continue
        for decorator in node.decorator_list:
            name = registry.snake_case(node.name)
            arguments = []
            if isinstance(decorator, ast.Call):
                arguments = [*decorator.args, *(keyword.value for keyword in decorator.keywords)]
                decorator = decorator.func
            if table := TABLES.get(ast.unparse(decorator).rpartition(".")[2]):
                yield table, ast.literal_eval(arguments[0]) if arguments else name


def patterns(source: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields any pattern of names in a module's source, and the words for each of its fields."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "PROBLEM_PATTERN":
            pattern, fields = ast.literal_eval(node.value)
            yield pattern, {field: " ".join(words.split()) for field, words in fields.items()}


def scan(package: Path) -> Index:
    """Returns the index. A module that does not parse keeps the names that it had."""
    index: Index = {table: {} for table in (*TABLES.values(), PATTERNS)}
    for path in sorted(package.rglob("*.py")):
        module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        try:
            source = path.read_text(encoding="utf-8")
            found = list(registrations(source))
            if "PROBLEM_PATTERN" in source:
                index[PATTERNS] |= {name: (module, words) for name, words in patterns(source)}
        except (SyntaxError, ValueError) as error:
            print(f"Cannot read {path}, so its names stay as they were: {error}", file=sys.stderr)
            found = [
                (table, name)
                for table in TABLES.values()
                for name, owner in getattr(registry_index, table).items()
                if owner == module
            ]
        for table, name in found:
            if name in index[table]:
                sys.exit(f"{name} is registered in both {index[table][name]} and {module}.")
            index[table][name] = module
    return index


def render(index: Index) -> str:
    parts = [HEADER, "# ruff: noqa: E501, RUF100\n", "import itertools\n"]
    for table in TABLES.values():
        modules = index[table]
        rows = "".join(f'\n    "{name}": "{modules[name]}",' for name in sorted(modules))
        parts.append(f"{table}: dict[str, str] = {{{rows}" + ("\n}\n" if rows else "}\n"))
    rows = "".join(f"    {name!r}: {one!r},\n" for name, one in sorted(index[PATTERNS].items()))
    parts.append(f"{PATTERNS}: dict[str, tuple[str, dict[str, str]]] = {{\n{rows}}}  # fmt: skip\n")
    return "\n".join([*parts, EXPANSION])


if __name__ == "__main__":
    files.write_text(PACKAGE / "registry_index.py", render(scan(PACKAGE)))
