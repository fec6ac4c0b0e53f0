"""t2t-server under load, beside offline decoding with the same engine."""

import asyncio
import base64
import contextlib
import dataclasses
import itertools
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench, Measure, SideError, resident_bytes
from benchmarks.decoding_rows import trained
from benchmarks.report import Result
from t2t.io import example

_CLIENTS = 32
_PREDICT = "POST /v1/models/captions:predict"
_SECONDS_BETWEEN_MALFORMED = 0.2
_STRAY_ID = base64.b64encode(example.serialize({"inputs": [10**9, 1]})).decode()
_MALFORMED = [
    b'{"instances": ["cut off',
    b"\xff\xfe\x00",
    b"[" * 5000,
    b'{"signature_name": "text", "instances": [7]}',
    b'{"signature_name": "txet", "instances": ["A dog."]}',
    b'{"instances": [{"b64": "?"}]}',
    b'{"instances": [{"b64": "%s"}]}' % _STRAY_ID.encode(),
    b'{"signature_name": "text", "instances": ["%s"]}' % (b"word " * 50_000),
]


def serving(bench: Bench) -> Iterator[Result]:
    """32 clients of t2t-server for --serve_minutes, one caption per request, from a SavedModel.

    A new version appears halfway, and one more client sends malformed requests throughout. A second
    phase, a fifth as long, sends four captions per request, which fill larger batches. Offline
    decoding is timed for at least as long as that phase.
    """
    return _compare(bench, "tensorflow", "saved_model")


def serving_ct2(bench: Bench) -> Iterator[Result]:
    """The same from a CTranslate2 export."""
    return _compare(bench, "ctranslate2", "ctranslate2")


def _compare(bench: Bench, engine: str, format: str) -> Iterator[Result]:
    stems = ("test_2016_flickr", "val", "train")
    lines = [line for stem in stems for line in bench.captions(f"{stem}.en")]
    lines = lines[: 64 if bench.quick else 3000]
    run = trained(bench)
    bench.command("t2t", "t2t-exporter", **run, export_dir=bench.work / "exports", format=format)
    version = Path(bench.last_output().strip())

    source = run if engine == "tensorflow" else {"output_dir": version}
    duration = 3 if bench.quick else 60 * bench.serve_minutes
    job = {"text": bench.write_lines("in.en", lines), "min_seconds": duration / 5}
    offline = bench.call("serving", "offline", **job, **source)
    expected = offline.details.pop("outputs")
    work, rate = f"1,000 captions, beam 4, {engine}", len(lines) / offline.seconds
    cpu_ms = 1000 * offline.details["cpu_seconds"] / len(lines)
    note = f"{rate:.0f} per second; {cpu_ms:.1f} ms of CPU each"
    yield Result(work, "Offline, once loaded", Measure(1000 / rate, offline.peak_mb), note=note)

    with _server(bench, version.parent) as (process, port):
        for size, seconds, copied in [(1, duration, version), (4, duration / 5, None)]:
            load = _Load(process, port, list(zip(lines, expected, strict=True)), size)
            measure = asyncio.run(load.run(seconds, copied))
            label = f"t2t-server, {_CLIENTS} clients, {size} per request"
            yield Result(work, label, measure, "0.80x", _note(measure))


def _note(measure: Measure) -> str:
    return (
        "{rate:.0f} per second; {cpu_ms:.1f} ms of CPU each; p50 {p50_ms:.0f} ms, p99 {p99_ms:.0f} "
        "ms; {failed} of {good:,} valid requests failed, and {differing} captions differ from "
        "offline; {refused} of {malformed} malformed requests refused; {mean_batch:.1f} per batch; "
        "{new_versions} new versions; MB at each tenth of the run: {megabytes}"
    ).format(rate=1000 / measure.seconds, **measure.details)


