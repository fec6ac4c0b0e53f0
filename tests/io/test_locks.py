"""Locks on a file system that has no flock."""

import errno
import fcntl
import os
import threading

import pytest

from t2t.io import locks
from t2t.io.gcs import lease


@pytest.fixture(autouse=True)
def no_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.02)


def test_a_second_holder_is_refused(tmp_path):
    path = str(tmp_path / "lock")
    for _ in range(2):
        with locks.exclusive(path):
            with pytest.raises(locks.Taken, match=f"process {os.getpid()}"), locks.exclusive(path):
                pass
            assert os.path.exists(path)
    assert not list(tmp_path.iterdir())


def test_the_lock_of_a_dead_process_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
    (tmp_path / "lock.lease").write_text("process 1 on another machine\n")
    with locks.exclusive(str(tmp_path / "lock")) as is_alone:
        assert is_alone
    assert not list(tmp_path.iterdir())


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
