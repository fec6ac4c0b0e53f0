"""What all protocols share: batches, the deadline, retries, and the form of a prediction."""

import abc
import dataclasses
import logging
import math
import os
import random
import re
import ssl
import time
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from t2t.errors import T2TError, UserError
from t2t.io import files
from t2t.serving.protocol import IMAGE_SIGNATURE, TEXT_SIGNATURE, is_loopback

logger = logging.getLogger(__name__)

MAX_INSTANCES = 256  # Per request.
_ALLOW_UNENCRYPTED = "T2T_ALLOW_UNENCRYPTED_TOKEN"
_FIRST_PAUSE, _MAX_PAUSE = 0.25, 8.0
_MAX_REASON_LENGTH = 1000
# The same request would fail again, so commands treat these statuses as the user's mistake.
_REFUSED_STATUSES = {
    *("FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND", "OUT_OF_RANGE"),
    *("PERMISSION_DENIED", "UNAUTHENTICATED"),
}

Prediction = dict[str, Any]
Instances = Sequence[bytes | str]  # Serialized Examples, image files, or texts.


class ImageFile(bytes):
    """A PNG or a JPEG, for the signature `image`."""


class ServerError(T2TError):
    """`status` is the name of a gRPC code, whatever the transport. `reason` is the server's."""

    is_retryable = False
    retry_after = 0.0  # The server's Retry-After, in seconds.

    def __init__(self, server: str, status: str, reason: str) -> None:
        super().__init__(server, status, reason)
        self.server, self.status, self.reason = server, status, reason

    def __str__(self) -> str:
        # Control characters in a server's text must not reach the terminal.
        text = "".join(c if c.isprintable() else " " for c in self.reason[:_MAX_REASON_LENGTH])
        return f"{self.server}: {self.status}: {' '.join(text.split())}"


class RefusedError(ServerError, UserError):
    """The server found fault with the request."""


@dataclasses.dataclass(eq=False, repr=False)
class Transport(abc.ABC):
    """A `request_fn`. It takes Examples for the default signature, or texts, or images."""

    name: str  # The servable's name over gRPC, and the resource's path over REST.
    server: str
    timeout_secs: float
    retries: int
    ca_file: str | None
    token: str | None = None

    error_class: ClassVar = ServerError
    refused_class: ClassVar = RefusedError

    def __post_init__(self) -> None:
        if not 0 < self.timeout_secs < 1e6 or self.retries < 0:
            raise UserError("timeout_secs must be between 0 and a million, and retries at least 0.")

    def __call__(self, examples: Sequence[Any]) -> list[Prediction]:
        signature = _signature_for(examples)
        is_text = signature is not None  # Both named signatures answer in text.
        instances = list(examples) if is_text else [one.SerializeToString() for one in examples]
        predictions = []
        for batch in list(self.batches(instances)):  # An oversized input fails before any is sent.
            answers = self._with_retries(batch, signature)
            if len(answers) != len(batch):
                raise self.malformed(f"{len(answers)} predictions for {len(batch)} inputs")
            predictions += [self._normalized(answer, is_text) for answer in answers]
        return predictions

    def batches(self, instances: Instances) -> Iterator[Instances]:
        for start in range(0, len(instances), MAX_INSTANCES):
            yield instances[start : start + MAX_INSTANCES]

    @abc.abstractmethod
    def send(self, batch: Instances, signature: str | None, seconds: float) -> list[Prediction]:
        """Tries once, for at most `seconds`, and returns each instance's outputs by name."""

    def error(self, status: str, reason: str, is_retryable: bool = False) -> ServerError:
        kind = self.refused_class if status in _REFUSED_STATUSES else self.error_class
        error = kind(self.server, status, reason)
        error.is_retryable = is_retryable
        return error

    def timed_out(self) -> ServerError:
        reason = f"No answer within {self.timeout_secs:g} seconds. timeout_secs allows more."
        return self.error("DEADLINE_EXCEEDED", reason)

    def malformed(self, fault: str) -> ServerError:
        return self.error("UNKNOWN", f"This is not the answer of a t2t export: {fault}.")

    def check_security(self, host: str, is_tls: bool) -> None:
        if self.ca_file and not is_tls:
            raise UserError("ca_file needs TLS. Start the address with https:// or grpcs://.")
        if self.ca_file:
            try:
                certificates = files.read_bytes(self.ca_file).decode("ascii", "ignore")
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
            except (ssl.SSLError, ValueError) as error:
                raise UserError(f"{self.ca_file} holds no certificate in PEM: {error}") from error
        if self.token is not None and not re.fullmatch(r"[!-~]+", self.token):
            raise UserError("A token must be printable ASCII without spaces.")
        if self.token:
            check_encrypted(host, is_tls)

    def _with_retries(self, batch: Instances, signature: str | None) -> list[Prediction]:
        deadline = time.monotonic() + self.timeout_secs
        ceiling, left = _FIRST_PAUSE, self.retries
        while True:
            try:
                return self.send(batch, signature, max(deadline - time.monotonic(), 1e-3))
            except ServerError as error:
                # Jitter keeps clients that failed together from retrying together.
                pause = max(random.uniform(ceiling / 2, ceiling), error.retry_after)
                if not (error.is_retryable and left and time.monotonic() + pause < deadline):
                    raise
                logger.info("Trying again in %.1f s. %s", pause, error)
                time.sleep(pause)
            ceiling, left = min(2 * ceiling, _MAX_PAUSE), left - 1

    def _normalized(self, answer: Mapping[str, Any], is_text: bool) -> Prediction:
        """Gives the same types whatever the protocol. Vertex AI even writes ids as floats."""
        if "outputs" not in answer:
            raise self.malformed(f"it has {sorted(answer)}, and no 'outputs'")
        try:
            outputs = answer["outputs"]
            outputs = _texts(outputs) if is_text else np.asarray(outputs).astype("int64")
            scores = np.asarray(answer.get("scores", math.nan), "float32")[()]
        except (TypeError, ValueError, OverflowError) as error:
            raise self.malformed(str(error)) from error
        return {**answer, "outputs": outputs, "scores": scores}


def parse_address(server: str, schemes: Sequence[str]) -> urllib.parse.SplitResult:
    """Reads `host:port`, whose scheme is the first of `schemes`, or a URL with one of them."""
    try:
        address = urllib.parse.urlsplit(server if "://" in server else f"{schemes[0]}://{server}")
        is_valid = address.scheme in schemes and address.hostname and address.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or address.username or address.query or address.fragment:
        forms = " or ".join(f"{scheme}://host:port" for scheme in schemes)
        raise UserError(f"The server must be given as host:port, or as {forms}.")
    return address


def check_encrypted(host: str, is_tls: bool) -> None:
    """Refuses to send a token or credentials to another machine in plain text."""
    if not (is_tls or is_loopback(host) or os.environ.get(_ALLOW_UNENCRYPTED) == "1"):
        raise UserError(
            f"The token would go to {host} unencrypted. Use https:// or grpcs://, or, on a network "
            f"that you trust, set {_ALLOW_UNENCRYPTED}=1."
        )


def _signature_for(inputs: Sequence[Any]) -> str | None:
    for kind, signature in [(str, TEXT_SIGNATURE), (ImageFile, IMAGE_SIGNATURE)]:
        if all(isinstance(one, kind) for one in inputs):
            return signature
    return None


def _texts(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):
        return [_texts(one) for one in value]
    if not isinstance(value, bytes | str):
        raise TypeError("its outputs are not text")
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
