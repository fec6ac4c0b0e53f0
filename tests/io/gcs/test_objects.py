import gzip
import hashlib
import os
import random
import time
from pathlib import Path

import pytest

from t2t.errors import UserError
from t2t.io import files, lines, summaries, tfrecord
from t2t.io.gcs import cache, client, objects
from t2t.io.summaries import SummaryWriter

pytestmark = pytest.mark.slow

NAMES = ["a.txt", "ab", ".hidden", "a b/ü?#%2F+.txt", "d/e/f.txt", "d/g.bin", "d/.h/i.txt", "dd/j"]


@pytest.fixture
def downloads(monkeypatch):
    names, download = [], objects.download

    def counted(one, file):
        names.append(os.path.basename(one.url))
        download(one, file)

    monkeypatch.setattr(objects, "download", counted)
    return names


def test_a_bucket_answers_as_a_local_folder_does(bucket, tmp_path):
    def answers(root):
        for name in NAMES:
            files.write_text(f"{root}/{name}", name)
        files.copy(f"{root}/ab", f"{root}/copy/ab")
        files.rename(f"{root}/dd", f"{root}/moved")
        files.rename(f"{root}/ab", f"{root}/ab")
        files.remove(f"{root}/a")
        found = [files.walk(root), files.sizes(root), files.list_dir(f"{root}/", "a*")]
        for name in ["", "a", "a.txt", "d", "d/", "d//e", "d/./g.bin", "dd", "moved/j"]:
            path = f"{root}/{name}"
            found += [files.exists(path), files.is_dir(path), files.is_file(path)]
            found += [list(map(os.path.basename, files.list_dir(path)))]
        for pattern in ["*", ".*", "*/*.txt", "**/*.txt", "d/e/f.txt", "[a-c]*/*", "x/*", "ab/*"]:
            found += [files.glob(f"{root}/{pattern}"), files.glob(pattern, root)]
        found += [files.glob("**", root), files.sha256(f"{root}/copy/ab")]
        found += [(files.read_bytes(path), files.size(path)) for path in files.walk(root)]
        for name in ("missing", "d"):
            with pytest.raises(UserError) as error:
                files.read_bytes(f"{root}/{name}")
            found.append(str(error.value))
        files.remove(f"{root}/d")
        return [repr(one).replace(root, "") for one in [*found, files.walk(root)]]

    assert answers(f"{bucket}/top") == answers(str(tmp_path / "top"))


def test_a_failed_write_leaves_the_old_file(bucket):
    files.write_text(path := f"{bucket}/file", "old")
    with pytest.raises(KeyError), files.atomic_write(path) as file:
        file.write(b"new")
        raise KeyError
    assert files.walk(bucket) == [path] and files.read_bytes(path) == b"old"


def test_what_marks_a_staged_folder_as_whole_is_uploaded_last(bucket):
    order = ["variables/data", "vocabulary/z", "saved_model.pb", "export.json"]
    with files.staged(f"{bucket}/1") as local:
        for name in order:
            files.write_text(f"{local}/{name}", name)
        assert not files.exists(f"{bucket}/1")
    stored = objects.below(f"{bucket}/1")
    assert sorted(stored, key=lambda name: stored[name].generation) == order
    assert not os.path.exists(local)


def test_copies_are_kept_by_generation(bucket, downloads):
    files.write_text(f"{bucket}/run/sub/a", "one")
    first = files.local_copy(f"{bucket}/run/sub/a")
    assert files.local_copy(f"{bucket}/run/sub/a") == first and downloads == ["a"]
    files.write_text(f"{bucket}/run/sub/a", "two")
    assert Path(files.local_copy(f"{bucket}/run/sub/a")).read_text() == "two"
    assert Path(files.local_copy(f"{bucket}/run"), "sub/a").read_text() == "two"
    with pytest.raises(UserError, match="No such file"):
        files.local_copy(f"{bucket}/ru")


