import base64
import io
import runpy
import subprocess
import sys
from unittest import mock

import pytest

from t2t.bin import query_server
from t2t.io import example
from tests.serving.client.conftest import shout


@pytest.fixture
def query(capsys):
    def run(server, *flags, status=0):
        flags = [f"--server={server.url}", "--servable_name=m", *flags]
        assert query_server.COMMAND.main(flags) == status
        return capsys.readouterr()

    return run


def echo_ids(request):
    examples = [base64.b64decode(one["input"]["b64"]) for one in request.json["instances"]]
    rows = [{"outputs": example.parse(one)["inputs"], "scores": -1} for one in examples]
    return 200, {"predictions": rows}


def test_the_output_has_the_originals_layout(query, http_server):
    beams = 200, {"predictions": [{"outputs": ["a", "b"], "scores": [-1, -2.5]}]}
    server = http_server(shout, beams)
    once = query(server, "--inputs_once=A dog.").out
    assert once == "\nInput:\nA dog.\n\nOutput (Score -0.500):\nA DOG.\n        \n"
    assert "Output (Scores [-1.000,-2.500]):\n['a', 'b']\n" in query(server, "--inputs_once=x").out


def test_the_prompt_continues_after_an_error(query, http_server, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("one\n\ntwo\n"))
    printed = query(http_server((400, {"error": "Not that."})))
    assert ("Not that." in printed.err, printed.out.count("Output"), "TWO" in printed.out) == (
        True,
        1,
        True,
    )


def test_a_file_gives_one_line_per_line(query, http_server, tmp_path):
    (tmp_path / "in").write_text("a\r\n\r\nlong\u2028one\r\n  \r\nbb", encoding="utf-16")
    (tmp_path / "token").write_text("secret\r\n", encoding="utf-8-sig")
    server, flags = http_server(), [f"--decode_from_file={tmp_path / 'in'}", "--batch_size=2"]
    assert (
        query(server, *flags, f"--token_file={tmp_path / 'token'}").out == "A\n\nLONG ONE\n\nBB\n"
    )
    assert [one.headers["Authorization"] for one in server.requests] == ["Bearer secret"] * 2
    query(server, *flags, "--write_scores", f"--decode_to_file={tmp_path / 'out'}")
    assert (tmp_path / "out").read_text().splitlines()[:2] == ["A\t-0.5000", ""]


def test_long_lines_go_fewer_to_a_request(query, http_server, tmp_path):
    lines = ["a dog " * 400 + "runs", "a cat"] * 6
    (tmp_path / "in").write_text("\n".join(lines))
    server = http_server()
    printed = query(server, f"--decode_from_file={tmp_path / 'in'}")
    assert printed.out.splitlines() == [line.upper() for line in lines]
    assert [len(one.json["instances"]) for one in server.requests] == [3, 3, 6]


def test_a_huge_line_is_refused_and_named_while_the_others_are_answered(
    query, http_server, tmp_path
):
    def limited(request):
        if any(len(text) > 5000 or text == "bad" for text in request.json["instances"]):
            return 400, {"error": "Too long, or bad."}
        return shout(request)

    server, flag = http_server(usual=limited), f"--decode_from_file={tmp_path / 'in'}"
    (tmp_path / "in").write_text("a\n" + "cat " * 50_000 + "\nb\n")
    printed = query(server, flag, status=2)
    assert printed.out.splitlines() == ["A", "", "B"]
    assert "Too long, or bad. There is no output for line 2." in printed.err
    (tmp_path / "in").write_text("cat " * 9000 + "dog\n")
    assert query(http_server(), flag).out.endswith("CAT DOG\n")

    (tmp_path / "in").write_text("a\nb\nbad\n")
    (tmp_path / "out").write_text("kept")
    assert "Line 3: " in query(server, flag, f"--decode_to_file={tmp_path / 'out'}", status=2).err
    assert (tmp_path / "out").read_text() == "kept"


def test_mistakes_end_with_2_and_failures_with_1(query, http_server):
    server = http_server((404, {"error": "No such model."}), (500, {"error": "Out of memory."}))
    assert "No such model." in query(server, "--inputs_once=a", status=2).err
    assert "Out of memory." in query(server, "--inputs_once=a", status=1).err
    assert "--data_dir" in query(server, "--problem=parallel_text", status=2).err
    assert "only one of" in query(server, "--vertex_endpoint=x", status=2).err
    assert "--decode_from_file" in query(server, "--write_scores", status=2).err


def test_the_old_modules_run_the_commands(http_server, capsys):
    flags = [f"--server={http_server().url}", "--servable_name=m", "--inputs_once=a"]
    for module, arguments, printed in [
        ("query", flags, "\nA\n"),
        ("export", ["-h"], "t2t-exporter"),
    ]:
        with mock.patch.object(sys, "argv", ["", *arguments]), pytest.raises(SystemExit, match="0"):
            runpy.run_module(f"tensor2tensor.serving.{module}", run_name="__main__")
        assert printed in capsys.readouterr().out


@pytest.mark.slow
def test_rest_needs_no_tensorflow_whatever_gives_the_vocabulary(http_server, toy, toy_run):
    server = http_server(shout, usual=echo_ids)
    usual = [f"--server={server.url}", "--servable_name=m", "--inputs_once=red dog"]
    problem = ["--problem=parallel_text", f"--data_dir={toy.data_dir}"]
    script = f"""
import sys
from t2t.bin.query_server import COMMAND
from tensor2tensor.serving.serving_utils import predict
for flags in {[[], [f"--export_dir={toy_run}"], problem]}:
    assert COMMAND.main({usual} + flags) == 0
assert not {{"tensorflow", "keras", "grpc"}} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines()[5::7] == ["RED DOG", "red dog", "red dog"]
