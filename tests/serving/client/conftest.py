import concurrent.futures
import datetime
import http.server
import ipaddress
import json
import ssl
import threading
from types import SimpleNamespace

import pytest

from t2t.serving.client import transport


@pytest.fixture(autouse=True)
def no_search_for_credentials(monkeypatch):
    """Google's search ends at the metadata address."""
    monkeypatch.setattr("google.auth.default", lambda **_: pytest.fail("sought credentials"))
    monkeypatch.delenv("T2T_SERVER_TOKEN", raising=False)


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, which are noted and not waited out."""
    noted = []
    clock = SimpleNamespace(monotonic=transport.time.monotonic, sleep=noted.append)
    monkeypatch.setattr(transport, "time", clock)
    return noted


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = unsigned.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    folder, pem = tmp_path_factory.mktemp("tls"), serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(signed.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return SimpleNamespace(file=folder / "cert.pem", key=folder / "key.pem")


def shout(request):
    """Answers as the signature `text` of a model that writes in capitals."""
    texts = request.json["instances"]
    return 200, {"predictions": [{"outputs": text.upper(), "scores": -0.5} for text in texts]}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        parsed = json.loads(body) if body.startswith(b"{") else None
        request = SimpleNamespace(
            path=self.path, headers=self.headers, body=body, json=parsed, socket=self.wfile
        )
        self.server.requests.append(request)
        answer = self.server.script.pop(0) if self.server.script else self.server.usual
        answer = answer(request) if callable(answer) else answer
        if answer is not None:  # Otherwise the connection is dropped.
            status, content, *headers = answer
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def http_server():
    """Starts a server that gives the answers of `script` in turn, and then the `usual` one."""
    started = []

    def start(*script, usual=shout, tls=None):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.file, tls.key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.script, server.usual, server.requests = list(script), usual, []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


@pytest.fixture
def grpc_server():
    """The same for TF Serving's own servicer. An answer is a status with a reason, or arrays."""
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    started = []

    class Servicer(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            self.requests.append(request)
            self.metadata = dict(context.invocation_metadata())
            answer = self.script.pop(0)
            answer = answer() if callable(answer) else answer
            if isinstance(answer, tuple):
                context.abort(grpc.StatusCode[answer[0]], answer[1])
            outputs = {name: tf.make_tensor_proto(value) for name, value in answer.items()}
            return predict_pb2.PredictResponse(outputs=outputs)

    def start(*script, tls=None):
        servicer, server = Servicer(), grpc.server(concurrent.futures.ThreadPoolExecutor(1))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(servicer, server)
        if tls:
            keys = grpc.ssl_server_credentials([(tls.key.read_bytes(), tls.file.read_bytes())])
            servicer.address = f"grpcs://127.0.0.1:{server.add_secure_port('127.0.0.1:0', keys)}"
        else:
            servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        servicer.script, servicer.requests = list(script), []
        server.start()
        started.append(server)
        return servicer

    yield start
    for server in started:
        server.stop(None)
