"""On JAX, BERT and CycleGAN train, evaluate and decode where TensorFlow cannot be imported."""

import json
import subprocess
import sys

import pytest

from tests.bert.cases import BERT, SMALL, squad, write_json

pytestmark = [pytest.mark.jax_only, pytest.mark.slow]

PROGRAM = """
import json, sys
sys.modules["tensorflow"] = None
import t2t
from t2t.bin import decoder, trainer
run, text, *flags = sys.argv[1:]
assert trainer.COMMAND.main([f"--output_dir={run}", *flags]) == 0
assert decoder.COMMAND.main([f"--output_dir={run}", f"--decode_to_file={run}.txt"]) == 0
print(json.dumps(t2t.load(run, backend="jax").decode([text])))
"""
LINES = [f"the {'dog ' * (n % 3)}cat {'.' * (n // 3)}" for n in range(24)]


def trained_and_decoded(folder, text, **flags):
    flags |= {"data_dir": folder / "data", "generate_data": True, "train_steps": 2}
    given = [f"--{name}={value}" for name, value in flags.items()]
    command = [sys.executable, "-c", PROGRAM, folder / "run", text, *given]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    scores, [output] = map(json.loads, done.stdout.splitlines())
    assert scores["loss"] > 0 and (folder / "run.txt").exists()
    return output


def with_bert(folder, text, **flags):
    model = {"model": "bert", "hparams_set": "bert_tiny_finetune", "hparams": SMALL}
    return trained_and_decoded(folder, text, warm_start_from=BERT, **model, **flags)


def test_bert_finds_answers(tmp_path):
    source, passage = write_json(tmp_path / "train.json", squad(24, 0)), "the dog Café " * 20
    assert with_bert(tmp_path, f"The?\t{passage}", problem="answer_spans", source=source) in passage


@pytest.mark.full
def test_bert_fills_masks(tmp_path):
    (source := tmp_path / "text").write_text("\n".join(LINES))
    text = "[MASK] " + "the dog " * 30 + "[MASK] [MASK]"
    output = with_bert(tmp_path, text, problem="plain_text", source=source)
    assert "[MASK]" not in output and "the dog " * 29 in output


@pytest.mark.full
def test_bert_labels(tmp_path):
    rows = [f"{line}\t{'dog' in line}" for line in LINES]
    (source := tmp_path / "rows.tsv").write_text("\n".join(["text\tlabel", *rows]))
    assert with_bert(tmp_path, "dog", problem="labeled_text", source=source) in ("True", "False")


@pytest.mark.full
def test_cycle_gan_translates(tmp_path):
    (text := tmp_path / "text").write_text("\n".join(LINES))
    (other := tmp_path / "other").write_text("\n".join(LINES).upper())
    flags = {"problem": "parallel_text", "source": text, "target": other, "model": "cycle_gan"}
    hparams = {"hparams_set": "cycle_gan_cipher", "hparams": "hidden_size=8,batch_size=64"}
    assert trained_and_decoded(tmp_path, "the dog", **flags, **hparams)
