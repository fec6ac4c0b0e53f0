import concurrent.futures
import os

import numpy as np
import pytest

from t2t.checkpoints import lock, store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import UserError
from t2t.io import files, locks
from t2t.io.gcs import lease, objects

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_leases")]


def test_a_living_holder_keeps_the_folder(bucket):
    with lock.hold(f"{bucket}/run"):
        with (
            pytest.raises(UserError, match=f"process {os.getpid()} on"),
            lock.hold(f"{bucket}/run"),
        ):
            pass
        files.write_text(f"{bucket}/run/best.json", "")
    assert files.walk(bucket) == [f"{bucket}/run/best.json"]


def test_a_dead_holders_lease_expires(bucket, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.3)
    files.write_text(f"{bucket}/run/.trainer.lock", "process 1 on gone\n0")
    with lock.hold(f"{bucket}/run"):
        assert b"gone" not in files.read_bytes(f"{bucket}/run/.trainer.lock")


def test_of_two_claims_on_a_free_lease_one_fails(bucket, monkeypatch):
    first, second = (lease.Lease(f"{bucket}/lock", name) for name in ("first", "second"))
    find = objects.find

    def overtaken(url):
        monkeypatch.setattr(objects, "find", find)
        assert first.acquire() is None
        return None

    monkeypatch.setattr(objects, "find", overtaken)
    assert second.acquire() == "first"
    first.release()


def test_a_holder_that_was_replaced_writes_no_more(bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 3600)
    path = f"{bucket}/run/.trainer.lock"
    with lock.hold(f"{bucket}/run"):
        files.write_text(path, "another\n0")
        monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0)  # As if it had been suspended.
        with pytest.raises(UserError, match="lost its lease"):
            store.write(f"{bucket}/run", Snapshot(1, {"w": np.ones(1)}))
        files.write_text(f"{bucket}/run-2/file", "")
    assert files.list_dir(f"{bucket}/run") == [path] and files.read_bytes(path) == b"another\n0"


def test_datagens_take_turns(bucket):
    def work():
        with locks.in_turn(f"{bucket}/data"):
            return files.exists(f"{bucket}/data/done")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with locks.in_turn(f"{bucket}/data"):
            second = pool.submit(work)
            with locks.in_turn(f"{bucket}/data", waits=False) as is_free:
                assert not is_free
            files.write_text(f"{bucket}/data/done", "")
        assert second.result()
