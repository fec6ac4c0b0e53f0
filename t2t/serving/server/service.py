"""The logic behind both APIs. Errors that clients match on have TF Serving's wording."""

import asyncio
import contextlib
import dataclasses
import functools
import hashlib
import hmac
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import prometheus_client as prometheus

from t2t.serving.protocol import DEFAULT_SIGNATURE, Code, RequestError
from t2t.serving.server.backend import Signature, Tensors, TensorSpec
from t2t.serving.server.options import SENTENCES_PER_INPUT, Options
from t2t.serving.server.versions import State, Version, Versions

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_MAX_INLINE_BYTES = 8192
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    name: str
    version: int | None = None
    label: str | None = None


class Service:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.is_draining = False
        self._held_bytes = 0
        self.metrics = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        gauge = functools.partial(prometheus.Gauge, registry=registry)
        histogram = functools.partial(prometheus.Histogram, registry=registry)
        self._requests = prometheus.Counter(
            "t2t_requests", "Predict requests, by outcome.", ["api", "code"], registry=registry
        )
        self._seconds = histogram(
            "t2t_request_seconds", "Latency of answered requests.", ["api"], buckets=_SECONDS
        )
        batch_sizes = histogram("t2t_batch_size", "Instances per batch.", buckets=_BATCH_SIZES)
        self.versions = versions = Versions(options, batch_sizes.observe)
        queued = gauge("t2t_queued_instances", "Instances that wait for a batch.")
        queued.set_function(lambda: v.batcher.waiting if (v := versions.current) else 0)
        number = gauge("t2t_model_version", "The version that is served, or -1.")
        number.set_function(lambda: v.number if (v := versions.current) else -1)

    def check_health(self) -> None:
        if self.is_draining or not self.versions.current:
            doing = "shutting down" if self.is_draining else "loading its model"
            raise RequestError(f"The server is {doing}.", Code.UNAVAILABLE)

    def check_token(self, authorization: str) -> None:
        if self.options.token is None:
            return
        scheme, _, given = authorization.partition(" ")
        is_right = hmac.compare_digest(_digest(given.strip()), _digest(self.options.token))
        if not (is_right and scheme.lower() == "bearer"):
            raise RequestError(
                "The token is missing or wrong. Send `Authorization: Bearer TOKEN`.",
                Code.UNAUTHENTICATED,
            )

    @contextlib.contextmanager
    def track_request(self, api: str) -> Iterator[None]:
        """Records a predict request in the metrics, and turns any failure into a `RequestError`."""
        start, outcome = time.perf_counter(), "OK"
        try:
            yield
            self._seconds.labels(api).observe(time.perf_counter() - start)
        except RequestError as error:
            outcome = error.code.name
            raise
        except asyncio.CancelledError:
            outcome = Code.CANCELLED.name
            raise
        except Exception as error:
            outcome = Code.INTERNAL.name
            logger.error("A request failed.\n%s", traceback.format_exc(limit=-8))
            message = f"The server failed with {type(error).__name__}. See its log."
            raise RequestError(message, Code.INTERNAL) from None
        finally:
            self._requests.labels(api, outcome).inc()

    @contextlib.contextmanager
    def reserve_bytes(self, size: int) -> Iterator[None]:
        """Counts a request's bytes against the limit on all requests together."""
        if self._held_bytes + size > self.options.limits.max_held_bytes:
            raise RequestError(
                "Too many large requests at once. Try again later.", Code.UNAVAILABLE
            )
        self._held_bytes += size
        try:
            yield
        finally:
            self._held_bytes -= size

    def find(self, spec: ModelSpec) -> Version:
        _check(spec)
        version, is_ours = self.versions.current, spec.name == self.options.model_name
        if is_ours and not version:
            self.check_health()
        if not (is_ours and version and spec.version in (None, version.number)):
            wanted = (
                f"Latest({spec.name})"
                if spec.version is None
                else f"Specific({spec.name}, {spec.version})"
            )
            raise RequestError(f"Servable not found for request: {wanted}", Code.NOT_FOUND)
        return version

    async def predict(
        self,
        version: Version,
        name: str,
        read: Callable[[Signature], Tensors],
        size: int,
        parameters: Mapping[str, Any],
    ) -> Tensors:
        """`read` returns the inputs, given the signature. `size` is the request's size in bytes."""
        servable, name = version.servable, name or DEFAULT_SIGNATURE
        signature = servable.signature(name)
        with version.in_use():
            parts = await offload_if_large(
                size, lambda: servable.split(name, read(signature), parameters)
            )
            instances = [one for part in parts for one in part.instances]
            slots = max(len(parts), len(instances) // SENTENCES_PER_INPUT)
            rows = await version.batcher.submit(instances, slots)
            return await offload_if_large(size, lambda: servable.join(name, parts, rows))

    def status(self, spec: ModelSpec) -> dict[str, Any]:
        """Returns a GetModelStatusResponse in protobuf's JSON form."""
        _check(spec)
        states = self.versions.states if spec.name == self.options.model_name else {}
        numbers = [n for n in sorted(states, reverse=True) if spec.version in (None, n)]
        if not numbers:
            what = "any versions" if spec.version is None else f"version {spec.version}"
            raise RequestError(f"Could not find {what} of model {spec.name}", Code.NOT_FOUND)
        return {"model_version_status": [_version_status(n, states[n]) for n in numbers]}


def signature_map(version: Version) -> dict[str, Any]:
    """Returns a SignatureDefMap in protobuf's JSON form."""
    return {
        "signature_def": {
            name: {
                "inputs": {key: _tensor_info(spec) for key, spec in one.inputs.items()},
                "outputs": {key: _tensor_info(spec) for key, spec in one.outputs.items()},
                "method_name": "tensorflow/serving/predict",
            }
            for name, one in version.servable.signatures.items()
        }
    }


async def offload_if_large(size: int, work: Callable[[], Result]) -> Result:
    """Runs large work in a thread, so the event loop stays free. Small work is faster inline."""
    return work() if size <= _MAX_INLINE_BYTES else await asyncio.to_thread(work)


def _version_status(number: int, state: State) -> dict[str, Any]:
    status = {"error_code": "UNKNOWN" if state.error else "OK", "error_message": state.error}
    return {"version": str(number), "state": state.name, "status": status}


def _tensor_info(spec: TensorSpec) -> dict[str, Any]:
    dimensions = [{"size": str(size), "name": ""} for size in spec.shape or ()]
    shape = {"dim": dimensions, "unknown_rank": spec.shape is None}
    return {"dtype": spec.dtype, "tensor_shape": shape, "name": spec.name}


def _check(spec: ModelSpec) -> None:
    if not spec.name:
        raise RequestError("Missing model name in request.")
    if spec.label is not None:
        raise RequestError(f"Unrecognized servable version label: {spec.label}")


def _digest(token: str) -> bytes:
    """Digests have one length, so the time that a comparison takes does not reveal the token's."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