def test_the_cache_drops_what_was_unused_for_longest(bucket, downloads, monkeypatch):
    monkeypatch.setenv("T2T_GCS_CACHE_GB", "2.5e-6")
    for name in "abc":
        files.write_text(f"{bucket}/{name}", name * 1000)
    paths = [files.local_copy(f"{bucket}/{name}") for name in "abc"]
    assert all(map(os.path.exists, paths))  # Their readers may not have opened them yet.
    for path in paths:
        os.utime(os.path.dirname(path), (time.time() - 2 * cache.SECONDS_SAFE,) * 2)
    files.write_text(f"{bucket}/d", "d" * 1000)
    for name in "ada":
        files.local_copy(f"{bucket}/{name}")
    assert downloads == list("abcd")
    assert sorted(map(os.path.basename, files.walk(files.cache_dir("gcs")))) == ["a", "d"]


@pytest.mark.parametrize("gigabytes", ["10", "0.001"])
def test_a_large_file_is_cached_or_else_read_in_parts(bucket, downloads, monkeypatch, gigabytes):
    monkeypatch.setenv("T2T_GCS_CACHE_GB", gigabytes)
    text = random.Random(0).randbytes(9 << 20).hex()
    packed = gzip.compress(f"{text}\nlast".encode(), 1)
    with files.atomic_write(path := f"{bucket}/corpus.gz") as file:
        file.write(packed)
    assert list(lines.read_lines(path)) == [text, "last"]
    with files.open_binary(path) as file:
        file.seek(-5, os.SEEK_END)
        assert (file.read(), file.tell(), file.read(1)) == (packed[-5:], len(packed), b"")
    assert len(downloads) == (gigabytes == "10")


def test_objects_of_other_programs(bucket):
    for name in ("in/", "in/empty/", "in/../../out", "in/file"):
        client.call(
            "write", bucket, lambda fs, path, name=name: fs.pipe_file(f"{path}/{name}", b"x")
        )
    assert files.is_dir(f"{bucket}/in/empty")
    assert files.sizes(f"{bucket}/in") == {"file": 1}
    assert files.sha256(f"{bucket}/in/file") == hashlib.sha256(b"x").hexdigest()
    copy = files.local_copy(f"{bucket}/in")
    assert files.walk(files.cache_dir()) == [f"{copy}/file"]


def test_a_name_that_looks_like_a_pattern_is_taken_literally(bucket):
    for name in ("run [1]/a", "run 1/a", "run [1]x"):
        files.write_text(f"{bucket}/{name}", name)
    assert files.glob(f"{bucket}/run [1]/*") == [f"{bucket}/run [1]/a"]
    files.remove(f"{bucket}/run [1]")
    assert files.walk(bucket) == [f"{bucket}/run 1/a", f"{bucket}/run [1]x"]


def test_a_gzip_encoded_object_is_read_as_it_is_stored(bucket):
    packed, options = gzip.compress(b"text\n" * 99), {"content_encoding": "gzip"}
    url = f"{bucket}/a.txt"
    client.call(
        "write", url, lambda fs, path: fs.pipe_file(path, packed, fixed_key_metadata=options)
    )
    assert files.read_bytes(url) == packed
    assert list(lines.read_lines(url)) == ["text"] * 99


def test_times_carry_over(bucket, tmp_path):
    (tmp_path / "old").touch()
    os.utime(tmp_path / "old", (1000, 1000))
    files.write_text(path := f"{bucket}/file", "")
    assert files.modified_time(path) == pytest.approx(time.time(), abs=600)
    files.copy_modified_time(tmp_path / "old", path)
    assert files.modified_time(path) == 1000


def test_events_arrive_while_the_writer_is_open(bucket, monkeypatch):
    monkeypatch.setattr(summaries, "SECONDS_BETWEEN_UPLOADS", 0.05)

    def count():
        return sum(map(tfrecord.count_records, files.list_dir(bucket)))

    with SummaryWriter(bucket) as writer:
        writer.scalars({"loss": 1.0}, 1)
        deadline = time.monotonic() + 60
        while count() < 2:
            assert time.monotonic() < deadline
        writer.scalars({"loss": 0.5}, 2)
    assert count() == 3


@pytest.mark.parametrize("action", [files.exists, files.read_bytes, files.make_dirs])
def test_a_missing_bucket_is_named(bucket, action):
    with pytest.raises(UserError, match="There is no bucket gs://no-such-bucket"):
        action("gs://no-such-bucket/run")
