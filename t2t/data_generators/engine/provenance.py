"""What a problem's data is made from, in a form that tells whether that has changed."""

import os
from typing import Any

import t2t
from t2t.data_generators.problem import Problem
from t2t.io import files

# A crawl has terabytes, which one machine cannot read in reasonable time.
MAX_BYTES_HASHED = 1 << 34


def sources(problem: Problem, tmp_dir: str) -> list[list[str]] | None:
    """Only built-in problems have a known list: a user's code may read anything, or change."""
    paths = problem.source_files(tmp_dir) if type(problem).__module__.startswith("t2t.") else None
    if paths is None:
        return None
    paths = list(filter(files.is_file, paths))
    mark = files.sha256 if sum(map(files.size, paths)) <= MAX_BYTES_HASHED else stamp
    return [[os.path.basename(path), mark(path)] for path in paths]


def stamp(path: str) -> str:
    return f"{files.size(path)} bytes at {files.modified_time(path)}"


def settings(problem: Problem, seed: int) -> dict[str, Any]:
    options = {name: getattr(problem, name) for name in problem.datagen_options}
    fixed = {"problem": problem.dataset_filename(), "random_seed": seed, "t2t": t2t.__version__}
    return fixed | options
