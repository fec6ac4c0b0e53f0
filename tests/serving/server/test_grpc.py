"""The gRPC side, asked through TF Serving's own stubs."""

import grpc
import pytest
import tensorflow as tf
from google.protobuf import json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from t2t.io.example import serialize

Code = grpc.StatusCode


def channel(server):
    return grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}")


def stub(server):
    return prediction_service_pb2_grpc.PredictionServiceStub(channel(server))


def request(values=("a",), key="input", **spec):
    is_tensor = isinstance(values, dict)
    return predict_pb2.PredictRequest(
        model_spec={"name": "m", "signature_name": "text"} | spec,
        inputs={key: values if is_tensor else tf.make_tensor_proto(values)},
    )


def strings(*sizes, values):
    shape = {"dim": [{"size": size} for size in sizes]}
    return {"dtype": "DT_STRING", "tensor_shape": shape, "string_val": values}


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code(), caught.value.details()


def test_text_gives_what_the_decoder_gives(server, decoded):
    response = stub(server).Predict(request(list(decoded), version={"value": 1}))
    assert [one.decode() for one in response.outputs["outputs"].string_val] == [*decoded.values()]
    assert len(response.outputs["scores"].float_val) == len(decoded)
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("m", 1, "text")


def test_examples_give_a_padded_batch_of_the_outputs_asked_for(server):
    asked = request([serialize({"inputs": [3] * n + [1]}) for n in (1, 9)], signature_name="")
    asked.output_filter.append("outputs")
    outputs = stub(server).Predict(asked).outputs
    ids = tf.make_ndarray(outputs["outputs"])
    assert list(outputs) == ["outputs"] and ids.dtype == "int32"
    assert ids[0, -1] == 0 != ids[1, -1]
    asked.output_filter.append("logits")
    assert refusal(stub(server).Predict, asked)[0] == Code.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("changes", "code", "reason"),
    [
        ({"name": "x"}, Code.NOT_FOUND, "Latest(x)"),
        ({"name": ""}, Code.INVALID_ARGUMENT, "Missing model name"),
        ({"name": "狗" * 20_000}, Code.NOT_FOUND, "Latest(狗"),
        ({"version": {"value": 0}}, Code.NOT_FOUND, "Specific(m, 0)"),
        ({"version_label": "a"}, Code.INVALID_ARGUMENT, "version label: a"),
        ({"signature_name": "x"}, Code.INVALID_ARGUMENT, "not found in signature def"),
        ({"key": "inputs"}, Code.INVALID_ARGUMENT, "inputs are ['input']"),
        ({"values": [1]}, Code.INVALID_ARGUMENT, "DT_STRING"),
        ({"values": "a"}, Code.INVALID_ARGUMENT, "not that of a batch"),
        ({"values": ["a" * 100_000]}, Code.RESOURCE_EXHAUSTED, "100000"),
        ({"values": strings(1, values=[b"a", b"b"])}, Code.INVALID_ARGUMENT, "not a whole"),
        ({"values": strings(10**12, values=[b"a"])}, Code.INVALID_ARGUMENT, "--max_instances"),
        ({"values": strings(1, 10**12, values=[])}, Code.RESOURCE_EXHAUSTED, "--max_body"),
        ({"values": strings(20, values=[b"a" * 9000])}, Code.RESOURCE_EXHAUSTED, "--max_body"),
    ],
)
def test_a_bad_request_is_refused_with_its_reason(server, changes, code, reason):
    found, details = refusal(stub(server).Predict, request(**changes))
    assert found == code and reason in details


def test_other_bytes_and_other_methods_are_refused(server):
    raw = channel(server).unary_unary("/tensorflow.serving.PredictionService/Predict")
    assert refusal(raw, b"\xff")[0] == Code.INVALID_ARGUMENT
    classify = classification_pb2.ClassificationRequest()
    assert refusal(stub(server).Classify, classify)[0] == Code.UNIMPLEMENTED


