"""Fetches untrusted URLs, from public hosts only, with limits on rate, time and size.

It uses `http.client` and not requests, in order to connect to the very address that it checked.
"""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import http.client
import ipaddress
import itertools
import socket
import ssl
import threading
import time
import urllib.parse
import urllib.robotparser
import zlib
from collections.abc import Iterable, Iterator

import t2t
from t2t.io.pages import MAX_PAGE_BYTES, Page, has_text

_AGENT = "t2t"
_PORTS = {"http": 80, "https": 443}
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5
_THREADS = 16
_PUBLIC_IPV6 = ipaddress.ip_network("2000::/3")


@dataclasses.dataclass(frozen=True)
class Limits:
    seconds_between_requests: float = 1.0  # To one host.
    seconds_per_request: float = 20.0
    page_bytes: int = MAX_PAGE_BYTES
    allows_private_addresses: bool = False


class NotFetchedError(Exception):
    """The message is one of a few reasons, which completes "pages that ..."."""


def host_of(url: str) -> str:
    try:
        return urllib.parse.urlsplit(url).hostname or ""
    except ValueError:
        return ""


def in_turns_by_host(urls: Iterable[str]) -> list[str]:
    """Orders URLs so that threads seldom wait for the same host."""
    by_host = collections.defaultdict(list)
    for url in urls:
        by_host[host_of(url)].append(url)
    return [url for turn in itertools.zip_longest(*by_host.values()) for url in turn if url]


class Fetcher:
    """Sends no cookies or passwords, uses no proxy, and obeys robots.txt."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._host_locks: dict[str, threading.Lock] = {}
        self._next_request_times: dict[str, float] = {}
        self._robots: dict[str, urllib.robotparser.RobotFileParser] = {}

    def fetch_all(self, urls: Iterable[str]) -> Iterator[Page | NotFetchedError]:
        """Yields, in order, each page or why there is none."""

        def attempt(url: str) -> Page | NotFetchedError:
            try:
                return self.fetch(url)
            except NotFetchedError as error:
                return error

        pool = concurrent.futures.ThreadPoolExecutor(_THREADS)
        try:
            yield from pool.map(attempt, urls)
        finally:
            pool.shutdown(cancel_futures=True)

    def fetch(self, url: str) -> Page:
        """Follows redirects, each under the same rules. The page keeps `url`."""
        return self._follow(url, obeys_robots=True)._replace(url=url)

    def _follow(self, url: str, obeys_robots: bool) -> Page:
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                parts = urllib.parse.urlsplit(url)
                if parts.scheme not in _PORTS or not parts.hostname:
                    raise NotFetchedError("are not on http or https")
                if obeys_robots and not self._is_allowed(parts):
                    raise NotFetchedError("robots.txt forbids")
                with self._throttled(parts.hostname):
                    answer = self._request(parts)
                if isinstance(answer, Page):
                    return answer
                url = urllib.parse.urljoin(url, answer)
        except TimeoutError:
            raise NotFetchedError("took too long") from None
        except (OSError, ValueError, http.client.HTTPException, zlib.error):
            raise NotFetchedError("could not be reached") from None
        raise NotFetchedError("redirect too often")

    def _is_allowed(self, parts: urllib.parse.SplitResult) -> bool:
        site = f"{parts.scheme}://{parts.netloc}"
        with self._host_locks.setdefault(site, threading.Lock()):
            if site not in self._robots:
                lines: list[str] = []
                with contextlib.suppress(NotFetchedError):
                    page = self._follow(f"{site}/robots.txt", obeys_robots=False)
                    lines = page.content.decode("utf-8-sig", "replace").splitlines()
                self._robots[site] = urllib.robotparser.RobotFileParser()
                self._robots[site].parse(lines)
        return self._robots[site].can_fetch(_AGENT, parts.geturl())

    @contextlib.contextmanager
    def _throttled(self, host: str) -> Iterator[None]:
        """Lets a host have one request at a time, with a pause after each."""
        with self._host_locks.setdefault(host, threading.Lock()):
            time.sleep(max(0.0, self._next_request_times.get(host, 0.0) - time.monotonic()))
            try:
                yield
            finally:
                self._next_request_times[host] = (
                    time.monotonic() + self._limits.seconds_between_requests
                )

    def _request(self, parts: urllib.parse.SplitResult) -> Page | str:
        """Returns the page, or where it has moved."""
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port or _PORTS[parts.scheme]
        target = urllib.parse.urlunsplit(("", "", parts.path or "/", parts.query, ""))
        headers = {"User-Agent": f"{_AGENT}/{t2t.__version__}", "Accept-Encoding": "gzip"}
        connection = http.client.HTTPConnection(host, port)
        connection.default_port = _PORTS[parts.scheme]
        with (
            self._connect(host, port) as plain,
            _deadline(plain, self._limits.seconds_per_request),
            contextlib.closing(connection),
        ):
            is_secure = parts.scheme == "https"
            connection.sock = (
                _tls().wrap_socket(plain, server_hostname=host) if is_secure else plain
            )
            connection.request("GET", urllib.parse.quote(target, "%/?&=:;,+@!$'()*"), None, headers)
            with connection.getresponse() as response:
                if response.status in _REDIRECTS and (location := response.getheader("Location")):
                    return urllib.parse.quote(location, "%/?#&=:;,+@!$'()*[]", "latin-1")
                return self._page(parts.geturl(), response)

    def _connect(self, host: str, port: int) -> socket.socket:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        if not self._limits.allows_private_addresses and not all(map(_is_public, addresses)):
            raise NotFetchedError("are at private addresses")
        # One of each IP version, since a machine may lack a route for either.
        *others, last = {":" in address: address for address in addresses}.values()
        for address in others:
            with contextlib.suppress(OSError):
                return socket.create_connection((address, port), self._limits.seconds_per_request)
        return socket.create_connection((last, port), self._limits.seconds_per_request)

    def _page(self, url: str, response: http.client.HTTPResponse) -> Page:
        if response.status != http.HTTPStatus.OK:
            raise NotFetchedError(f"have the status {response.status // 100}xx")
        content_type = " ".join(response.getheader("Content-Type", "").split())
        encoding = response.getheader("Content-Encoding", "identity").lower()
        if not has_text(content_type) or encoding not in ("identity", "gzip"):
            raise NotFetchedError("are not HTML or text")
        limit = self._limits.page_bytes
        content = response.read(limit + 1)
        if len(content) <= limit and response.length:
            raise http.client.IncompleteRead(content)
        if len(content) <= limit and encoding == "gzip":
            content = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(content, limit + 1)
        if len(content) > limit:
            raise NotFetchedError("are too large")
        return Page(url, content_type, content)


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if address.version == 6 and (address not in _PUBLIC_IPV6 or address.sixtofour):
        return False  # Among these are the forms that wrap an IPv4 address.
    return address.is_global and not address.is_multicast


@contextlib.contextmanager
def _deadline(connection: socket.socket, seconds: float) -> Iterator[None]:
    """Ends the connection in time. A socket's own timeout restarts with every byte received."""
    is_late = threading.Event()

    def hang_up() -> None:
        is_late.set()
        with contextlib.suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)

    with connection.dup() as duplicate:  # TLS takes the first one over.
        timer = threading.Timer(seconds, hang_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if is_late.is_set():
                raise TimeoutError


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
