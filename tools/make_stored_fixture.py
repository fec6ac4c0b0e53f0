"""Writes what this version stores, for tests/stored: data, a run of each model, and exports.

Run it from the checkout as `python -m tools.make_stored_fixture NAME`, before a release that adds
a model or a version of a format. It never replaces an archive.
"""

import contextlib
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import t2t
from t2t.bin import exporter, trainer
from t2t.bin.command import Command
from tests.conformance.cases import CASES

FOLDER = Path(__file__).resolve().parents[1] / "tests/stored"
TEXTS = ["red dog runs", "blue cat sits", "green bird dog"]
# These hold the names of the machine and of its folders, and nothing reads them.
LEFT_OUT = ("events.out", "flags.txt", ".lock")


def main(name: str) -> None:
    expected: dict[str, dict] = {"scores": {}, "translations": {}}
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root):
        for folder, case in {case.data_name: case for case in CASES.values()}.items():
            Path(folder).mkdir()
            case.generate(f"data/{folder}", Path(folder))
        for model in sorted(CASES):
            expected["scores"][model] = _train(model)
        for format in ("saved_model", "ctranslate2"):
            flags = [f"--format={format}", f"--export_dir=exports/{format}"]
            _run(exporter.COMMAND, "--output_dir=runs/transformer", *flags)
        expected["translations"] = dict(
            zip(TEXTS, t2t.load("runs/transformer").decode(TEXTS), strict=True)
        )
        Path("expected.json").write_text(json.dumps(expected, indent=1))
        with tarfile.open(FOLDER / f"{name}.tar.xz", "x:xz") as archive:
            for part in ("data", "runs", "exports", "expected.json"):
                archive.add(part, filter=_without_machine_details)


def _train(model: str) -> dict[str, float]:
    """Only the Transformer learns something, and keeps an optimizer's state."""
    case, learns = CASES[model], model == "transformer"
    changes = (
        "learning_rate_constant=0.1,learning_rate_warmup_steps=20" if learns else "optimizer=sgd"
    )
    if model == "next_frame_basic_stochastic":  # Its latent widens these layers to 1.5 MB.
        changes += ",num_hidden_layers=0"
    printed = _run(
        trainer.COMMAND,
        *(f"--problem={case.problem}", f"--data_dir=data/{case.data_name}"),
        *(f"--model={model}", f"--hparams_set={case.hparams_set}", f"--output_dir=runs/{model}"),
        *(f"--hparams={case.but(changes)}", f"--train_steps={300 if learns else 2}"),
        *("--random_seed=1", "--noxla_compile", "--eval_samples=0"),
    )
    return json.loads(printed)


def _run(command: Command, *flags: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if command.main(list(flags)):
            sys.exit(f"{command.name} failed.")
    return printed.getvalue()


def _without_machine_details(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if any(part in entry.name for part in LEFT_OUT):
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
