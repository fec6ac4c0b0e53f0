import contextlib
import gzip
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from t2t.bin import exporter
from t2t.bin.server import COMMAND
from t2t.serving.server import lifecycle


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        (["--model_base_path="], {}, "Give --model_base_path"),
        (["--model_base_path={tmp}"], {}, "holds no numbered folder"),
        (["--model_base_path="], {"AIP_STORAGE_URI": "/absent"}, "/absent is not a folder"),
        (["--model_base_path={tmp}/broken"], {}, "holds neither saved_model.pb nor export.json"),
        (["--rest_api_port={taken}"], {}, "in use. Give another --rest_api_port"),
        (["--rest_api_port=0", "--port={taken}"], {}, "in use. Give another --port"),
        (["--rest_api_port=99999"], {}, "Cannot listen on 127.0.0.1:99999"),
        (["--rest_api_port=0"], {}, "must differ"),
        (["--host="], {}, "--host is empty"),
        (["--model_name=a/b"], {}, "--model_name"),
        (["--max_enqueued_instances=5"], {}, "at least --max_instances"),
        (["--decode_hparams=beam_size=0"], {}, "beam_size must be"),
        (["--decode_hparams=return_alignments=True"], {}, "Leave return_alignments out"),
        (["--model_config_file=x"], {}, "one t2t-server for each model"),
        (["--grpc_socket_path=x"], {}, "--grpc_socket_path is not supported"),
        (["--saved_model_tags=serve,gpu"], {}, "--saved_model_tags is not supported"),
        (["--rest_api_enable_cors_support=true"], {}, "cors_support is not supported"),
        (["--token_file={tmp}/empty"], {}, "not empty"),
        (["--token_file="], {}, ""),
        ([], {"T2T_SERVER_TOKEN": ""}, "not empty"),
        (["--tls_key_file={tmp}/empty"], {}, "needs both"),
        (["--tls_key_file={tmp}/empty", "--tls_cert_file={tmp}/empty"], {}, "not a certificate"),
    ],
)
def test_a_mistake_is_named(export, tmp_path, ports, capsys, flags, environment, message):
    os.environ.update(environment)
    (tmp_path / "broken/1").mkdir(parents=True)
    (tmp_path / "empty").write_text("\n")
    usual = ["--port=0", f"--rest_api_port={ports[0]}"]
    usual += [f"--model_base_path={export}"] * ("model_base_path" not in str(flags))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [one.format(tmp=tmp_path, taken=taken.getsockname()[1]) for one in flags]
        assert COMMAND.main(usual + flags) == 2
    assert message in capsys.readouterr().err


def test_the_flags_of_tf_servings_launch_scripts_are_taken(export, monkeypatch):
    started = []
    monkeypatch.setattr(lifecycle, "run", started.append)
    flags = """--max_num_load_retries=0 --load_retry_interval_micros=-1 --enable_batching=true
        --grpc_channel_arguments=grpc.max_connection_age_ms=2000 --grpc_max_threads=8
        --saved_model_tags=serve --flush_filesystem_caches=false --num_load_threads=2
        --per_process_gpu_memory_fraction=0.5 --model_config_file_poll_wait_seconds=60
        --batching_parameters_file=batching.config
        --enable_grpc_healthcheck_service --xla_cpu_compilation_enabled=true"""
    assert COMMAND.main([f"--model_base_path={export}", *flags.split()]) == 0
    assert (started[0].max_num_load_retries, started[0].per_process_gpu_memory_fraction) == (0, 0.5)


@contextlib.contextmanager
def process_of(*flags):
    """Yields once it serves. SIGTERM must then end it well."""
    command = [Path(sys.executable).with_name("t2t-server"), "--model_name=m", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("REST: " in line for line in process.stderr)
            yield process
            process.send_signal(signal.SIGTERM)
            assert "Traceback" not in process.stderr.read() and process.wait() == 0
        finally:
            process.kill()


def curl(url, text, *flags):
    body = json.dumps({"signature_name": "text", "instances": [text]})
    answer = subprocess.check_output(
        ["curl", "-s", url + "/v1/models/m:predict", "-d", body, *flags]
    )
    return json.loads(answer)["predictions"][0]["outputs"]


@pytest.mark.slow
def test_rest_serves_ctranslate2_without_tensorflow(export, decoded, ports, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    (tmp_path / "token").write_bytes("sesame\r\n".encode("utf-8-sig"))
    os.environ.update(
        PYTHONPATH=str(tmp_path), AIP_STORAGE_URI=str(export / "1"), AIP_HTTP_PORT=str(ports[0])
    )
    with process_of("--port=0", f"--token_file={tmp_path / 'token'}", "--enable_batching"):
        found = curl(f"http://127.0.0.1:{ports[0]}", "g", "-H", "Authorization: Bearer sesame")
    assert found == decoded["g"]


@pytest.mark.slow
def test_both_ports_speak_tls(serve, export, decoded, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    server = serve(export, grpc=True, tls_cert_file=str(certificate), tls_key_file=str(key))
    assert curl(f"https://127.0.0.1:{server.port}", "g", "--cacert", certificate) == decoded["g"]
    credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
    with grpc.secure_channel(f"127.0.0.1:{server.grpc_port}", credentials) as channel:
        status = channel.unary_unary("/tensorflow.serving.ModelService/GetModelStatus")
        assert status(b"\n\x03\n\x01m")  # {model_spec: {name: "m"}}


@pytest.mark.slow
def test_a_front_end_of_tensor2tensor_and_curl_get_german(shared, tmp_path, ports, forget_usr_dirs):
    reference = shared / "reference"
    usr_dir, data_dir = reference / "usr_dir", reference / "data/captions"
    flags = [f"--t2t_usr_dir={usr_dir}", f"--data_dir={data_dir}", f"--export_dir={tmp_path}"]
    flags += [f"--output_dir={reference / 'trained'}", "--format=ctranslate2"]
    assert exporter.COMMAND.main(flags) == 0
    with gzip.open(shared / "data/multi30k/test_2016_flickr.en.gz", "rt", encoding="utf-8") as file:
        sources = file.read().splitlines()[:5]
    expected = (reference / "decodes/test_2016_flickr.beam4.de").read_text("utf-8").splitlines()[:5]

    flags = [f"--model_base_path={tmp_path}", f"--port={ports[0]}", f"--rest_api_port={ports[1]}"]
    with process_of(*flags):
        assert curl(f"http://127.0.0.1:{ports[1]}", "A dog runs.") == "Ein Hund läuft."
        query = [sys.executable, reference / "query.py", usr_dir, "captions_ende", data_dir]
        answer = subprocess.check_output([*query, f"127.0.0.1:{ports[0]}", "m", *sources])
    assert json.loads(answer) == expected