def test_status_and_metadata_are_those_of_rest(server):
    models = model_service_pb2_grpc.ModelServiceStub(channel(server))
    status = models.GetModelStatus(
        get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "m"})
    )
    assert status.model_version_status[0].state == get_model_status_pb2.ModelVersionStatus.AVAILABLE
    as_json = json_format.MessageToDict(status, always_print_fields_with_no_presence=True)
    assert as_json == server.ask("/v1/models/m")[1]

    asked = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "m"})
    assert refusal(stub(server).GetModelMetadata, asked)[0] == Code.INVALID_ARGUMENT
    asked.metadata_field.append("signature_def")
    found = get_model_metadata_pb2.SignatureDefMap()
    assert stub(server).GetModelMetadata(asked).metadata["signature_def"].Unpack(found)
    ids = found.signature_def["serving_default"].outputs["outputs"]
    assert (ids.dtype, [one.size for one in ids.tensor_shape.dim]) == (tf.int32, [-1, -1])


def test_a_token_guards_every_method(serve, export):
    server = serve(export, grpc=True, token="sesame")
    for method in [
        "PredictionService/Predict",
        "PredictionService/GetModelMetadata",
        "ModelService/GetModelStatus",
    ]:
        call = channel(server).unary_unary(f"/tensorflow.serving.{method}")
        for metadata in [(), [("authorization", "Bearer sesam")]]:
            assert refusal(call, b"", metadata=metadata)[0] == Code.UNAUTHENTICATED
    predict = stub(server).Predict
    assert predict(request(), metadata=[("authorization", "Bearer sesame")]).outputs


def test_health_needs_no_token_and_tells_when_the_server_stops(serve, export):
    server = serve(export, grpc=True, token="sesame", drain_seconds=600)
    health, asked = health_pb2_grpc.HealthStub(channel(server)), health_pb2.HealthCheckRequest
    states = health_pb2.HealthCheckResponse
    for name in ["", "tensorflow.serving.PredictionService", "PredictionService"]:
        assert health.Check(asked(service=name)).status == states.SERVING
    assert refusal(health.Check, asked(service="other"))[0] == Code.NOT_FOUND
    watched = health.Watch(asked())
    assert next(watched).status == states.SERVING
    server.close()
    assert [one.status for one in watched] == [states.NOT_SERVING]


def test_channel_arguments_reach_grpc(serve, export):
    server = serve(export, grpc=True, grpc_channel_arguments="grpc.max_receive_message_length=99")
    assert stub(server).Predict(request()).outputs
    assert refusal(stub(server).Predict, request(["a" * 99]))[0] == Code.RESOURCE_EXHAUSTED


def test_work_past_its_deadline_is_dropped(serve, export, until):
    server = serve(export, grpc=True)
    predict = stub(server).Predict
    with server.held() as begun:
        first = predict.future(request())
        until(lambda: begun)
        cancelled = predict.future(request())
        until(lambda: server.waiting == 1)
        cancelled.cancel()
        assert refusal(predict, request(), timeout=0.1)[0] == Code.DEADLINE_EXCEEDED
        until(lambda: server.waiting == 0)
    assert first.result().outputs and begun == [1]


def test_stopping_finishes_the_requests_in_progress(serve, export, until):
    server = serve(export, grpc=True)
    predict, rest = stub(server).Predict, server.connect()
    with server.held() as begun:
        running = predict.future(request())
        until(lambda: begun)
        waiting = predict.future(request())
        rest.request("POST", "/v1/models/m:predict", '{"signature_name": "text", "inputs": ["a"]}')
        until(lambda: server.waiting == 2)
        server.begin_to_stop()
        until(lambda: server.service.is_draining)
    assert running.result().outputs and waiting.result().outputs
    assert rest.getresponse().status == 200
    server.close()
    assert refusal(predict, request())[0] == Code.UNAVAILABLE
