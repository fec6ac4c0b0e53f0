"""Records what other clients send, for tests/serving/client. Both talk only to loopback.

Usage: PYTHON tools/record_client_requests.py original|vertex > tests/serving/client/NAME.json
`original` needs the Python of Tensor2Tensor 1.15.7, and `vertex` one with google-cloud-aiplatform.
"""

import base64
import concurrent.futures
import http.server
import json
import sys
import threading

TEXTS = ["A dog runs.", "Größe 狗"]
PROBLEMS = ["translate_enfr_wmt_small_characters", "languagemodel_ptb_characters"]
ENDPOINT = "projects/my-project/locations/europe-west4/endpoints/123"


def original():
    import grpc
    from tensor2tensor.serving import serving_utils
    from tensor2tensor.utils import hparam, registry

    received = []

    def record(request, context):
        received.append(base64.b64encode(request).decode())
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "Recorded.")

    methods = {"Predict": grpc.unary_unary_rpc_method_handler(record)}
    service = grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", methods)
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [service])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    for name in PROBLEMS:
        problem = registry.problem(name)
        problem.get_hparams(hparam.HParams(data_dir=""))
        try:
            serving_utils.predict(
                TEXTS, problem, serving_utils.make_grpc_request_fn("m", address, 60)
            )
        except grpc.RpcError as error:
            assert error.details() == "Recorded."
    return {"texts": TEXTS, "requests": {name: received[n] for n, name in enumerate(PROBLEMS)}}


def vertex():
    from google.api.httpbody_pb2 import HttpBody
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.aiplatform_v1.services import prediction_service

    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append({"path": self.path, "body": json.loads(body)})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    transport = prediction_service.transports.PredictionServiceRestTransport(
        host=f"http://127.0.0.1:{server.server_port}", credentials=AnonymousCredentials()
    )
    client = prediction_service.PredictionServiceClient(transport=transport)
    example = b"\n\x11\n\x0f\n\x06inputs\x12\x05\x1a\x03\n\x01\x01"  # {"inputs": [1]}
    client.predict(
        endpoint=ENDPOINT, instances=[{"input": {"b64": base64.b64encode(example).decode()}}]
    )
    client.raw_predict(endpoint=ENDPOINT, http_body=HttpBody(data=b"{}"))
    return {"endpoint": ENDPOINT, "predict": received[0], "raw_predict_path": received[1]["path"]}


if __name__ == "__main__":
    print(json.dumps({"original": original, "vertex": vertex}[sys.argv[1]](), indent=1))
