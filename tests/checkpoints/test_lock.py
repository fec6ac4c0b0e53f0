import os
import socket
import subprocess
import sys

import pytest

from t2t.checkpoints import lock
from t2t.errors import UserError

# The forked child stands for a worker that outlives its trainer.
HOLDER = """
import os, sys
from t2t.checkpoints import lock
with lock.hold(sys.argv[1]):
    if os.fork() == 0:
        print("held", flush=True)
    sys.stdin.read()
"""


def test_a_second_holder_is_told_who_is_first(tmp_path):
    folder = str(tmp_path / "run")
    with lock.hold(folder):
        for _ in range(2):
            who = f"process {os.getpid()} on {socket.gethostname()}"
            with pytest.raises(UserError, match=who), lock.hold(folder):
                pass
    assert not os.path.exists(folder)
    with lock.hold(str(tmp_path)):
        pass
    assert os.listdir(tmp_path) == []


def test_a_killed_holder_frees_the_folder_at_once(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(UserError, match=f"process {holder.pid} "), lock.hold(str(tmp_path)):
            pass
        holder.kill()
        holder.wait()
        with lock.hold(str(tmp_path)):
            pass


def test_only_a_trainers_leftovers_are_cleared(tmp_path):
    others = [".out.de.0a1b2c3d.partial", ".model.ckpt-5.safetensors.de.0a1b2c3d.partial"]
    (tmp_path / "vocabulary").mkdir()
    (tmp_path / ".model.ckpt-5.safetensors.0a1b2c3d.partial.partial").mkdir()
    for name in [*others, ".best.json.0a1b2c3d.partial", "vocabulary/.inputs.0a1b2c3d.partial"]:
        (tmp_path / name).touch()
    with lock.hold(str(tmp_path)):
        pass
    assert {path.name for path in tmp_path.rglob("*")} == {*others, "vocabulary"}
