"""TF Serving's gRPC API, on its own messages. Importing those imports TensorFlow."""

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
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2, predict_pb2

from t2t.serving.server import complexity
from t2t.serving.server.backend import DEFAULT_SIGNATURE, Signature, Tensors
from t2t.serving.server.refusal import Code, Refusal
from t2t.serving.server.servable import check_count
from t2t.serving.server.service import ModelSpec, Service, by_size, signature_map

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
        with service.counted("grpc"):
            request, spec = await self._admit(predict_pb2.PredictRequest, content, context)
            version = service.find(spec)
            name = request.model_spec.signature_name or DEFAULT_SIGNATURE
            known = version.servable.signature(name).outputs
            if unknown := set(request.output_filter) - known.keys():
                raise Refusal(f"The signature's outputs are {list(known)}, not {sorted(unknown)}.")
            size = max(len(content), sum(map(self._size, request.inputs.values())))
            with service.holding(size):
                read = functools.partial(_inputs, request)
                outputs = await service.predict(version, name, read, size)
            response = predict_pb2.PredictResponse()
            _fill_spec(response.model_spec, spec.name, version.number, name)
            for key in set(request.output_filter) or outputs:
                _fill_tensor(response.outputs[key], outputs[key])
            return response

    async def _metadata(self, content: bytes, context: Any) -> Any:
        request, spec = await self._admit(
            get_model_metadata_pb2.GetModelMetadataRequest, content, context
        )
        if set(request.metadata_field) != {"signature_def"}:
            raise Refusal('The metadata_field must be "signature_def".')
        version = self._service.find(spec)
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        _fill_spec(response.model_spec, spec.name, version.number)
        response.metadata["signature_def"].Pack(
            json_format.ParseDict(signature_map(version), get_model_metadata_pb2.SignatureDefMap())
        )
        return response

    async def _status(self, content: bytes, context: Any) -> Any:
        _, spec = await self._admit(get_model_status_pb2.GetModelStatusRequest, content, context)
        response = get_model_status_pb2.GetModelStatusResponse()
        return json_format.ParseDict(self._service.status(spec), response)

    async def _check_health(self, content: bytes, context: Any) -> Any:
        """Needs no token, like /health."""
        status = self._health(_service_name(content))
        if status == _Health.SERVICE_UNKNOWN:
            raise Refusal("The server has no such service.", Code.NOT_FOUND)
        return _Health(status=status)

    async def _watch_health(self, content: bytes, context: Any) -> AsyncIterator[bytes]:
        """Ends when the server stops, which would otherwise wait for the stream."""
        name, told, is_last = _service_name(content), None, False
        while not is_last:
            is_last = self._service.is_draining
            if (status := self._health(name)) != told:
                told = status
                yield _Health(status=status).SerializeToString()
            await asyncio.sleep(_HEALTH_POLL_SECONDS)

    def _health(self, name: str | None) -> Any:
        if name not in _HEALTH_NAMES:
            return _Health.SERVICE_UNKNOWN
        try:
            self._service.check_health()
        except Refusal:
            return _Health.NOT_SERVING
        return _Health.SERVING

    async def _admit(self, kind: Any, content: bytes, context: Any) -> tuple[Any, ModelSpec]:
        """Checks the token, and only then parses the request."""
        metadata = dict(context.invocation_metadata() or ())
        self._service.check_token(metadata.get("authorization", ""))
        version = self._service.versions.current
        budget = version.servable.budget if version else complexity.Budget.of([], self._limits)

        def parse() -> Any:
            complexity.check_protobuf(content, kind.DESCRIPTOR, budget)
            return kind.FromString(content)

        try:
            with self._service.holding(len(content)):
                request = await by_size(len(content), parse)
        except message.DecodeError:
            raise Refusal(f"The request is not a {kind.__name__}.") from None
        spec = request.model_spec
        return request, ModelSpec(
            spec.name,
            spec.version.value if spec.HasField("version") else None,
            spec.version_label if spec.HasField("version_label") else None,
        )

    def _size(self, tensor: Any) -> int:
        """A tensor's size once read. A short one repeats its last value to fill its shape."""
        shape = [dimension.size for dimension in tensor.tensor_shape.dim]
        if not 0 < len(shape) <= 32 or min(shape) < 0:
            raise Refusal(f"The shape {shape} is not that of a batch.")
        check_count(shape[0], self._limits)
        strings, count = tensor.string_val, math.prod(shape)
        size = count
        if strings:
            size += sum(map(len, strings)) + max(count - len(strings), 0) * len(strings[-1])
        if size > self._limits.max_body_bytes:
            reason = f"A tensor is above --max_body_bytes={self._limits.max_body_bytes}."
            raise Refusal(reason, Code.RESOURCE_EXHAUSTED)
        return size


def _handler(method: Callable[[bytes, Any], Awaitable[Any]]) -> Any:
    async def answer(content: bytes, context: Any) -> bytes:
        try:
            return (await method(content, context)).SerializeToString()
        except Refusal as refusal:
            # `context.abort` would raise, and so keep the request in a cycle until a collection.
            context.set_code(grpc.StatusCode[refusal.code.name])
            context.set_details(str(refusal))
            return b""

    return grpc.unary_unary_rpc_method_handler(answer)


def _service_name(content: bytes) -> str | None:
    try:
        return health_pb2.HealthCheckRequest.FromString(content).service
    except message.DecodeError:
        return None


def _inputs(request: Any, signature: Signature) -> Tensors:
    if set(request.inputs) != signature.inputs.keys():
        wanted, given = list(signature.inputs), sorted(request.inputs)
        raise Refusal(f"The signature's inputs are {wanted}, not {given}.")
    inputs = {}
    for key, spec in signature.inputs.items():
        tensor = request.inputs[key]
        if tensor.dtype != tf.as_dtype(spec.numpy_dtype).as_datatype_enum:
            raise Refusal(f"The input {key!r} must be of type {spec.dtype}.")
        try:
            inputs[key] = tf.make_ndarray(tensor)
        except (ValueError, TypeError, OverflowError) as error:
            raise Refusal(f"The input {key!r} is not a whole tensor: {error}") from None
    return inputs


def _fill_spec(spec: Any, name: str, version: int, signature: str = "") -> None:
    spec.name, spec.signature_name = name, signature
    spec.version.value = version


def _fill_tensor(tensor: Any, values: np.ndarray) -> None:
    if values.dtype.name not in _FIELDS:
        tensor.CopyFrom(tf.make_tensor_proto(values))
        return
    tensor.dtype = tf.as_dtype(values.dtype).as_datatype_enum
    for size in values.shape:
        tensor.tensor_shape.dim.add(size=size)
    getattr(tensor, _FIELDS[values.dtype.name]).extend(values.ravel().tolist())
