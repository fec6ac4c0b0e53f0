"""Locks on a disk, with and without flock."""

import errno
import fcntl
import os
import socket
import threading

import pytest

from t2t.errors import UserError
from t2t.io import locks
from t2t.io.gcs import lease


@pytest.fixture(autouse=True, params=["flock", "no flock"])
def file_system(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    if request.param == "no flock":
        monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 1.0)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)


def test_a_second_holder_is_refused(tmp_path):
    path = str(tmp_path / "lock")
    for _ in range(2):
        with locks.exclusive(path):
            with pytest.raises(locks.Taken, match=f"process {os.getpid()}"), locks.exclusive(path):
                pass
            assert os.path.exists(path)
    assert not list(tmp_path.iterdir())


def test_the_lock_of_a_process_that_died_on_another_machine_is_taken_over(tmp_path):
    path = str(tmp_path / "lock")
    with locks.exclusive(path):
        left = {file: file.read_text() for file in tmp_path.iterdir()}
    for file, text in left.items():
        file.write_text(text.replace(socket.gethostname(), "another-machine"))
    with locks.exclusive(path):
        assert not any("another-machine" in file.read_text() for file in tmp_path.iterdir())
    assert not list(tmp_path.iterdir())


def test_a_lock_that_cannot_be_taken_is_an_error(tmp_path):
    (tmp_path / "lock").mkdir()
    with pytest.raises(UserError, match="Cannot lock"), locks.exclusive(str(tmp_path / "lock")):
        pass


def test_a_finished_work_folder_is_not_created_again(tmp_path):
    with locks.in_turn(str(tmp_path / "work"), name="part.lock") as is_free:
        assert is_free and not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [None, "part.lock"])
def test_datagens_take_turns(tmp_path, name):
    order = []

    def second():
        with locks.in_turn(str(tmp_path), name=name):
            order.append("second")

    thread = threading.Thread(target=second)
    with locks.in_turn(str(tmp_path), name=name):
        thread.start()
        with locks.in_turn(str(tmp_path), False, name) as is_free:
            assert not is_free
        thread.join(0.1)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]
