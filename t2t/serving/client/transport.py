"""What all protocols share: batches, the deadline, retries, and the form of a prediction."""

import abc
import logging
import math
import os
import random
import re
import ssl
import time
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from t2t.errors import UserError
from t2t.io import files
from t2t.serving.client import errors
from t2t.serving.client.errors import ServerError
from t2t.serving.hosts import is_loopback

logger = logging.getLogger(__name__)

MOST_INSTANCES = 256  # In one request.
DEFAULT_RETRIES = 4
TEXT_SIGNATURE, IMAGE_SIGNATURE = "text", "image"
_PLAIN_TOKEN = "T2T_ALLOW_UNENCRYPTED_TOKEN"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0

Prediction = dict[str, Any]
Instances = Sequence[bytes | str]  # Serialized Examples, image files, or texts.


class ImageFile(bytes):
    """A PNG or a JPEG, for the signature `image`."""


class Transport(abc.ABC):
    """A `request_fn`. It takes Examples for the default signature, or texts, or images."""

    def __init__(self, server: str, timeout_secs: float, retries: int) -> None:
        if not 0 < timeout_secs < 1e6 or retries < 0:
            raise UserError("timeout_secs must be from above 0 to a million, retries at least 0.")
        self.server = server
        self.timeout_secs = timeout_secs
        self._retries = retries

    def __call__(self, examples: Sequence[Any]) -> list[Prediction]:
        signature = _signature_for(examples)
        is_text = signature is not None  # That is what both named signatures answer in.
        instances = list(examples) if is_text else [one.SerializeToString() for one in examples]
        predictions = []
        for batch in list(self.batches(instances)):  # A fault is found before anything is sent.
            answers = self._with_retries(batch, signature)
            if len(answers) != len(batch):
                fault = f"{len(answers)} predictions for {len(batch)} inputs"
                raise errors.malformed(self.server, fault)
            predictions += [self._typed(answer, is_text) for answer in answers]
        return predictions

    def batches(self, instances: Instances) -> Iterator[Instances]:
        for start in range(0, len(instances), MOST_INSTANCES):
            yield instances[start : start + MOST_INSTANCES]

    @abc.abstractmethod
    def send(self, batch: Instances, signature: str | None, seconds: float) -> list[Prediction]:
        """Tries once, for at most `seconds`, and returns each instance's outputs by name."""

    def _with_retries(self, batch: Instances, signature: str | None) -> list[Prediction]:
        deadline = time.monotonic() + self.timeout_secs
        ceiling, left = _FIRST_PAUSE, self._retries
        while True:
            try:
                return self.send(batch, signature, max(deadline - time.monotonic(), 1e-3))
            except ServerError as error:
                # Chance keeps clients that failed together from coming back together.
                pause = max(random.uniform(ceiling / 2, ceiling), error.retry_after)
                if not (error.is_retryable and left and time.monotonic() + pause < deadline):
                    raise
                logger.info("Trying again in %.1f s. %s", pause, error)
                time.sleep(pause)
            ceiling, left = min(2 * ceiling, _LONGEST_PAUSE), left - 1

    def _typed(self, answer: Mapping[str, Any], is_text: bool) -> Prediction:
        """Gives the same types whatever the protocol. Vertex AI even writes ids as floats."""
        if "outputs" not in answer:
            raise errors.malformed(self.server, f"it has {sorted(answer)}, and no 'outputs'")
        try:
            outputs = answer["outputs"]
            outputs = _texts(outputs) if is_text else np.asarray(outputs).astype("int64")
            scores = np.asarray(answer.get("scores", math.nan), "float32")[()]
        except (TypeError, ValueError, OverflowError) as error:
            raise errors.malformed(self.server, str(error)) from error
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


def check_security(host: str, is_tls: bool, ca_file: str | None, token: str | None) -> None:
    if ca_file and not is_tls:
        raise UserError("ca_file is for TLS. Start the server's address with https:// or grpcs://.")
    if ca_file:
        try:
            certificates = files.read_bytes(ca_file).decode("ascii", "ignore")
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
        except (ssl.SSLError, ValueError) as error:
            raise UserError(f"{ca_file} holds no certificate in PEM form: {error}") from error
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise UserError("A token is printable ASCII without spaces.")
    if token:
        check_encrypted(host, is_tls)


def check_encrypted(host: str, is_tls: bool) -> None:
    """Call it before a secret is sent."""
    if not (is_tls or is_loopback(host) or os.environ.get(_PLAIN_TOKEN) == "1"):
        raise UserError(
            f"The token would go to {host} unencrypted. Use https:// or grpcs://, or, on a network "
            f"that you trust, set {_PLAIN_TOKEN}=1."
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
