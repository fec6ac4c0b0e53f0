import gzip
import hashlib
import http.server
import random
import threading

import pytest

from t2t.errors import UserError
from t2t.io import download

CONTENT = gzip.compress(random.Random(0).randbytes(300_000))
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    """Acts out the server's script, one step a request, and then repeats the last step."""

    def do_GET(self):
        script = self.server.script
        step = script.pop(0) if len(script) > 1 else script[0]
        self.server.ranges.append(self.headers["Range"])
        if isinstance(step, int):
            return self.send_error(step)
        resumes = self.headers["Range"] and self.headers["If-Range"] == self.server.version
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        body = b"\n<!DOCTYPE html><p>Sign in" if step == "page" else CONTENT[start:]
        self.send_response(206 if resumes else 200)
        self.send_header("ETag", self.server.version)
        self.send_header("Content-Range", f"bytes {start}-{len(CONTENT) - 1}/{len(CONTENT)}")
        if step == "encoded":
            self.send_header("Content-Encoding", "gzip")
        if step != "cut without a length":
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:50_000] if step.startswith("cut") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("T2T_ALLOW_CHECKSUM_MISMATCH", raising=False)
    monkeypatch.setattr(download, "MAX_RETRIES", 2)
    monkeypatch.setattr(download, "BACKOFF_SECONDS", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.ranges, server.version = ["whole"], [], '"1"'
        server.url = f"http://127.0.0.1:{server.server_port}/data.gz"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.gz"


def test_a_file_is_downloaded_once(server, path):
    for _ in range(2):
        assert download.fetch(server.url, str(path), CHECKSUM) == str(path)
    assert path.read_bytes() == CONTENT
    assert (server.ranges, list(path.parent.iterdir())) == ([None], [path])


def test_retries_resume_where_the_last_try_stopped(server, path):
    server.script = [503, "cut", "whole"]
    download.fetch(server.url, str(path), CHECKSUM)
    assert server.ranges == [None, None, "bytes=50000-"]


@pytest.mark.parametrize("version", ['"1"', '"2"'])
def test_a_later_run_resumes_a_large_download_of_the_same_version(
    server, path, monkeypatch, version
):
    monkeypatch.setattr(download, "_MIN_RESUMED_BYTES", 1000)
    server.script = ["cut", "cut", "cut", 503]
    with pytest.raises(UserError):
        download.fetch(server.url, str(path))
    assert not path.exists()
    server.script, server.version = ["whole"], version
    download.fetch(server.url, str(path))
    assert server.ranges[-1] == "bytes=150000-"
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("step", "checksum", "cause", "requests"),
    [
        (404, None, "404", 1),
        (500, None, "500", 3),
        ("page", None, "web page", 1),
        ("cut without a length", None, "not a whole gzip", 1),
        ("whole", "0" * 64, "checksum", 1),
    ],
)
def test_a_failed_download_caches_nothing(server, path, step, checksum, cause, requests):
    server.script = [step]
    with pytest.raises(UserError, match=cause) as error:
        download.fetch(server.url, str(path), checksum)
    assert server.url in str(error.value) and f"put it at {path}" in str(error.value)
    assert (len(server.ranges), list(path.parent.iterdir())) == (requests, [])


def test_a_file_that_is_labelled_as_encoded_is_stored_as_it_is(server, path):
    server.script = ["encoded"]
    download.fetch(server.url, str(path), CHECKSUM)
    assert path.read_bytes() == CONTENT


def test_a_host_that_is_gone(server, path):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=f"(?s){server.url}.*put it at"):
        download.fetch(server.url, str(path))
    assert list(path.parent.iterdir()) == []


def test_attempts_do_not_run_out_while_a_download_makes_progress(server, path):
    server.script = [503, 503, "cut", 503, "cut"]
    download.fetch(server.url, str(path), CHECKSUM)
    assert path.read_bytes() == CONTENT


def test_attempts_run_out_if_each_starts_anew(server, path):
    server.script, server.version = ["cut"], ""
    with pytest.raises(UserError, match="cut short"):
        download.fetch(server.url, str(path))
    assert (len(server.ranges), list(path.parent.iterdir())) == (4, [])


def test_a_file_with_another_checksum_is_refused_unless_allowed(server, path, monkeypatch):
    path.write_bytes(b"mine")
    with pytest.raises(UserError, match=r"(?s)checksum.*--allow_checksum_mismatch"):
        download.fetch(server.url, str(path), CHECKSUM)
    monkeypatch.setenv("T2T_ALLOW_CHECKSUM_MISMATCH", "1")
    download.fetch(server.url, str(path), CHECKSUM)
    assert (path.read_bytes(), server.ranges) == (b"mine", [])
