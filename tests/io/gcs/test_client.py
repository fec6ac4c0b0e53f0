import contextlib
import http.server
import json
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from t2t.bin import datagen
from t2t.checkpoints import store
from t2t.checkpoints.snapshot import Snapshot
from t2t.errors import UserError
from t2t.io import files
from t2t.io.gcs import client, objects
from t2t.io.summaries import SummaryWriter


@pytest.fixture
def answers(only_loopback, monkeypatch):
    """The statuses that a server gives in turn. It repeats the last."""
    statuses = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            is_counted = statuses[1:] and "/o?" in self.path  # The library asks about buckets too.
            status = statuses.pop(0) if is_counted else statuses[0]
            body = json.dumps({"error": {"message": "As the server says."}}).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        yield statuses
        server.shutdown()


def test_without_credentials_no_host_is_asked(capsys):
    flags = ["--problem=algorithmic_identity_binary40", "--data_dir=gs://bucket/data"]
    assert datagen.COMMAND.main(flags) == 2
    assert "there are none.\nRun `gcloud auth application-default login`" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("GOOGLE_APPLICATION_CREDENTIALS", "missing.json", "missing.json, which is not a file"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, "do not work: .* not a valid json file"),
        ("T2T_GCS_LOGIN", "yes", "must be machine or anonymous"),
    ],
    ids=["missing", "no key", "unknown"],
)
def test_wrong_credentials_are_named(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=message):
        files.exists("gs://bucket/run")


def test_the_login_of_gcloud_is_found(tmp_path, monkeypatch):
    login = {"type": "authorized_user", "client_id": "", "client_secret": "", "refresh_token": "c"}
    files.write_json(tmp_path / "gcloud" / "application_default_credentials.json", login)
    monkeypatch.setenv("PATH", "")  # The library would run gcloud to learn the project.
    assert client._credentials(None, None, None).refresh_token == "c"


@pytest.mark.parametrize(
    "path, message",
    [
        ("s3://bucket/run", "neither a local path nor gs://"),
        ("gs://", "names no bucket"),
        ("gs://My Bucket/run", "names no bucket"),
        (Path("gs://bucket/run"), "has lost a slash"),
    ],
)
def test_other_urls_are_refused(path, message):
    with pytest.raises(UserError, match=message):
        files.user_path(path)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.storage", None)
    with pytest.raises(UserError, match=r"\.\[gcs\]"):
        files.exists("gs://bucket/run")


@pytest.mark.parametrize(
    "statuses, message",
    [
        ([401], "credentials for gs://bucket/a do not work"),
        ([403], "No permission to list gs://bucket/a: As the server says"),
        ([200, 403], "No permission to write gs://bucket/a"),
        ([200, 404], "There is no bucket gs://bucket"),
    ],
)
def test_refusals_name_their_cause(answers, statuses, message):
    answers += statuses
    with pytest.raises(UserError, match=message):
        files.write_text("gs://bucket/a", "text")


def test_a_passing_failure_is_tried_again(answers):
    answers += [503, 200]
    assert files.list_dir("gs://bucket") == []


def test_a_lasting_failure_costs_only_the_checkpoint(answers, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.01)
    answers += [503]
    with pytest.raises(store.CannotSave, match=r"gs://bucket/model.ckpt-1.*As the server says"):
        store.write("gs://bucket", Snapshot(1, {"w": np.ones(1)}))


@pytest.mark.parametrize("bytes_per_try", [100, 0])
def test_the_time_for_retries_counts_from_the_last_progress(monkeypatch, tmp_path, bytes_per_try):
    content = bytes(range(250)) * 400

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(content) - start)
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            self.end_headers()
            time.sleep(0.05)
            self.wfile.write(content[start : start + 100 * bytes_per_try])

        def log_message(self, *_):
            pass

    monkeypatch.setattr(client, "RETRY_SECONDS", 0.2)
    one = objects.Object("gs://bucket/a", len(content), 1, 0.0, None)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        with contextlib.nullcontext() if bytes_per_try else pytest.raises(client.Unreachable):
            objects.download(one, str(tmp_path / "a"))
            assert (tmp_path / "a").read_bytes() == objects.read(one) == content
        server.shutdown()


def test_events_that_are_the_result_must_arrive(answers, monkeypatch):
    monkeypatch.setattr(client, "RETRY_SECONDS", 0.01)
    answers += [200, 200, 503]
    curve, result = SummaryWriter("gs://bucket/a"), SummaryWriter("gs://bucket/a", is_result=True)
    curve.close()
    with pytest.raises(client.Unreachable):
        result.close()
