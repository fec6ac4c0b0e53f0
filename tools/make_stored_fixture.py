"""Writes what this version stores, for tests/stored: data folders, run folders and exports.

Run it from the checkout as `python -m tools.make_stored_fixture NAME [RUN...]`, before a release
that adds a model or a version of a format. A RUN is a model of the conformance battery or a key of
`OTHER_RUNS`, and the default is all of them. It never replaces an archive.
"""

import contextlib
import io
import json
import sys
import tarfile
import tempfile
import wave
from pathlib import Path

import numpy as np

import t2t
from t2t.bin import datagen, exporter, trainer
from t2t.bin.command import Command
from t2t.io import images
from tests.conformance.cases import CASES, WORDS, Case
from tests.stored.answers import ask

FOLDER = Path(__file__).resolve().parents[1] / "tests/stored"
TEXTS = ["red dog runs", "blue cat sits", "green bird dog"]
# These hold the names of the machine and of its folders, and nothing reads them.
LEFT_OUT = ("events.out", "flags.txt", ".lock")

_TEXT, _FRAMES = CASES["transformer"].hparams, CASES["next_frame_basic_deterministic"]
_BERT = f"{_TEXT},max_positions=40,max_length=39"
# The kinds of data and of task that the battery lacks: a model, its case, and datagen's flags.
OTHER_RUNS = {
    "answers": (
        "bert",
        Case("answer_spans", "bert_tiny", f"{_BERT},max_question_length=8,doc_stride=8"),
        "--source=questions.jsonl --vocab_type=wordpiece",
    ),
    "characters": (
        "transformer",
        Case("parallel_text", "transformer_tiny", _TEXT),
        "--source=lines.txt --target=reversed.txt --separate_vocabs --vocab_type=characters",
    ),
    "language_model": (
        "transformer",
        Case("plain_text", "transformer_small_text", _TEXT),
        "--source=lines.txt --vocab_type=sentencepiece",
    ),
    "masks": (
        "bert",
        Case("plain_text", "bert_tiny", _BERT),
        "--source=lines.txt --vocab_type=wordpiece",
    ),
    "speech": (
        "transformer",
        Case("audio_folder", "transformer_speech", f"{_TEXT},audio_conv_filters=2,batch_size=2"),
        "--source=recordings",
    ),
    "world_model": (
        "next_frame_basic_deterministic",
        Case("gym_rollouts", _FRAMES.hparams_set, _FRAMES.hparams),
        "--env=CartPole-v1 --env_frames=110 --image_size=8",
    ),
}
# One run of each kind of export: a method of the loaded model, its arguments and its keywords.
QUESTIONS = {
    "answers": ("nbest", [["who runs\tred dog runs"]], {}),
    "basic_fc_relu": ("nbest", [["inputs/image.png"]], {}),
    "bert": ("nbest", [TEXTS], {}),
    "glow": ("interpolate", ["inputs/image.png", "inputs/other.png"], {"num_interp": 3}),
    "imagetransformer": ("sample", [["red"]], {"num_samples": 1, "seed": 1}),
    "img2img_transformer": ("translate", [["inputs/image.png"]], {"seed": 1}),
    "language_model": ("score", [TEXTS], {}),
    "masks": ("nbest", [["red [MASK] runs"]], {}),
    "next_frame_basic_deterministic": ("predict", ["inputs/clip.npy", 2], {}),
    "transformer_encoder": ("nbest", [TEXTS], {}),
    "transformer_regressor": ("predict", [TEXTS], {}),
}


def main(name: str, *runs: str) -> None:
    expected: dict[str, dict] = {"scores": {}, "answers": {}}
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root):
        _write_sources()
        for run in runs or sorted(CASES | OTHER_RUNS):
            expected["scores"][run] = _train(run)
            if question := QUESTIONS.get(run):
                _run(exporter.COMMAND, f"--output_dir=runs/{run}", f"--export_dir=exports/{run}")
                answer = ask(f"exports/{run}", *question)
                expected["answers"][run] = {"question": question, "answer": answer}
        if "transformer" in expected["scores"]:
            for format in ("saved_model", "ctranslate2"):
                flags = [f"--format={format}", f"--export_dir=exports/{format}"]
                _run(exporter.COMMAND, "--output_dir=runs/transformer", *flags)
            outputs = t2t.load("runs/transformer").decode(TEXTS)
            expected["translations"] = dict(zip(TEXTS, outputs, strict=True))
        Path("expected.json").write_text(json.dumps(expected, indent=1))
        with tarfile.open(FOLDER / f"{name}.tar.xz", "x:xz") as archive:
            for part in ("data", "runs", "exports", "inputs", "expected.json"):
                if Path(part).exists():
                    archive.add(part, filter=_without_machine_details)


def _write_sources() -> None:
    """Writes the files that `OTHER_RUNS` and `QUESTIONS` name."""
    random = np.random.default_rng(0)
    texts = [" ".join(random.permutation(WORDS)[:3]) for _ in range(60)]
    Path("lines.txt").write_text("".join(f"{text}\n" for text in texts))
    Path("reversed.txt").write_text("".join(f"{text[::-1]}\n" for text in texts))
    with open("questions.jsonl", "w") as file:
        for text in texts:
            first, *_, last = text.split()
            answers = {"text": [first], "answer_start": [0]}
            record = {"context": text, "question": f"who {last}", "answers": answers}
            print(json.dumps(record), file=file)
    Path("recordings").mkdir()
    for word in WORDS:
        Path(f"recordings/{word}.txt").write_text(word)
        with wave.open(f"recordings/{word}.wav", "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(random.integers(-9, 9, 800, "int16") * np.int16(1000))
    for name in ("image", "other"):
        images.write_png(Path(f"inputs/{name}.png"), random.integers(256, size=(8, 8, 3)))
    blocks = random.integers(256, size=(2, 4, 4, 3), dtype="uint8")
    np.save("inputs/clip.npy", blocks.repeat(8, 1).repeat(8, 2))


def _train(run: str) -> dict[str, float]:
    """Only the Transformer learns something, and keeps an optimizer's state."""
    model, case, flags = OTHER_RUNS.get(run) or (run, CASES[run], "")
    folder, learns = Path(run if flags else case.data_name), run == "transformer"
    data = [f"--problem={case.problem}", f"--data_dir=data/{folder}"]
    if flags:
        _run(datagen.COMMAND, *data, *flags.split())
    elif not folder.exists():
        folder.mkdir()
        case.generate(f"data/{folder}", folder)
    changes = (
        "learning_rate_constant=0.1,learning_rate_warmup_steps=20" if learns else "optimizer=sgd"
    )
    if model == "next_frame_basic_stochastic":  # Its latent widens these layers to 1.5 MB.
        changes += ",num_hidden_layers=0"
    if model == "evolved_transformer":  # Its schedule needs more steps than the warm-up has.
        changes += ",learning_rate_warmup_steps=1"
    printed = _run(
        trainer.COMMAND,
        *data,
        *(f"--model={model}", f"--hparams_set={case.hparams_set}", f"--output_dir=runs/{run}"),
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
