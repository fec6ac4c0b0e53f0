"""The manual's container for Vertex AI, as far as an emulator of Cloud Storage can show it."""

# ruff: noqa: F811

import json
import os
import re
import shutil
from pathlib import Path

from t2t.bin.server import COMMAND
from t2t.io import files
from t2t.serving.server import lifecycle
from tests.io.gcs.conftest import bucket, emulator, only_loopback  # noqa: F401


def test_the_documented_container_serves_from_a_bucket(
    serve,
    export,
    decoded,
    bucket,
    emulator,
    monkeypatch,
):
    manual = (Path(__file__).parents[3] / "docs/serving.md").read_text()
    [dockerfile] = re.findall(r"```dockerfile\n(.*?)```", manual, re.DOTALL)
    steps = dict(line.split(" ", 1) for line in dockerfile.splitlines())
    assert {"serving", "gcs"} <= set(re.findall(r"\w+", steps["RUN"]))
    with files.staged(f"{bucket}/artifacts") as staging:
        shutil.copytree(export / "1", staging)

    # With an emulator, t2t signs in anonymously, whatever T2T_GCS_LOGIN says.
    assert os.environ["STORAGE_EMULATOR_HOST"] == emulator
    monkeypatch.setattr("google.auth.compute_engine.Credentials", None)
    monkeypatch.setenv(*steps["ENV"].split("="))
    monkeypatch.setenv("AIP_STORAGE_URI", f"{bucket}/artifacts")
    monkeypatch.setenv("AIP_HTTP_PORT", "8080")
    monkeypatch.setenv("AIP_PREDICT_ROUTE", "/predict")
    started = []
    monkeypatch.setattr(lifecycle, "run", started.append)
    assert COMMAND.main(json.loads(steps["ENTRYPOINT"])[1:]) == 0
    [options] = started
    assert (options.host, options.rest_api_port) == ("0.0.0.0", 8080)

    server = serve(options.model_base_path, file_system_poll_wait_seconds=0)  # On loopback.
    body = {"instances": ["g"], "parameters": {"signature_name": "text"}}
    assert server.ask("/predict", body)[1]["predictions"][0]["outputs"] == decoded["g"]