@contextlib.contextmanager
def _server(bench: Bench, base_path: Path) -> Iterator[tuple[subprocess.Popen, int]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).parent / "t2t-server", f"--model_base_path={base_path}"]
    command += ["--model_name=captions", "--port=0", f"--rest_api_port={port}"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    environment.pop("T2T_SERVER_TOKEN", None)
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process, port
        finally:
            process.terminate()
    if process.returncode:
        raise SideError(f"t2t-server ended with {process.returncode}.")


class _Connection:
    """Bare HTTP, since the clients take their CPU time from the server."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, line: str, body: bytes = b"") -> tuple[int, bytes]:
        """Returns the status 0 if the connection fails."""
        try:
            self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
            reader, writer = self._streams
            head = f"{line} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            answer = await reader.readuntil(b"\r\n\r\n")
            length = int(re.findall(rb"(?i)content-length: (\d+)", answer)[0])
            return int(answer.split()[1]), await reader.readexactly(length)
        except (OSError, asyncio.IncompleteReadError):
            self._streams = None
            await asyncio.sleep(0.1)
            return 0, b""


@dataclasses.dataclass
class _Load:
    process: subprocess.Popen
    port: int
    pairs: list[tuple[str, str]]  # A caption, and its offline translation.
    size: int  # Captions per request.
    latencies: list[float] = dataclasses.field(default_factory=list)
    megabytes: list[float] = dataclasses.field(default_factory=list)
    statuses_of_malformed: list[int] = dataclasses.field(default_factory=list)
    failed: int = 0
    differing: int = 0

    async def run(self, duration: float, version: Path | None) -> Measure:
        """Adds a copy of `version` halfway. Returns the seconds per 1,000 captions."""
        control = _Connection(self.port)
        while (await control.ask("GET /health"))[0] != 200:
            if self.process.poll() is not None:
                raise SideError("t2t-server did not start.")
            await asyncio.sleep(0.2)
        if version:
            staged = shutil.copytree(version, version.parent / ".next")
            target = version.with_name(str(int(version.name) + 1))
            asyncio.get_running_loop().call_later(duration / 2, staged.rename, target)
        self._before = await self._metrics(control)
        start = time.perf_counter()
        self._end = start + duration
        turns = itertools.cycle(self.pairs)
        clients = [self._client(turns) for _ in range(_CLIENTS)]
        await asyncio.gather(*clients, self._malformed(), self._watch_memory(duration / 100))
        seconds = time.perf_counter() - start
        self._after = await self._metrics(control)
        if len(self.latencies) < 2:
            raise SideError(f"t2t-server answered too few requests, and {self.failed} failed.")
        captions = self.size * len(self.latencies)
        return Measure(1000 * seconds / captions, max(self.megabytes), self._figures(captions))

    def _figures(self, captions: int) -> dict[str, object]:
        def growth(name: str) -> float:
            return self._after[name] - self._before[name]

        percentiles = statistics.quantiles(self.latencies, n=100)
        tenths = [self.megabytes[len(self.megabytes) * n // 10 - 1] for n in range(1, 11)]
        return {
            "good": len(self.latencies) + self.failed,
            "failed": self.failed,
            "differing": self.differing,
            "malformed": len(self.statuses_of_malformed),
            "refused": self.statuses_of_malformed.count(400),
            "p50_ms": 1000 * percentiles[49],
            "p99_ms": 1000 * percentiles[98],
            "cpu_ms": 1000 * growth("process_cpu_seconds_total") / captions,
            "mean_batch": growth("t2t_batch_size_sum") / growth("t2t_batch_size_count"),
            "new_versions": round(growth("t2t_model_version")),
            "megabytes": [round(one) for one in tenths],
        }

    async def _client(self, turns: Iterator[tuple[str, str]]) -> None:
        connection = _Connection(self.port)
        while (start := time.perf_counter()) < self._end:
            lines, expected = zip(*itertools.islice(turns, self.size), strict=True)
            body = json.dumps({"signature_name": "text", "instances": lines}).encode()
            status, answer = await connection.ask(_PREDICT, body)
            if status != 200:
                self.failed += 1
                continue
            self.latencies.append(time.perf_counter() - start)
            outputs = [one["outputs"] for one in json.loads(answer)["predictions"]]
            self.differing += sum(map(str.__ne__, outputs, expected))

    async def _malformed(self) -> None:
        connection, bodies = _Connection(self.port), itertools.cycle(_MALFORMED)
        while time.perf_counter() < self._end:
            self.statuses_of_malformed.append((await connection.ask(_PREDICT, next(bodies)))[0])
            await asyncio.sleep(_SECONDS_BETWEEN_MALFORMED)

    async def _watch_memory(self, interval: float) -> None:
        while (left := self._end - time.perf_counter()) > 0:
            self.megabytes.append(resident_bytes(self.process.pid) / 1e6)
            await asyncio.sleep(min(interval, left))

    async def _metrics(self, connection: _Connection) -> dict[str, float]:
        _, page = await connection.ask("GET /metrics")
        samples = re.findall(r"(?m)^(\w+) (\S+)$", page.decode())
        return {name: float(value) for name, value in samples}
