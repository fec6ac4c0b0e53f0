"""Runs the commands of docs/tutorial.md, on a small corpus and with a small model."""

import contextlib
import itertools
import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs/tutorial.md"
SMALL_TRAINING = (
    "--train_steps=400 --random_seed=1 --hparams=hidden_size=32,filter_size=64,num_heads=2,"
    "num_hidden_layers=1,batch_size=256,layer_prepostprocess_dropout=0.02,"
    "learning_rate_constant=0.02,learning_rate_warmup_steps=20"
)

SINGULAR = (
    {"A dog": "Ein Hund", "A woman": "Eine Frau", "A man": "Ein Mann", "A girl": "Ein Mädchen"},
    {"runs": "rennt", "sits": "sitzt", "reads a book": "liest ein Buch", "is playing": "spielt"},
)
PLURAL = (
    {"Two children": "Zwei Kinder", "Two men": "Zwei Männer", "Three dogs": "Drei Hunde"},
    {"run": "rennen", "sit": "sitzen", "read a book": "lesen ein Buch", "are playing": "spielen"},
)
PLACES = {"on the beach": "am Strand", "in the snow": "im Schnee", "in a park": "in einem Park"}
TIMES = {"at night": "bei Nacht", "today": "heute"}


def write_corpus(folder):
    pairs = [
        [" ".join(filter(None, words)) + "." for words in zip(*parts, strict=True)]
        for subjects, verbs in (SINGULAR, PLURAL)
        for parts in itertools.product(
            subjects.items(), verbs.items(), [("", ""), *PLACES.items()], [("", ""), *TIMES.items()]
        )
    ]
    random.Random(0).shuffle(pairs)
    for name, chosen in {"test": pairs[:20], "train": pairs[20:]}.items():
        for language, lines in zip(("en", "de"), zip(*chosen, strict=True), strict=True):
            (folder / f"{name}.{language}").write_text("\n".join(lines) + "\n", "utf-8")


def read_steps():
    """Yields each command of the page, with the output that the page shows for it."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.S):
        if language == "python":
            yield f"python - <<'END'\n{block}END", block.rpartition("# ")[2]
        elif language == "console":
            # A command continues on indented lines.
            yield from re.findall(r"^\$ (.*(?:\n .*)*)\n((?:[^$\n].*\n)*)", block, re.M)
        else:
            yield block.strip(), ""


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@contextlib.contextmanager
def serving(command, port):
    with subprocess.Popen(f"exec {command}", shell=True) as server:
        try:
            deadline = time.monotonic() + 180
            health = ["curl", "--silent", "--fail", f"127.0.0.1:{port}/health"]
            while subprocess.run(health, capture_output=True).returncode:
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
            yield
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.mark.slow
def test_the_tutorial_leads_from_two_files_to_a_served_paragraph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("T2T_BACKEND")  # The decoder chooses its engine, as it does for a reader.
    write_corpus(tmp_path)
    grpc_port, rest_port = free_ports()
    (install, _), *steps = read_steps()
    assert install.startswith("pip install")

    printed, shown = {}, {}
    with contextlib.ExitStack() as stack:
        for command, output in steps:
            program = command.split()[0]
            if program == "t2t-server":
                ports = f"--port={grpc_port} --rest_api_port={rest_port}"
                stack.enter_context(serving(f"{command} {ports}", rest_port))
                continue
            command = re.sub(r"--train_minutes=\d+", SMALL_TRAINING, command)
            command = command.replace("localhost:8501", f"localhost:{rest_port}")
            done = subprocess.run(command, shell=True, capture_output=True, encoding="utf-8")
            assert done.returncode == 0, f"{command}\n{done.stderr}"
            printed[program], shown[program] = done.stdout, output

    assert json.loads(printed["t2t-trainer"])["bleu"] > 80
    assert float(re.search(r"BLEU_cased = +(\S+)", printed["t2t-bleu"])[1]) > 80
    assert Path(printed["t2t-exporter"].strip(), "saved_model.pb").exists()
    assert printed["python"] == shown["python"]

    paragraph = "Ein Hund rennt am Strand. Zwei Kinder spielen im Schnee. Eine Frau liest ein Buch."
    assert printed["echo"] == shown["echo"] == paragraph + "\n"
    for answer in (printed["curl"], shown["curl"]):
        assert [one["outputs"] for one in json.loads(answer)["predictions"]] == [paragraph]
