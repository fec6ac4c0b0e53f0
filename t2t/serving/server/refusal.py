"""Why a request got no answer, in the terms of both protocols."""

import enum


class Code(enum.Enum):
    """gRPC's names, and the HTTP statuses that TF Serving gives them."""

    INVALID_ARGUMENT = 400
    UNAUTHENTICATED = 401
    NOT_FOUND = 404
    RESOURCE_EXHAUSTED = 413  # Only for a request's size, which trying again will not cure.
    CANCELLED = 499
    INTERNAL = 500
    UNIMPLEMENTED = 501
    UNAVAILABLE = 503
    DEADLINE_EXCEEDED = 504


class Refusal(Exception):
    """Its message goes to the caller."""

    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT) -> None:
        # It may quote the caller, and gRPC carries it in a header, which must be short and UTF-8.
        super().__init__(message.encode(errors="replace")[:1000].decode(errors="ignore"))
        self.code = code
