import asyncio
import base64
import contextlib
import http.server
import io
import json
import subprocess
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest

from t2t.bin import datagen
from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.errors import UserError
from t2t.io import files
from t2t.io.gcs import client, objects
from t2t.io.summaries import SummaryWriter


@pytest.fixture
def serve(only_loopback, monkeypatch):
    """Starts an emulator that lets a function answer. Retries have no pauses."""
    from gcsfs import retry

    monkeypatch.setattr(retry, "asyncio", types.SimpleNamespace(sleep=lambda _: asyncio.sleep(0)))
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    client.check_bucket.cache_clear()
    with contextlib.ExitStack() as stack:

        def start(answer):
            class Handler(http.server.BaseHTTPRequestHandler):
                def do_GET(self):
                    self.rfile.read(int(self.headers.get("Content-Length", 0)))
                    status, body, *length = answer(self)
                    self.send_response(status)
                    self.send_header("Content-Length", length[0] if length else len(body))
                    self.end_headers()
                    with contextlib.suppress(OSError):
                        self.wfile.write(body)

                do_POST = do_GET

                def log_message(self, *_):
                    pass

            server = stack.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
            return f"127.0.0.1:{server.server_port}"

        yield start


def reply(status):
    return status, json.dumps(
        {"error": {"code": status, "message": "As the server says."}}
    ).encode()


def empty_bucket(request, upload_status=200):
    if request.command == "POST":
        return reply(upload_status)
    return reply(404 if "/o/" in request.path else 200)


@pytest.mark.slow
def test_the_metadata_server_is_not_asked_on_a_machine_that_has_one(serve, monkeypatch):
    paths = []
    host = serve(lambda request: paths.append(request.path) or empty_bucket(request))
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, host)
    for name in ("NO_GCE_CHECK", "DO_NOT_TRACK", "GCSFS_NO_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    script = "from t2t.io import files; assert not files.exists('gs://bucket/a')"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    assert paths and all(path.startswith("/storage/v1/b/bucket/o") for path in paths)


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
    assert client._token(None, None, None).refresh_token == "c"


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
    monkeypatch.setitem(sys.modules, "gcsfs.core", None)
    client._connect.cache_clear()
    with pytest.raises(UserError, match=r"\.\[gcs\]"):
        files.exists("gs://bucket/run")


@pytest.mark.parametrize(
    "answer, message",
    [
        (lambda _: reply(401), "credentials for gs://bucket/a do not work"),
        (lambda _: reply(403), "No permission to read gs://bucket/a: As the server says"),
        (lambda request: empty_bucket(request, 403), "No permission to write gs://bucket/a"),
        (lambda request: empty_bucket(request, 400), "Cannot write gs://bucket/a: As the server"),
        (lambda _: reply(404), "There is no bucket gs://bucket"),
    ],
)
def test_refusals_name_their_cause(serve, answer, message, caplog):
    serve(answer)
    with pytest.raises(UserError, match=message):
        files.write_text("gs://bucket/a", "text")
    assert not caplog.records


def test_access_to_one_folder_is_enough(serve):
    serve(lambda request: empty_bucket(request) if "mine" in request.path else reply(403))
    files.make_dirs("gs://bucket/mine")
    assert not files.exists("gs://bucket/mine/a")


def test_retries_outlast_those_of_gcsfs(serve, monkeypatch):
    statuses = [503] * 8
    serve(lambda request: reply(statuses.pop()) if statuses else empty_bucket(request))
    monkeypatch.setattr(client, "RETRY_SECONDS", 60)
    assert files.list_dir("gs://bucket") == [] and not statuses


def test_a_lasting_failure_costs_only_the_checkpoint(serve):
    serve(lambda request: empty_bucket(request, 503))
    with pytest.raises(store.CannotSave, match=r"gs://bucket/model.ckpt-1.*As the server says"):
        store.write("gs://bucket", Snapshot(1, {"w": np.ones(1)}))


def test_each_block_of_a_download_has_its_own_retries(serve, monkeypatch):
    content, starts = bytes(range(250)) * 40, []

    def cut_thrice(request):
        start, end = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        starts.append(start)
        block = content[start : end + 1]
        return 206, block[:10] if starts.count(start) <= 3 else block, len(block)

    serve(cut_thrice)
    monkeypatch.setattr(objects, "_BLOCK_BYTES", 1000)
    objects.download(objects.Object("gs://bucket/a", len(content), 1, 0.0), file := io.BytesIO())
    assert file.getvalue() == content and len(starts) == 40


def test_a_damaged_download_is_refused(serve):
    serve(lambda _: (206, b"text"))
    one = objects.Object("gs://bucket/a", 4, 1, 0.0, crc32c=base64.b64encode(bytes(4)))
    with pytest.raises(client.Unreachable, match="wrong checksum"):
        objects.download(one, io.BytesIO())


def test_events_that_are_the_result_must_arrive(serve):
    serve(lambda request: empty_bucket(request, 503))
    curve, result = SummaryWriter("gs://bucket/a"), SummaryWriter("gs://bucket/a", is_result=True)
    curve.close()
    with pytest.raises(client.Unreachable):
        result.close()
