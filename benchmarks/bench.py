"""Finds the peers, and measures one process at a time."""

import contextlib
import dataclasses
import functools
import gzip
import importlib.util
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks import sources
from t2t.io import files

_PEER_PACKAGES = ["torch==2.13.0", "sentencepiece", "numpy", "transformers"]
_SIDES = Path(__file__).parent / "sides"
_CHECKOUT = Path(__file__).parents[1]
_SECONDS_BETWEEN_SAMPLES = 0.1


class SideError(Exception):
    """A row lacks an input, or a process that was to be measured failed."""


@dataclasses.dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: float | None = None  # Resident, summed over the process and its children.
    details: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Bench:
    shared: Path
    work: Path  # An empty folder, for this row alone.
    quick: bool
    train_minutes: float
    serve_minutes: float = 5.0
    # For the GPU's rows. All others hide it.
    shows_gpu: bool = False
    with_peers: bool = True
    batch_tokens: int = 32_768
    multi30k: Path | None = None

    @property
    def reference(self) -> Path:
        if not (folder := self.shared / "reference").is_dir():
            raise SideError(f"It needs the folder {folder}. {sources.REFERENCE}")
        return folder

    def data(self, name: str) -> Path:
        """Returns the folder of a data set, or says where to get it."""
        folder, (contents, source) = self.shared / "data" / name, sources.DATA[name]
        if not folder.is_dir() or not any(folder.iterdir()):
            raise SideError(f"It needs the folder {folder}, with {contents}. Source: {source}")
        return folder

    def command(self, side: str, name: str, **flags: object) -> Measure:
        """Times a whole command of "t2t" or of the "original"."""
        python = self._python(side)
        program = [python.parent / name]
        if side == "t2t":  # What its script does, so that t2t need not be installed.
            module = f"t2t.bin.{name.removeprefix('t2t-').replace('-', '_')}"
            program = [python, "-c", f"import sys, {module}; sys.exit({module}.COMMAND.main())"]
        given = ((flag, one) for flag, value in flags.items() for one in _listed(value))
        return self._run([*program, *(f"--{flag}={value}" for flag, value in given)])

    def train(self, **flags: object) -> Measure:
        """Times t2t-trainer, with its scores as the details.

        Only the last step is evaluated, on all of the dev set, so that set selects no checkpoint.
        """
        flags = {"local_eval_frequency": 0, "eval_steps": 0, "random_seed": 1, **flags}
        flags |= {"train_steps": 2, "eval_steps": 1} if self.quick else {}
        measure = self.command("t2t", "t2t-trainer", **flags)
        return dataclasses.replace(measure, details=json.loads(self.last_output()))

    def decode(self, lines: Iterable[str], **flags: object) -> list[str]:
        source, target = self.write_lines("to_decode", lines), self.work / "decoded"
        self.command("t2t", "t2t-decoder", **flags, decode_from_file=source, decode_to_file=target)
        return read_lines(target)

    def call(self, side: str, function: str, **arguments: object) -> Measure:
        """Runs a function of `sides/`, which times its own work, without imports or set-up."""
        script = _SIDES / f"{side}_side.py"
        job = json.dumps(arguments, default=str)
        peak_mb = self._run([self._python(side), script, function, job]).peak_mb
        details = json.loads(self.last_output().splitlines()[-1])
        return Measure(details.pop("seconds"), peak_mb, details)

    def last_output(self) -> str:
        return (self.work / "stdout").read_text("utf-8")

    def write_lines(self, name: str, lines: Iterable[str]) -> Path:
        path = self.work / name
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            file.writelines(line + "\n" for line in lines)
        return path

    def captions(self, name: str) -> list[str]:
        return read_lines(self.data("multi30k") / f"{name}.gz")

    def captions_folder(self) -> Path:
        """A copy of Multi30k for --tmp_dir, so that nothing is downloaded."""
        folder = self.work / "multi30k"
        folder.mkdir()
        for path in self.data("multi30k").glob("*.gz"):
            content = path.read_bytes()
            if self.quick:
                content = gzip.compress(b"".join(gzip.decompress(content).splitlines(True)[:40]))
            (folder / path.name).write_bytes(content)
        return folder

    def _python(self, side: str) -> Path:
        if side.startswith("original"):
            return _original_bin(self.reference) / "python"
        has_peers = all(map(importlib.util.find_spec, ("torch", "transformers")))
        needs_own = side == "peers" or (side == "peers_gpu" and not has_peers)
        return _peers_python() if needs_own else Path(sys.executable)

    def _run(self, command: list[Any]) -> Measure:
        caches = ("T2T_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")  # Each row compiles afresh.
        private = {name: str(self.work / name.lower()) for name in caches}
        if not self.shows_gpu:
            private["CUDA_VISIBLE_DEVICES"] = "-1"
        if command[0] == Path(sys.executable):
            paths = [str(_CHECKOUT), os.environ.get("PYTHONPATH", "")]
            private["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        with open(self.work / "stdout", "wb") as out, open(self.work / "stderr", "wb") as log:
            start = time.perf_counter()
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=log, env=os.environ | private
            )
            samples, ended = [0], threading.Event()

            def sample() -> None:
                while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
                    samples.append(resident_bytes(process.pid))

            threading.Thread(target=sample, daemon=True).start()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            ending = (self.work / "stderr").read_text("utf-8", "replace")[-4000:]
            words = " ".join(map(str, command))
            raise SideError(f"{words}\nended with {process.returncode}:\n{ending}")
        # The kernel's figure is exact, but only for the largest single process.
        largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Measure(seconds, max(largest, *samples) / 1e6)


def read_lines(path: Path) -> list[str]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line.strip() for line in content.decode().removesuffix("\n").split("\n")]


def bleu(hypotheses: list[str], references: list[str]) -> float:
    """sacreBLEU's default, over as many lines as both have."""
    import sacrebleu

    count = min(len(hypotheses), len(references))
    return sacrebleu.corpus_bleu(hypotheses[:count], [references[:count]]).score


def resident_bytes(pid: int) -> int:
    total = 0
    with contextlib.suppress(OSError):  # The process has ended, or this is not Linux.
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_bytes(int(child)) for child in listing.read_text().split())
    return total


@functools.cache
def _original_bin(reference: Path) -> Path:
    return Path(_set_up(reference / "install").splitlines()[-1])


def _listed(value: object) -> list[object]:
    """A list stands for a flag that is repeated."""
    return value if isinstance(value, list) else [value]


@functools.cache
def _peers_python() -> Path:
    home = Path(files.cache_dir("benchmarks", "peers"))
    python, stamp = home / "bin/python", home / "packages.txt"
    if not stamp.exists() or stamp.read_text().split() != _PEER_PACKAGES:
        print(f"Installing {' '.join(_PEER_PACKAGES)} into {home}", file=sys.stderr)
        _set_up(sys.executable, "-m", "venv", home)
        _set_up(python, "-m", "pip", "install", "--quiet", *_PEER_PACKAGES)
        stamp.write_text("\n".join(_PEER_PACKAGES))
    return python


def _set_up(*command: Any) -> str:
    try:
        return subprocess.check_output(command, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SideError(f"Cannot install a peer: {error}") from error
