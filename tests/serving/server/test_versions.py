import json
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from t2t.io import files
from t2t.serving.server import loading
from tests.io.gcs.conftest import bucket, emulator, only_loopback  # noqa: F401


def stage(base):
    """A copy of version 1, not yet under a number, that answers in ids."""
    staged = shutil.copytree(base / "1", base / ".staged")
    manifest = json.loads((staged / "export.json").read_text())
    manifest["decode_hparams"]["identity_output"] = True
    (staged / "export.json").write_text(json.dumps(manifest))
    return staged


def test_a_new_version_takes_over_and_the_old_one_finishes_its_work(serve, base, decoded, until):
    server = serve(base)
    old = weakref.ref(server.service.versions.current.servable)
    with ThreadPoolExecutor(2) as pool, server.held() as begun:
        running = pool.submit(server.texts, "g")
        until(lambda: begun)
        waiting = pool.submit(server.texts, "g")
        until(lambda: server.waiting)
        stage(base).rename(base / "10")
        until(lambda: server.states() == {10: "AVAILABLE", 1: "UNLOADING"})
        assert server.texts("g")[0][0].isdecimal()
    assert running.result() == waiting.result() == [decoded["g"]]
    until(lambda: server.states() == {10: "AVAILABLE", 1: "END"} and old() is None)


def test_removing_a_version_goes_back_and_removing_all_changes_nothing(
    serve, base, decoded, until, caplog
):
    stage(base).rename(base / "2")
    server = serve(base)
    assert server.states() == {2: "AVAILABLE"}
    (base / "2").rename(base / "withdrawn")
    until(lambda: server.states() == {2: "END", 1: "AVAILABLE"})
    shutil.rmtree(base)
    until(lambda: "is not a folder" in caplog.text)
    assert server.texts("g") == [decoded["g"]]


@pytest.mark.parametrize(
    "name", ["export.json", "run.json", "ctranslate2/model.bin", "vocabulary/*"]
)
def test_a_half_copied_version_waits_until_it_is_whole(serve, base, decoded, until, name):
    server = serve(base)
    staged = stage(base)
    cut = max(staged.glob(name))
    whole = cut.read_bytes()
    cut.write_bytes(whole[: len(whole) // 2])
    staged.rename(base / "2")
    until(lambda: server.states() == {2: "END", 1: "AVAILABLE"})
    [status] = server.ask("/v1/models/m/versions/2")[1]["model_version_status"]
    assert status["status"]["error_code"] != "OK" and status["status"]["error_message"]
    assert server.texts("g") == [decoded["g"]]
    (base / "2" / cut.relative_to(staged)).write_bytes(whole)
    until(lambda: server.states() == {2: "AVAILABLE", 1: "END"})


def test_a_version_is_retried_after_a_transient_failure(serve, base, until, monkeypatch):
    server, load = serve(base, load_retry_interval_micros=0), loading.load
    loaders = iter([lambda *_: files.read_bytes(base / "a lost connection"), load])
    monkeypatch.setattr(loading, "load", lambda *arguments: next(loaders)(*arguments))
    stage(base).rename(base / "2")
    until(lambda: server.states() == {2: "AVAILABLE", 1: "END"})
    assert not list(loaders)


def test_a_broken_version_is_skipped_at_the_start(serve, base):
    (base / "2").mkdir()
    (base / "notes.txt").touch()
    assert serve(base).states() == {2: "END", 1: "AVAILABLE"}


@pytest.mark.slow
def test_a_bucket_is_watched_too(serve, base, decoded, until, bucket):  # noqa: F811
    def upload(folder, number):
        with files.staged(f"{bucket}/export/{number}") as staging:
            shutil.copytree(folder, staging)

    upload(base / "1", 1)
    server = serve(f"{bucket}/export", file_system_poll_wait_seconds=0.2)
    assert server.texts("g") == [decoded["g"]]
    upload(stage(base), 2)
    until(lambda: server.states() == {2: "AVAILABLE", 1: "END"})
    assert server.texts("g")[0][0].isdecimal()
    server.close()


def test_a_version_whose_files_change_is_reloaded_and_stays_available(serve, base, until):
    server = serve(base)
    (stage(base) / "export.json").replace(base / "1/export.json")
    until(lambda: server.states() == {1: "AVAILABLE"} and server.texts("g")[0][0].isdecimal())
    (base / "1/export.json").write_text("{")
    until(lambda: server.service.versions._failures)
    assert server.states() == {1: "AVAILABLE"} and server.texts("g")[0][0].isdecimal()
