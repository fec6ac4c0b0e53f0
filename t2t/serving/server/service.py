"""What both protocols ask of the server. Where clients match on TF Serving's words, it has them."""

import asyncio
import contextlib
import dataclasses
import hashlib
import hmac
import logging
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from t2t.serving.server.backend import DEFAULT_SIGNATURE, Signature, Spec, Tensors
from t2t.serving.server.metrics import Metrics
from t2t.serving.server.options import Options
from t2t.serving.server.refusal import Code, Refusal
from t2t.serving.server.versions import Version, Versions

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_LITTLE_BYTES = 8192


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    name: str
    version: int | None = None
    label: str | None = None


class Service:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.metrics = Metrics()
        self.versions = versions = Versions(options, self.metrics.batch_size.observe)
        self.is_draining = False
        self._held_bytes = 0
        self.metrics.version.set_function(lambda: v.number if (v := versions.current) else -1)
        self.metrics.queued.set_function(
            lambda: v.batcher.waiting if (v := versions.current) else 0
        )

    def check_health(self) -> None:
        if self.is_draining or not self.versions.current:
            doing = "shutting down" if self.is_draining else "loading its model"
            raise Refusal(f"The server is {doing}.", Code.UNAVAILABLE)

    def check_token(self, authorization: str) -> None:
        if self.options.token is None:
            return
        scheme, _, given = authorization.partition(" ")
        is_right = hmac.compare_digest(_digest(given.strip()), _digest(self.options.token))
        if not (is_right and scheme.lower() == "bearer"):
            raise Refusal(
                "The token is missing or wrong. Send `Authorization: Bearer TOKEN`.",
                Code.UNAUTHENTICATED,
            )

    @contextlib.contextmanager
    def counted(self, api: str) -> Iterator[None]:
        """Around a predict request. Whatever goes wrong comes out as a `Refusal`."""
        start, outcome = time.perf_counter(), "OK"
        try:
            yield
            self.metrics.seconds.labels(api).observe(time.perf_counter() - start)
        except Refusal as refusal:
            outcome = refusal.code.name
            raise
        except asyncio.CancelledError:
            outcome = Code.CANCELLED.name
            raise
        except Exception as error:
            outcome = Code.INTERNAL.name
            logger.error("A request failed.\n%s", traceback.format_exc(limit=-8))
            message = f"The server failed with {type(error).__name__}. Its log tells more."
            raise Refusal(message, Code.INTERNAL) from None
        finally:
            self.metrics.requests.labels(api, outcome).inc()

    @contextlib.contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Counts a request's bytes against the limit on all requests together."""
        if self._held_bytes + size > self.options.limits.max_held_bytes:
            raise Refusal("Too many large requests at once. Try again later.", Code.UNAVAILABLE)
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
            raise Refusal(f"Servable not found for request: {wanted}", Code.NOT_FOUND)
        return version

    async def predict(
        self, version: Version, name: str, read: Callable[[Signature], Tensors], size: int
    ) -> Tensors:
        """`read` returns the inputs, given the signature. `size` is the request's bytes."""
        servable, name = version.servable, name or DEFAULT_SIGNATURE
        signature = servable.signature(name)
        with version.in_use():
            parts = await by_size(size, lambda: servable.split(name, read(signature)))
            instances = [one for part in parts for one in part.instances]
            rows = await version.batcher.submit(instances, sum(part.places for part in parts))
            return await by_size(size, lambda: servable.join(name, parts, rows))

    def status(self, spec: ModelSpec) -> dict[str, Any]:
        """Returns a GetModelStatusResponse in protobuf's JSON form."""
        _check(spec)
        states = self.versions.states if spec.name == self.options.model_name else {}
        numbers = [n for n in sorted(states, reverse=True) if spec.version in (None, n)]
        if not numbers:
            what = "any versions" if spec.version is None else f"version {spec.version}"
            raise Refusal(f"Could not find {what} of model {spec.name}", Code.NOT_FOUND)
        return {
            "model_version_status": [
                {
                    "version": str(number),
                    "state": states[number].name,
                    "status": {
                        "error_code": "UNKNOWN" if states[number].error else "OK",
                        "error_message": states[number].error,
                    },
                }
                for number in numbers
            ]
        }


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


async def by_size(size: int, work: Callable[[], Result]) -> Result:
    """Large work goes to a thread, so that other requests go on. For small work that costs more."""
    return work() if size <= _LITTLE_BYTES else await asyncio.to_thread(work)


def _tensor_info(spec: Spec) -> dict[str, Any]:
    sizes: Sequence[int] = spec.shape or ()
    shape = {
        "dim": [{"size": str(size), "name": ""} for size in sizes],
        "unknown_rank": spec.shape is None,
    }
    return {"dtype": spec.dtype, "tensor_shape": shape, "name": spec.name}


def _check(spec: ModelSpec) -> None:
    if not spec.name:
        raise Refusal("Missing model name in request.")
    if spec.label is not None:
        raise Refusal(f"Unrecognized servable version label: {spec.label}")


def _digest(token: str) -> bytes:
    """Of one length for any token, so that a comparison's time does not tell the token's."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
