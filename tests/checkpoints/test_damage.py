import contextlib
import json
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from t2t.checkpoints import checkpoint, native_file, store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import UserError
from t2t.io import tfrecord
from t2t.io.summaries import SummaryWriter


def snapshot(step, size=3):
    weights = {"a/kernel": np.full((2, size), step, "float32"), "empty": np.zeros((0, 2), "int32")}
    state = {"adam/mean": np.arange(3.0), "count": np.int64(step)}
    return Snapshot(step, weights, state, {"seed": 7, "place": [1, "ü"]})


def write(folder, *steps):
    return [store.write(str(folder), snapshot(step)) for step in steps]


def flip(found, where):
    data = bytearray(Path(found.path).read_bytes())
    data[data.rindex(where)] ^= 1
    Path(found.path).write_bytes(data)


def flip_weight(found):
    flip(found, np.float32(found.step).tobytes())


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@contextlib.contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_progress_comes_back(tmp_path):
    [found] = write(tmp_path, 5)
    assert store.read(found, None).progress == {"seed": 7, "place": [1, "ü"]}
    assert names(tmp_path) == ["model.ckpt-5.safetensors"]


def test_every_changed_byte_and_every_cut_is_found(tmp_path):
    [found] = write(tmp_path, 5)
    whole = Path(found.path).read_bytes()
    cuts = [whole[:length] for length in range(0, len(whole), 7)] + [whole + b"\0"]
    flips = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    retyped = [whole.replace(b"F32", b"I32"), whole.replace(b"F64", b"I64")]
    for data in [*cuts, *flips, *retyped, whole.replace(b"[2,3]", b"[3,2]"), bytes(len(whole))]:
        Path(found.path).write_bytes(data)
        with pytest.raises(store.DamagedCheckpoint, match=r"model.ckpt-5.safetensors is damaged"):
            store.read(found, None, with_state=True)


@pytest.mark.parametrize("set_aside", [False, True])
def test_training_falls_back_past_damaged_checkpoints(tmp_path, caplog, set_aside):
    _, second, third, fourth = write(tmp_path, 1, 2, 3, 4)
    checkpoint.write_best(str(tmp_path), checkpoint.Best(3, "loss", 1.0))
    flip(third, np.float64(2).tobytes())  # Only the optimizer's state.
    Path(fourth.path).write_bytes(b"")
    before = names(tmp_path)
    assert store.newest_intact(str(tmp_path), set_aside=set_aside) == second
    assert f"{third.path} is damaged" in caplog.text and f"{fourth.path} is damaged" in caplog.text
    mended = [*before[1:3], before[3] + ".damaged", before[4] + ".damaged"]
    assert names(tmp_path) == (mended if set_aside else before)


def test_only_damaged_checkpoints_never_mean_a_fresh_start(tmp_path):
    assert store.newest_intact(str(tmp_path), set_aside=True) is None
    for found in write(tmp_path, 1, 2):
        flip_weight(found)
    for _ in range(2):
        with pytest.raises(UserError, match=r"Every checkpoint in .* is damaged"):
            store.newest_intact(str(tmp_path), set_aside=True)


def test_a_later_format_is_not_set_aside(tmp_path):
    _, newer = write(tmp_path, 1, 2)
    safetensors.numpy.save_file({"x": np.ones(1)}, newer.path, {"t2t_format": "2"})
    with pytest.raises(UserError, match="needs a newer t2t"):
        store.newest_intact(str(tmp_path), set_aside=True)


def test_decoding_falls_back_unless_a_checkpoint_is_named(tmp_path):
    best, second, newest = write(tmp_path, 1, 2, 3)
    folder = str(tmp_path)
    checkpoint.write_best(folder, checkpoint.Best(1, "loss", 1.0))
    before = names(tmp_path)
    assert store.choose_intact(folder, prefer_best=True) == best
    flip_weight(best)
    assert store.choose_intact(folder, prefer_best=True) == newest
    flip_weight(newest)
    assert store.choose_intact(folder, prefer_best=False) == second
    assert store.choose_intact("", folder, prefer_best=False) == second
    with pytest.raises(store.DamagedCheckpoint):
        store.read(store.choose_intact(folder, newest.path, prefer_best=True), None)
    assert names(tmp_path) == before


def test_the_chosen_file_is_read_once(tmp_path, monkeypatch):
    write(tmp_path, 1)
    to_train = store.newest_intact(str(tmp_path), set_aside=False)
    to_decode = store.choose_intact(str(tmp_path), prefer_best=True)
    monkeypatch.delattr(native_file, "read")
    assert store.read(to_train, None, with_state=True).state["count"] == 1
    assert store.read(to_decode, None).weights["a/kernel"].sum() == 6
    assert not to_train.held and not to_decode.held


def test_a_full_disk_leaves_the_last_checkpoint_and_nothing_else(tmp_path):
    [last] = write(tmp_path, 1)
    with pytest.raises(store.CannotSave, match=r"ckpt-2.*too large"), files_limited_to(10**6):
        store.write(str(tmp_path), snapshot(2, size=10**6))
    assert names(tmp_path) == ["model.ckpt-1.safetensors"]
    assert store.newest_intact(str(tmp_path), set_aside=True) == last


def test_records_of_a_training_outlive_a_full_disk(tmp_path, caplog):
    checkpoint.write_best(str(tmp_path), checkpoint.Best(1, "loss", 2.0))
    with files_limited_to(10):
        writer = SummaryWriter(tmp_path / "eval")
        for step in (2, 3):
            writer.scalars({"lost": 1.0}, step)
            checkpoint.write_best(str(tmp_path), checkpoint.Best(step, "loss", 1.0))
    with writer:
        writer.scalars({"kept": 1.0}, 4)
    assert caplog.text.count("Cannot write") == 2
    assert json.loads((tmp_path / "best.json").read_text())["step"] == 1
    assert names(tmp_path) == ["best.json", "eval"]
    [events] = (tmp_path / "eval").iterdir()
    version, scalar = tfrecord.read_records(events)
    assert b"brain.Event" in version and b"kept" in scalar
