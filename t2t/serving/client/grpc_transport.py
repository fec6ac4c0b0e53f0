"""TF Serving's gRPC protocol, through its own stubs. They import TensorFlow."""

import re

import grpc

from t2t import runtime
from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.serving.client import errors
from t2t.serving.client.errors import RefusedError, ServerError
from t2t.serving.client.transport import (
    Instances,
    Prediction,
    Transport,
    check_security,
    parse_address,
)

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Or a channel would refuse our retries for up to two minutes after a server came back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_LOOPBACK_TARGET = re.compile(r"\w+:(///)?(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_RETRYABLE = ("UNAVAILABLE", "RESOURCE_EXHAUSTED")


class GrpcError(ServerError, grpc.RpcError):
    """Front ends written for Tensor2Tensor catch `grpc.RpcError`, and call these methods."""

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode[self.status]

    def details(self) -> str:
        return self.reason


class GrpcRefusedError(GrpcError, RefusedError):
    pass


class GrpcTransport(Transport):
    def __init__(
        self,
        name: str,
        server: str,
        timeout_secs: float,
        retries: int,
        version: int | str | None,
        token: str | None,
        ca_file: str | None,
    ) -> None:
        super().__init__(server, timeout_secs, retries)
        if server.startswith(("dns:", "ipv4:", "ipv6:", "unix:")):  # gRPC's own forms.
            is_local = server.startswith("unix:") or _LOOPBACK_TARGET.fullmatch(server)
            target, host, is_tls = server, "localhost" if is_local else server, False
        else:
            address = parse_address(server, ["grpc", "grpcs"])
            target, host, is_tls = address.netloc, address.hostname or "", address.scheme == "grpcs"
        check_security(host, is_tls, ca_file, token)

        runtime.import_tensorflow()
        stubs = import_extra("tensorflow_serving.apis.prediction_service_pb2_grpc", "serving")
        self._request_class = import_extra(
            "tensorflow_serving.apis.predict_pb2", "serving"
        ).PredictRequest
        if is_tls:
            trusted = grpc.ssl_channel_credentials(files.read_bytes(ca_file) if ca_file else None)
            channel = grpc.secure_channel(target, trusted, _CHANNEL_OPTIONS)
        else:
            channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        self._stub = stubs.PredictionServiceStub(channel)
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        self._model_spec: dict[str, object] = {"name": name}
        if str(version).isdecimal():
            if int(str(version)) >= 2**63:
                raise UserError(f"The version {version} is too large.")
            self._model_spec["version"] = {"value": int(str(version))}
        elif version:
            self._model_spec["version_label"] = str(version)

    def send(self, batch: Instances, signature: str | None, seconds: float) -> list[Prediction]:
        import tensorflow as tf

        request = self._request_class(model_spec=self._model_spec | {"signature_name": signature})
        values = [x.encode("utf-8", "replace") if isinstance(x, str) else bytes(x) for x in batch]
        request.inputs["input"].CopyFrom(tf.make_tensor_proto(values, tf.string, [len(values)]))
        try:
            response = self._stub.Predict(request, seconds, self._metadata)
        except grpc.RpcError as error:
            raise self._explained(error) from None
        try:
            columns = {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}
            rows = list(zip(*columns.values(), strict=True))
        except (TypeError, ValueError) as error:
            raise errors.malformed(self.server, "its outputs lack a common batch size") from error
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _explained(self, cause: grpc.RpcError) -> GrpcError:
        status, reason = cause.code().name, cause.details() or ""
        if status == "DEADLINE_EXCEEDED":
            reason = errors.deadline_exceeded(self.server, self.timeout_secs).reason
        # gRPC has no codes of their own for these, and no retry mends them.
        is_lasting = any(sign in reason.lower() for sign in ("larger than max", "handshake"))
        kind = GrpcRefusedError if status in errors.REFUSALS else GrpcError
        error = kind(self.server, status, reason)
        error.is_retryable = status in _RETRYABLE and not is_lasting
        return error
