"""TF Serving's gRPC API. It uses TF Serving's own messages, which import TensorFlow."""

import asyncio
import functools
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import json_format, message
from grpc_health.v1 import health_pb2
from tensorflow_serving.apis import get_model_metadata_pb2 as metadata_pb2
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest as StatusRequest
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse as StatusResponse
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from t2t.serving.protocol import DEFAULT_SIGNATURE, Code, RequestError
from t2t.serving.server import json_tensors
from t2t.serving.server.backend import Signature, Tensors
from t2t.serving.server.parse_limits import ParseLimits, check_protobuf
from t2t.serving.server.servable import check_count
from t2t.serving.server.service import ModelSpec, Service, offload_if_large, signature_map
from t2t.serving.server.versions import Version

_PREDICTION = "tensorflow.serving.PredictionService"
_MODEL = "tensorflow.serving.ModelService"
# The whole server, its services, and the short names under which TF Serving reports them.
_HEALTH_NAMES = ("", _PREDICTION, _MODEL, "PredictionService", "ModelService")
_HEALTH_POLL_SECONDS = 0.1
_Health = health_pb2.HealthCheckResponse
# TF Serving answers in these fields, not in `tensor_content`, and clients read them directly.
_FIELDS = {
    "object": "string_val",
    "bool": "bool_val",
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16"], "int_val"),
}


class GrpcApi:
    """gRPC itself answers UNIMPLEMENTED for the methods that `handlers` leaves out."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._limits = service.options.limits

    def handlers(self) -> list[Any]:
        prediction = {
            "Predict": _handler(self._predict),
            "GetModelMetadata": _handler(self._metadata),
        }
        model = {"GetModelStatus": _handler(self._status)}
        health = {
            "Check": _handler(self._check_health),
            "Watch": grpc.unary_stream_rpc_method_handler(self._watch_health),
        }
        services = {_PREDICTION: prediction, _MODEL: model, "grpc.health.v1.Health": health}
        return [grpc.method_handlers_generic_handler(*pair) for pair in services.items()]

    async def _predict(self, content: bytes, context: Any) -> Any:
        service = self._service
        with service.track_request("grpc"):
            request, spec = await self._parse(PredictRequest, content, context)
            version = service.find(spec)
            name = request.model_spec.signature_name or DEFAULT_SIGNATURE
            known = version.servable.signature(name).outputs
            if unknown := set(request.output_filter) - known.keys():
                raise RequestError(f"The outputs are {list(known)}, not {sorted(unknown)}.")
            size = max(len(content), sum(map(self._size, request.inputs.values())))
            with service.reserve_bytes(size):
                limits = version.servable.parse_limits
                parameters = await offload_if_large(size, lambda: _parameters(request, limits))
                read = functools.partial(_inputs, request)
                outputs = await service.predict(version, name, read, size, parameters)
            response = PredictResponse(model_spec=_model_spec(spec, version, name))
            for key in set(request.output_filter) or outputs:
                _fill_tensor(response.outputs[key], outputs[key])
            return response

    async def _metadata(self, content: bytes, context: Any) -> Any:
        request, spec = await self._parse(metadata_pb2.GetModelMetadataRequest, content, context)
        if set(request.metadata_field) != {"signature_def"}:
            raise RequestError('The metadata_field must be "signature_def".')
        version = self._service.find(spec)
        response = metadata_pb2.GetModelMetadataResponse(model_spec=_model_spec(spec, version))
        signatures = json_format.ParseDict(signature_map(version), metadata_pb2.SignatureDefMap())
        response.metadata["signature_def"].Pack(signatures)
        return response

    async def _status(self, content: bytes, context: Any) -> Any:
        _, spec = await self._parse(StatusRequest, content, context)
        return json_format.ParseDict(self._service.status(spec), StatusResponse())

    async def _check_health(self, content: bytes, context: Any) -> Any:
        """Needs no token, like /health."""
        status = self._health(_service_name(content))
        if status == _Health.SERVICE_UNKNOWN:
            raise RequestError("The server has no such service.", Code.NOT_FOUND)
        return _Health(status=status)

    async def _watch_health(self, content: bytes, context: Any) -> AsyncIterator[bytes]:
        """Ends when the server stops, which would otherwise wait for the stream."""
        name, sent, is_last = _service_name(content), None, False
        while not is_last:
            is_last = self._service.is_draining
            if (status := self._health(name)) != sent:
                sent = status
                yield _Health(status=status).SerializeToString()
            await asyncio.sleep(_HEALTH_POLL_SECONDS)

    def _health(self, name: str | None) -> Any:
        if name not in _HEALTH_NAMES:
            return _Health.SERVICE_UNKNOWN
        try:
            self._service.check_health()
        except RequestError:
            return _Health.NOT_SERVING
        return _Health.SERVING

    async def _parse(self, kind: Any, content: bytes, context: Any) -> tuple[Any, ModelSpec]:
        """Checks the token, and only then parses the request."""
        metadata = dict(context.invocation_metadata() or ())
        self._service.check_token(metadata.get("authorization", ""))
        version = self._service.versions.current
        limits = version.servable.parse_limits if version else ParseLimits.of([], self._limits)

        def parse() -> Any:
            check_protobuf(content, kind.DESCRIPTOR, limits)
            return kind.FromString(content)

        try:
            with self._service.reserve_bytes(len(content)):
                request = await offload_if_large(len(content), parse)
        except message.DecodeError:
            raise RequestError(f"The request is not a {kind.__name__}.") from None
        spec = request.model_spec
        return request, ModelSpec(
            spec.name,
            spec.version.value if spec.HasField("version") else None,
            spec.version_label if spec.HasField("version_label") else None,
        )

    def _size(self, tensor: Any) -> int:
        """Returns a tensor's size once read. One with too few values repeats the last of them."""
        shape = [dimension.size for dimension in tensor.tensor_shape.dim]
        if not 0 < len(shape) <= 32 or min(shape) < 0:
            raise RequestError(f"The shape {shape} is not that of a batch.")
        check_count(shape[0], self._limits)
        strings, count = tensor.string_val, math.prod(shape)
        size = count
        if strings:
            size += sum(map(len, strings)) + max(count - len(strings), 0) * len(strings[-1])
        if size > self._limits.max_body_bytes:
            reason = f"A tensor is above --max_body_bytes={self._limits.max_body_bytes}."
            raise RequestError(reason, Code.RESOURCE_EXHAUSTED)
        return size


