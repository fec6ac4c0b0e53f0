import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from google.oauth2.credentials import Credentials

from t2t import registry
from t2t.errors import UserError
from t2t.hparams import HParams
from t2t.serving import serving_utils
from t2t.serving.client import google_transport
from t2t.serving.serving_utils import make_vertex_request_fn, predict

GOOGLE = json.loads((Path(__file__).parent / "vertex.json").read_text())
ENDPOINT = GOOGLE["endpoint"]
# Vertex AI carries predictions as protobuf Values, whose numbers are all floats.
IDS = 200, {"predictions": [{"outputs": [106.0, 107.0, 1.0], "scores": -1}], "deployedModelId": "9"}


@pytest.fixture
def problem():
    problem = registry.problem("translate_ende_wmt_characters")
    problem.get_hparams(HParams(data_dir=""))
    return problem


def test_requests_are_those_of_googles_client(http_server, problem):
    server = http_server(IDS)
    ask = make_vertex_request_fn(ENDPOINT, server=server.url)
    assert predict([""], problem, ask) == [("hi", -1)]
    assert predict(["a"], None, ask) == [("A", -0.5)]
    ids, text = server.requests
    assert (ids.path, ids.json) == (
        GOOGLE["predict"]["path"].split("?")[0],
        GOOGLE["predict"]["body"],
    )
    assert (text.path, text.json["signature_name"]) == (
        GOOGLE["raw_predict_path"].split("?")[0],
        "text",
    )
    assert "Authorization" not in ids.headers


def test_batches_stay_under_the_limit_in_bytes(http_server):
    server = http_server()
    ask = make_vertex_request_fn(ENDPOINT, "token", server=server.url)
    texts = [letter + '狗"' * 90_000 for letter in "abcdefg"]  # 450 kB each, as JSON.
    assert [text for text, _ in predict(texts, None, ask)] == [text.upper() for text in texts]
    assert [len(one.json["instances"]) for one in server.requests] == [3, 3, 1]
    assert max(len(one.body) for one in server.requests) <= 1_500_000
    assert server.requests[0].headers["Authorization"] == "Bearer token"
    with pytest.raises(UserError, match="Input 2 alone takes 1,500,003 bytes"):
        predict(["a", "b" * 1_500_000], None, ask)
    assert len(server.requests) == 3


def test_google_auth_signs_in_once_and_its_refusal_is_told(http_server):
    issuer = http_server(
        (200, {"access_token": "fresh", "expires_in": 3600}),
        (400, {"error": "invalid_grant", "error_description": "Token revoked."}),
    )
    server = http_server()

    def signed_in():
        secrets = dict.fromkeys(["refresh_token", "client_id", "client_secret"], "x")
        credentials = Credentials(None, token_uri=issuer.url, **secrets)
        return make_vertex_request_fn(ENDPOINT, credentials, server=server.url)

    ask = signed_in()
    assert predict(["a"], None, ask) == predict(["a"], None, ask)
    with pytest.raises(UserError, match=r"UNAUTHENTICATED.*Token revoked"):
        predict(["a"], None, signed_in())
    assert [one.headers["Authorization"] for one in server.requests] == ["Bearer fresh"] * 2


def test_an_endpoint_names_its_regions_server():
    assert (
        google_transport.vertex_server(ENDPOINT) == "https://europe-west4-aiplatform.googleapis.com"
    )
    for wrong in ("123", "projects/p/locations/other.test#/endpoints/1", ENDPOINT + "/x"):
        with pytest.raises(UserError, match="projects/PROJECT"):
            google_transport.vertex_server(wrong)


def test_cloud_ml_engines_format_with_old_credentials(http_server, problem, monkeypatch):
    server = http_server(usual=IDS)
    old = SimpleNamespace(get_access_token=lambda: SimpleNamespace(access_token="old"))

    def ask(version):
        make = serving_utils.make_cloud_mlengine_request_fn
        return predict([""], problem, make(old, "m", version, server=server.url))

    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    with pytest.raises(UserError, match="GOOGLE_CLOUD_PROJECT"):
        ask("v1")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    assert ask("v1") == ask(None) == [("hi", -1)]
    first, second = server.requests
    assert first.path == "/v1/projects/p/models/m/versions/v1:predict"
    assert second.path == "/v1/projects/p/models/m:predict"
    assert (first.json, first.headers["Authorization"]) == (GOOGLE["predict"]["body"], "Bearer old")
