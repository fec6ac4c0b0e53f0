"""What all commands share: --version, repeated flags and closed pipes."""

import importlib
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import t2t
from t2t.bin import datagen, inspect, trainer

PROJECT = tomllib.loads((Path(t2t.__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
MODULES = [script.partition(":")[0] for script in PROJECT["project"]["scripts"].values()]
INPUTS = {
    *("source", "target", "translation"),
    *("decode_from_file", "score_file", "decode_reference", "decode_prefix_file", "image_file"),
    *("crawl", "first_frame", "input", "inputs_once"),
}


@pytest.mark.parametrize("module", MODULES)
def test_each_command_prints_its_version(module, capsys):
    command = importlib.import_module(module).COMMAND
    assert command.main(["--version"]) == 0
    assert capsys.readouterr().out == f"{command.name} {t2t.__version__}\n"


def test_a_second_input_is_refused_by_every_command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = set()
    for module in MODULES:
        command = importlib.import_module(module).COMMAND
        single = [flag for flag in command.flags if not (flag.is_obsolete or flag.is_per_corpus)]
        for name in INPUTS & {flag.name for flag in single}:
            assert command.main([f"--{name}=a", f"-{name}", "b"]) == 2
            assert f"--{name} is given more than once ('a' and 'b')" in capsys.readouterr().err
            refused.add(name)
    assert refused == INPUTS


def test_the_command_line_overrides_a_flagfile_and_says_so(tmp_path, caplog):
    (tmp_path / "flags").write_text("--pairs=old.tsv\n--train_steps=5\n--output_dir=a\n")
    flags = ["--pairs=new.tsv", "--train_steps=6", "--train_steps=7", "--output_dir=b"]
    values = trainer.COMMAND.parse([f"--flagfile={tmp_path / 'flags'}", *flags])
    assert (values.pairs, values.train_steps, values.output_dir) == (["new.tsv"], 7, "b")
    assert "--train_steps is given more than once. The last counts: 7" in caplog.text


def test_a_flagfile_does_not_override_an_input(tmp_path, capsys):
    (tmp_path / "flags").write_text("--crawl=old.warc\n")
    assert datagen.COMMAND.main(["--crawl=new.warc", f"--flagfile={tmp_path / 'flags'}"]) == 2
    assert "--crawl is given more than once" in capsys.readouterr().err


def test_repeated_hparams_are_merged(capsys):
    flags = ["--hparams=hidden_size=8,num_heads=2,", "--hparams=", "--hparams", "num_heads=1"]
    assert inspect.COMMAND.main(["--hparams_set=transformer_base", *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["hidden_size"], printed["num_heads"]) == (8, 1)


def test_repeated_decode_hparams_and_lists_are_merged():
    flags = ["--decode_hparams=beam_size=2,alpha=1", "--decode_hparams=beam_size=3"]
    flags += ["--hparams=a=[1,2],b[0]=1,c[0]=1", "--hparams=b=[3,4],c[1]=2"]
    values = trainer.COMMAND.parse(flags)
    assert values.decode_hparams == "alpha=1,beam_size=3"
    assert values.hparams == "a=[1,2],c[0]=1,b=[3,4],c[1]=2"


def status_into_closed_pipe(command, *flags):
    """Runs a command as in `COMMAND 2>&1 | head -0`."""
    reader, writer = os.pipe()
    os.close(reader)
    code = f"import sys; from t2t.bin.{command} import COMMAND; sys.exit(COMMAND.main())"
    with open(writer, "wb") as pipe:
        return subprocess.call([sys.executable, "-c", code, *flags], stdout=pipe, stderr=pipe)


@pytest.mark.slow
def test_datagen_finishes_when_nobody_reads_its_progress(tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"Dog {n}.\tHund {n}.\n" for n in range(40)))
    flags = ["--problem=parallel_text", f"--data_dir={tmp_path}", f"--pairs={tmp_path}/a.tsv"]
    assert status_into_closed_pipe("datagen", *flags) == 0
    assert list(tmp_path.glob("parallel_text-train-*"))


@pytest.mark.slow
def test_the_trainer_finishes_when_nobody_reads_its_progress(toy, tmp_path):
    flags = toy.flags(tmp_path, "--train_steps=1", "--schedule=train", "--run_eagerly")
    assert status_into_closed_pipe("trainer", *flags) == 0
    assert (tmp_path / "model.ckpt-1.safetensors").exists()


@pytest.mark.slow
def test_the_status_tells_of_lost_results_and_of_mistakes_through_a_closed_pipe():
    assert status_into_closed_pipe("make_tf_configs", "--masters=a:1", "--ps=b:1") == 141
    assert status_into_closed_pipe("datagen", "--no_such_flag") == 2
    assert status_into_closed_pipe("inspect", "--hparams_set=transformer_base") == 0


@pytest.mark.slow
def test_sigterm_leaves_no_half_written_file(tmp_path):
    code = """
import signal, sys
from t2t.bin.command import Command
from t2t.io import files

def write(_):
    with files.atomic_write("out"):
        signal.raise_signal(signal.SIGTERM)

sys.exit(Command("writer", "", [], write).main())
"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (ended.returncode, ended.stderr) == (143, b"writer: terminated.\n")
    assert not list(tmp_path.iterdir())
