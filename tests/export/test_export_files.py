"""What an export holds, and what a failed one leaves."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import t2t
from t2t.bin import exporter
from t2t.io import files
from tests.export.test_saved_model import LABELS, write_run

pytestmark = pytest.mark.slow

# A classifier is the quickest to trace, and CTranslate2 takes none.
RUNS = {"saved_model": (LABELS, "", "transformer_encoder"), "ctranslate2": ()}


@pytest.mark.parametrize("format", RUNS)
def test_an_export_holds_no_path_of_its_maker(tmp_path, format):
    run, _ = write_run(tmp_path / "private/run", *RUNS[format])
    run.data_dir = str(tmp_path / "private/data")
    run.hparams.add_hparam("teacher_dir", "private/teacher")
    run.hparams.add_hparam("glossaries", [str(tmp_path / "private/terms"), "gs://private/terms"])
    run.save()
    flags = [f"--output_dir={run.folder}", f"--export_dir={tmp_path / 'out'}", f"--format={format}"]
    assert exporter.COMMAND.main(flags) == 0
    for path in filter(Path.is_file, (tmp_path / "out").rglob("*")):
        for secret in ["private", tmp_path, Path(t2t.__file__).parent, sys.prefix]:
            assert str(secret).encode() not in path.read_bytes(), path
    assert t2t.load(tmp_path / "out").decode(["a b"]) == t2t.load(run.folder).decode(["a b"])


@pytest.mark.parametrize(
    ("format", "room"), [("saved_model", 500), ("saved_model", 20_000), ("ctranslate2", 500)]
)
def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path, capsys, format, room):
    write_run(tmp_path, *RUNS[format])
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        status = exporter.COMMAND.main([f"--output_dir={tmp_path}", f"--format={format}"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    line = f"t2t-exporter: Cannot export to {tmp_path / 'export'}: File too large.\n"
    assert (status, capsys.readouterr().err) == (1, line)
    assert not files.exists(tmp_path / "export")


def test_sigterm_leaves_nothing(tmp_path):
    write_run(tmp_path)
    script = """
import os, signal, sys
from t2t.bin import exporter
from t2t.io import files
files.write_json = lambda *_: os.kill(os.getpid(), signal.SIGTERM)  # The model is written by then.
sys.exit(exporter.COMMAND.main(sys.argv[1:]))
"""
    flags = [f"--output_dir={tmp_path}", "--format=ctranslate2"]
    before = os.listdir(tmp_path)
    result = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True)
    assert os.listdir(tmp_path) == before
    assert result.returncode == 128 + signal.SIGTERM and "Traceback" not in result.stderr