def _handler(method: Callable[[bytes, Any], Awaitable[Any]]) -> Any:
    async def answer(content: bytes, context: Any) -> bytes:
        try:
            return (await method(content, context)).SerializeToString()
        except RequestError as error:
            # `context.abort` raises, which keeps the request alive in a reference cycle.
            context.set_code(grpc.StatusCode[error.code.name])
            context.set_details(str(error))
            return b""

    return grpc.unary_unary_rpc_method_handler(answer)


def _service_name(content: bytes) -> str | None:
    try:
        return health_pb2.HealthCheckRequest.FromString(content).service
    except message.DecodeError:
        return None


def _parameters(request: Any, limits: ParseLimits) -> dict[str, Any]:
    """Takes the input `parameters` out of a request. It is one string of JSON."""
    strings = request.inputs["parameters"].string_val if "parameters" in request.inputs else []
    if len(strings) != 1:
        return {}
    parameters = json_tensors.parse_parameters(strings[0], limits)
    del request.inputs["parameters"]
    return parameters


def _inputs(request: Any, signature: Signature) -> Tensors:
    if set(request.inputs) != signature.inputs.keys():
        wanted, given = list(signature.inputs), sorted(request.inputs)
        raise RequestError(f"The signature's inputs are {wanted}, not {given}.")
    inputs = {}
    for key, spec in signature.inputs.items():
        tensor = request.inputs[key]
        if tensor.dtype != tf.as_dtype(spec.numpy_dtype).as_datatype_enum:
            raise RequestError(f"The input {key!r} must be of type {spec.dtype}.")
        try:
            inputs[key] = tf.make_ndarray(tensor)
        except (ValueError, TypeError, OverflowError) as error:
            raise RequestError(f"The input {key!r} is not a whole tensor: {error}") from None
    return inputs


def _model_spec(spec: ModelSpec, version: Version, signature: str = "") -> dict[str, Any]:
    return {"name": spec.name, "version": {"value": version.number}, "signature_name": signature}


def _fill_tensor(tensor: Any, values: np.ndarray) -> None:
    if values.dtype.name not in _FIELDS:
        tensor.CopyFrom(tf.make_tensor_proto(values))
        return
    tensor.dtype = tf.as_dtype(values.dtype).as_datatype_enum
    for size in values.shape:
        tensor.tensor_shape.dim.add(size=size)
    getattr(tensor, _FIELDS[values.dtype.name]).extend(values.ravel().tolist())
