"""Every URL here names the test's own server."""

import contextlib
import dataclasses
import gzip
import http.server
import itertools
import threading
import time

import pytest

from t2t.io import fetching
from t2t.io.fetching import Fetcher, Limits, NotFetchedError

LIMITS = Limits(0, page_bytes=1000, allows_private_addresses=True)
HTML = {"Content-Type": "text/html; charset=latin-1"}
ANSWERS = {
    "/robots.txt": (200, {"Content-Type": "text/plain"}, b"User-agent: *\nDisallow: /secret"),
    "/page": (200, HTML, b"<p>caf\xe9"),
    "/caf%C3%A9%20x?q=1": (200, HTML, b"<p>caf\xe9"),
    "/packed": (200, {**HTML, "Content-Encoding": "gzip"}, gzip.compress(b"<p>caf\xe9")),
    "/moved": (301, {"Location": "page"}, b""),
    "/loop": (302, {"Location": "/loop"}, b""),
    "/to-secret": (302, {"Location": "/secret"}, b""),
    "/to-file": (302, {"Location": f"file://{__file__}"}, b""),
    "/secret": (200, HTML, b"No"),
    "/large": (200, HTML, b"a" * 1001),
    "/bomb": (200, {**HTML, "Content-Encoding": "gzip"}, gzip.compress(b"a" * 100_000)),
    "/cut": (200, {**HTML, "Content-Length": "99"}, b"a"),
    "/pdf": (200, {"Content-Type": "application/pdf"}, b"%PDF"),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, time.monotonic(), self.headers))
        if self.path == "/drip":
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nSlow: ")
                for _ in range(2000):
                    self.wfile.write(b"a")
                    time.sleep(0.01)
            return
        status, headers, body = ANSWERS.get(self.path, (404, {}, b""))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.001], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["/page", "/page#part", "/packed", "/moved", "/café x?q=1"])
def test_a_page_keeps_the_url_that_was_asked_for(server, path):
    page = Fetcher(LIMITS).fetch(server.url + path)
    assert (page.url, page.text()) == (server.url + path, "café")


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/absent", "status 4xx"),
        ("/loop", "redirect too often"),
        ("/secret", "robots.txt"),
        ("/to-secret", "robots.txt"),
        ("/to-file", "not on http"),
        ("/large", "too large"),
        ("/bomb", "too large"),
        ("/cut", "could not be reached"),
        ("/pdf", "not HTML or text"),
        ("x/bad-port", "could not be reached"),
    ],
)
def test_a_failure_has_a_reason_and_spares_the_others(server, path, reason):
    failure, page = Fetcher(LIMITS).fetch_all([server.url + path, f"{server.url}/page"])
    assert reason in str(failure) and page.text() == "café"
    assert "/secret" not in [request[0] for request in server.requests]


def test_an_answer_that_drips_in_is_given_up(server):
    with pytest.raises(NotFetchedError, match="took too long"):
        Fetcher(dataclasses.replace(LIMITS, seconds_per_request=0.3)).fetch(f"{server.url}/drip")


def test_a_host_gets_its_pauses_from_all_threads(server):
    fetcher = Fetcher(dataclasses.replace(LIMITS, seconds_between_requests=0.05))
    list(fetcher.fetch_all([f"{server.url}/page"] * 3))
    paths, times, _ = zip(*server.requests, strict=True)
    assert paths == ("/robots.txt", "/page", "/page", "/page")
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.05


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_under_any_name(server, host):
    with pytest.raises(NotFetchedError, match="private addresses"):
        Fetcher(Limits(0)).fetch(f"http://{host}:{server.server_port}/page")
    assert not server.requests


def test_the_address_is_checked_again_after_a_redirect(server, monkeypatch):
    monkeypatch.setattr(fetching, "_is_public", lambda address: len(server.requests) < 2)
    with pytest.raises(NotFetchedError, match="private addresses"):
        Fetcher(Limits(0)).fetch(f"{server.url}/moved")
    assert [request[0] for request in server.requests] == ["/robots.txt", "/moved"]


def test_a_password_in_a_url_is_not_sent(server):
    Fetcher(LIMITS).fetch(f"http://name:word@127.0.0.1:{server.server_port}/page")
    assert sorted(server.requests[-1][2]) == ["Accept-Encoding", "Host", "User-Agent"]


def test_hosts_take_turns():
    urls = ["http://a/1", "http://a/2", "http://b/1", "http://[/1"]
    assert fetching.in_turns_by_host(urls) == [urls[0], urls[2], urls[3], urls[1]]
