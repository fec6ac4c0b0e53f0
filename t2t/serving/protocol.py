"""What the server and the client share: signature names, status codes and the form of ids."""

import enum
import ipaddress

from t2t.text.text_encoder import EOS_ID, PAD_ID, strip_ids

DEFAULT_SIGNATURE, TEXT_SIGNATURE, IMAGE_SIGNATURE = "serving_default", "text", "image"


class Code(enum.Enum):
    """gRPC's status codes, each with the HTTP status that TF Serving gives it."""

    INVALID_ARGUMENT = 400
    UNAUTHENTICATED = 401
    PERMISSION_DENIED = 403
    NOT_FOUND = 404
    RESOURCE_EXHAUSTED = 413  # The server uses it only for a request that is too large.
    CANCELLED = 499
    INTERNAL = 500
    UNIMPLEMENTED = 501
    UNAVAILABLE = 503
    DEADLINE_EXCEEDED = 504


class RequestError(Exception):
    """The server cannot answer a request. The message is sent to the client."""

    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT) -> None:
        # It may quote the request, and gRPC sends it in a header, which must be short and UTF-8.
        super().__init__(message.encode(errors="replace")[:1000].decode(errors="ignore"))
        self.code = code


def before_eos(ids: list[int]) -> list[int]:
    """Returns the ids before the first EOS, without trailing padding."""
    return strip_ids(ids[: ids.index(EOS_ID)] if EOS_ID in ids else ids, [PAD_ID])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
