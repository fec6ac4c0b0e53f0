import asyncio
import contextlib
import http.client
import json
import shutil
import socket
import threading
import time
from pathlib import Path

import pytest

import t2t
from t2t.exporting import exports
from t2t.inference.decode_hparams import decode_hparams
from t2t.serving.server import lifecycle
from t2t.serving.server.options import Limits, Options
from t2t.serving.server.service import Service
from tests.browser import browser  # noqa: F401
from tests.export.test_saved_model import WORDS, write_run

PATIENCE = 120


def _until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@pytest.fixture(scope="session")
def until():
    return _until


@pytest.fixture
def ports():
    return _free_ports()


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("T2T_SERVER_TOKEN", raising=False)


@pytest.fixture(scope="session")
def make_export(tmp_path_factory):
    """Exports a tiny model with random weights as version 1, and returns the base path."""

    def make(format="ctranslate2", encoders=None, model="transformer", **options):
        folder = tmp_path_factory.mktemp("run")
        encoders = {"inputs": WORDS, "targets": WORDS} | (encoders or {})
        encoders = {name: one for name, one in encoders.items() if one}
        experiment, chosen = write_run(folder, encoders, model=model)
        search = decode_hparams(**{"beam_size": 3, "alpha": 2.0, "extra_length": 4} | options)
        base = folder / "export"
        Path(exports.write(experiment, chosen, str(base), search, format)).rename(base / "1")
        return base

    return make


@pytest.fixture(scope="session")
def export(make_export):
    """Tests must not change it."""
    return make_export()


@pytest.fixture
def base(export, tmp_path):
    return shutil.copytree(export, tmp_path / "base")


@pytest.fixture(scope="session")
def decoded(export):
    """Some texts, and what the decoder makes of them."""
    texts = ["a b c", "", " über  x ", "g", "d f g a b " * 8, "b b", "c a f"]
    outputs = t2t.load(export).decode(texts, beam_size=3, alpha=2.0, extra_length=4)
    assert len(set(outputs)) > 3
    return dict(zip(texts, outputs, strict=True))


class Running:
    """A server on a thread of this process."""

    def __init__(self, base, grpc=False, limits=None, **options):
        self.grpc_port, self.port = _free_ports()
        options = {"model_name": "m", "file_system_poll_wait_seconds": 0.02} | options
        self.service = Service(
            Options(
                str(base),
                port=self.grpc_port * grpc,
                rest_api_port=self.port,
                limits=Limits(**{"rest_api_timeout_in_ms": 1000 * PATIENCE} | (limits or {})),
                **options,
            )
        )
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        _until(lambda: self.service.versions.current or not self._thread.is_alive())
        assert self._thread.is_alive()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        await lifecycle.serve(self.service, self._stop)

    def begin_to_stop(self):
        with contextlib.suppress(RuntimeError):  # It has stopped.
            self._loop.call_soon_threadsafe(self._stop.set)

    def close(self):
        self.begin_to_stop()
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def ask(self, path, body=None, **headers):
        """Returns the status and the body, parsed if it is JSON."""
        with contextlib.closing(self.connect()) as connection:
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers)
            response = connection.getresponse()
            is_json = response.headers["Content-Type"] == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    def predict(self, body, **headers):
        return self.ask("/v1/models/m:predict", body, **headers)

    def texts(self, *texts, **headers):
        status, answer = self.predict({"signature_name": "text", "instances": texts}, **headers)
        assert status == 200, answer
        return [one["outputs"] for one in answer["predictions"]]

    def states(self):
        versions = self.ask("/v1/models/m")[1]["model_version_status"]
        return {int(one["version"]): one["state"] for one in versions}

    @contextlib.contextmanager
    def held(self):
        """Holds up the model's batches. Yields a list of the sizes of those that have begun."""
        backend = self.service.versions.current.servable.backend
        run, gate, begun = backend.run, threading.Event(), []

        def held_run(signature, inputs):
            begun.append(len(inputs["input"]))
            assert gate.wait(PATIENCE)
            return run(signature, inputs)

        backend.run = held_run
        try:
            yield begun
        finally:
            gate.set()

    @property
    def waiting(self):
        return self.service.versions.current.batcher.waiting


@pytest.fixture
def serve(monkeypatch):
    """Starts servers with one worker each, and stops them after the test."""
    monkeypatch.setenv("TF_NUM_INTEROP_THREADS", "1")
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "1")
    with contextlib.ExitStack() as servers:
        yield lambda *given, **named: servers.enter_context(
            contextlib.closing(Running(*given, **named))
        )


@pytest.fixture(scope="module")
def server(export):
    limits = {"max_body_bytes": 100_000, "max_instances": 20, "max_input_length": 50}
    with contextlib.closing(Running(export, grpc=True, limits=limits)) as running:
        yield running
