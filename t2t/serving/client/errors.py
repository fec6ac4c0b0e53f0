"""What a failed request raises."""

from t2t.errors import T2TError, UserError

# Asking again in the same way gets the same answer, so commands treat these as the user's mistake.
REFUSALS = frozenset(
    "FAILED_PRECONDITION INVALID_ARGUMENT NOT_FOUND OUT_OF_RANGE PERMISSION_DENIED "
    "UNAUTHENTICATED".split()
)
_LONGEST_REASON = 1000


class ServerError(T2TError):
    """`status` is the name of a gRPC code, whatever the transport. `reason` is the server's."""

    def __init__(self, server: str, status: str, reason: str) -> None:
        super().__init__(server, status, reason)
        self.server, self.status, self.reason = server, status, reason
        self.is_retryable = False
        self.retry_after = 0.0  # The seconds for which the server asked to be left alone.

    def __str__(self) -> str:
        # A server's text must not steer the terminal.
        words = "".join(one if one.isprintable() else " " for one in self.reason[:_LONGEST_REASON])
        return f"{self.server}: {self.status}: {' '.join(words.split())}"


class RefusedError(ServerError, UserError):
    """The server found fault with the request."""


def deadline_exceeded(server: str, seconds: float) -> ServerError:
    reason = f"No answer within {seconds:g} seconds. timeout_secs allows more."
    return ServerError(server, "DEADLINE_EXCEEDED", reason)


def malformed(server: str, fault: str) -> ServerError:
    return ServerError(server, "UNKNOWN", f"This is not the answer of a t2t export: {fault}.")
