"""TF Serving's gRPC protocol, through its own stubs. They import TensorFlow."""

import dataclasses
import re

import grpc

from t2t import runtime
from t2t.errors import UserError, import_extra
from t2t.io import files
from t2t.serving.client.transport import (
    Instances,
    Prediction,
    RefusedError,
    ServerError,
    Transport,
    parse_address,
)

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # By default, a channel fails retries for up to two minutes after a server has come back.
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


@dataclasses.dataclass(eq=False, repr=False)
class GrpcTransport(Transport):
    version: int | str | None = None  # A number or a label.

    error_class, refused_class = GrpcError, GrpcRefusedError

    def __post_init__(self) -> None:
        super().__post_init__()
        server, version, ca_file = self.server, self.version, self.ca_file
        if server.startswith(("dns:", "ipv4:", "ipv6:", "unix:")):  # gRPC's own forms.
            is_local = server.startswith("unix:") or _LOOPBACK_TARGET.fullmatch(server)
            target, host, is_tls = server, "localhost" if is_local else server, False
        else:
            address = parse_address(server, ["grpc", "grpcs"])
            target, host, is_tls = address.netloc, address.hostname or "", address.scheme == "grpcs"
        self.check_security(host, is_tls)

        runtime.import_tensorflow()
        stubs = import_extra("tensorflow_serving.apis.prediction_service_pb2_grpc", "serving")
        if is_tls:
            trusted = grpc.ssl_channel_credentials(files.read_bytes(ca_file) if ca_file else None)
            channel = grpc.secure_channel(target, trusted, _CHANNEL_OPTIONS)
        else:
            channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        self._stub = stubs.PredictionServiceStub(channel)
        self._metadata = [("authorization", f"Bearer {self.token}")] if self.token else None
        self._model_spec: dict[str, object] = {"name": self.name}
        if str(version).isdecimal():
            if int(str(version)) >= 2**63:
                raise UserError(f"The version {version} is too large.")
            self._model_spec["version"] = {"value": int(str(version))}
        elif version:
            self._model_spec["version_label"] = str(version)

    def send(self, batch: Instances, signature: str | None, seconds: float) -> list[Prediction]:
        import tensorflow as tf
        from tensorflow_serving.apis.predict_pb2 import PredictRequest

        request = PredictRequest(model_spec=self._model_spec | {"signature_name": signature})
        values = [x.encode("utf-8", "replace") if isinstance(x, str) else bytes(x) for x in batch]
        request.inputs["input"].CopyFrom(tf.make_tensor_proto(values, tf.string, [len(values)]))
        try:
            response = self._stub.Predict(request, seconds, self._metadata)
        except grpc.RpcError as error:
            raise self._translated(error) from None
        try:
            columns = {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}
            rows = list(zip(*columns.values(), strict=True))
        except (TypeError, ValueError) as error:
            raise self.malformed("its outputs lack a common batch size") from error
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _translated(self, error: grpc.RpcError) -> ServerError:
        status, reason = error.code().name, error.details() or ""
        if status == "DEADLINE_EXCEEDED":
            return self.timed_out()
        # gRPC gives these two the codes of transient failures, but no retry can succeed.
        is_permanent = any(sign in reason.lower() for sign in ("larger than max", "handshake"))
        return self.error(status, reason, status in _RETRYABLE and not is_permanent)
