import io
import os
import shutil
import subprocess
import sys

import pytest

import t2t
from t2t.bin import decoder, translate_all

LINES = ["red dog runs", "", "狗 über", "  ", "cat sits green bird"]
ANSWERS = ["runs dog red", "", "über 狗", "", "bird green sits cat"]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").write_text("\r\n".join(LINES), encoding="utf-8-sig")
    return tmp_path / "in"


@pytest.fixture
def decode(toy_run, capsys, monkeypatch):
    monkeypatch.delenv("T2T_BACKEND")  # The decoder chooses its engine, as it does for a user.

    def run(*flags, folder=toy_run, status=0):
        assert decoder.COMMAND.main([f"--output_dir={folder}", *flags]) == status
        return capsys.readouterr()

    return run


def test_a_file_gives_a_line_for_a_line_without_the_data_folder(decode, toy_run, source, tmp_path):
    moved = shutil.copytree(toy_run, tmp_path / "moved")
    run_file = moved / "run.json"
    run_file.write_text(run_file.read_text().replace("/data", "/gone"))
    (tmp_path / "reference").write_text("\n".join(ANSWERS), encoding="utf-8")
    flags = [f"--decode_to_file={tmp_path / 'out'}", f"--decode_reference={tmp_path / 'reference'}"]
    output = decode(f"--decode_from_file={source}", *flags, folder=moved)
    assert (tmp_path / "out").read_text(encoding="utf-8") == "\n".join(ANSWERS) + "\n"
    assert output.out == ""
    assert "BLEU 100" in output.err
    assert list((moved / "decode").glob("events.*"))


def test_a_pipe_gives_only_results_on_standard_output(toy_run):
    script = "import sys; from t2t.bin.decoder import COMMAND; sys.exit(COMMAND.main())"
    command = [sys.executable, "-c", script, f"--output_dir={toy_run}"]
    result = subprocess.run(command, input="狗 über\n".encode(), capture_output=True)
    assert (result.returncode, result.stdout.decode()) == (0, "über 狗\n")


def test_flags_that_ask_for_the_dev_set_never_wait_for_standard_input(decode, toy, monkeypatch):
    reader, writer = os.pipe()
    flags = f"--data_dir={toy.data_dir}", "--decode_hparams=num_samples=2,beam_size=1"
    with open(reader) as stdin, open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        output = decode(*flags)
        assert [line.count("\t") for line in output.out.splitlines()] == [2, 2]
        assert output.err.splitlines()[-1].startswith("Warning: Standard input is NOT read")
        pipe.write("red dog\n")
        pipe.close()
        assert decode(*flags, "--decode_from_file=-").out == "dog red\n"


@pytest.mark.parametrize(("text", "tabs"), [("red dog\n", [0]), ("", [2, 2])])
def test_a_file_on_standard_input_is_read_unless_it_is_empty(
    decode, toy, tmp_path, monkeypatch, text, tabs
):
    (tmp_path / "in").write_text(text)
    with open(tmp_path / "in") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        output = decode(f"--data_dir={toy.data_dir}", "--decode_hparams=num_samples=2,beam_size=1")
    assert [line.count("\t") for line in output.out.splitlines()] == tabs
    assert "Warning" not in output.err


def test_the_dev_set_is_printed_or_written_with_its_inputs_and_targets(decode, toy, tmp_path):
    flags = [f"--data_dir={toy.data_dir}", "--decode_hparams=num_samples=5,beam_size=1"]
    rows = [line.split("\t") for line in decode(*flags).out.splitlines()]
    assert len(rows) == 5
    assert all(output == target == toy.answer(text) for text, output, target in rows)
    decode(*flags, f"--decode_to_file={tmp_path / 'dev'}")
    names = ["dev.inputs", "dev", "dev.targets"]
    columns = [(tmp_path / name).read_text(encoding="utf-8").splitlines() for name in names]
    assert [list(row) for row in zip(*columns, strict=True)] == rows


def test_a_prompt_answers_each_line(decode, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("red dog\nns=2\ncat sits\nq\nblue bird\n"))
    assert decode("--decode_interactive").out.splitlines() == ["dog red", "sits cat", "sits cat"]


def test_beams_with_scores_a_delimiter_and_shards(decode, tmp_path):
    (tmp_path / "in001").write_text("red dog|cat sits|")
    options = "return_beams=True,write_beam_scores=True,beam_size=3,delimiter=|,log_results=True"
    flags = [f"--decode_from_file={tmp_path / 'in'}", f"--decode_to_file={tmp_path / 'out'}"]
    output = decode(*flags, f"--decode_hparams={options}", "--decode_shards=2", "--worker_id=1")
    *records, rest = (tmp_path / "out001").read_text(encoding="utf-8").split("|")
    assert ([record.split("\t")[0] for record in records], rest) == (["dog red", "sits cat"], "")
    scores = [float(score) for score in records[0].split("\t")[1::2]]
    assert len(scores) == 3
    assert 0 >= scores[0] > scores[1] >= scores[2]
    assert "INPUT: cat sits" in output.err


@pytest.mark.slow
def test_alignments_follow_each_output_and_its_score(decode, source):
    flags = f"--decode_from_file={source}", "--decode_hparams=return_alignments=True"
    assert decode(*flags).out.splitlines()[:3] == [
        "runs dog red\t0-2 1-1 2-0",
        "",
        "über 狗\t0-1 1-0",
    ]
    beams = decode(flags[0], flags[1] + ",return_beams=True,write_beam_scores=True,beam_size=2")
    fields = beams.out.splitlines()[0].split("\t")
    assert (len(fields), fields[2]) == (6, "0-2 1-1 2-0")
    assert len(fields[5].split()) == len(fields[3].split())
    assert decode(*flags, "--engine=ctranslate2").out.startswith("runs dog red\t0-2 1-1 2-0\n")
    assert "has 1 layers" in decode(flags[0], flags[1] + ",alignment_layer=2", status=2).err


def test_an_old_command_also_writes_the_file_that_its_script_expects(decode, source, tmp_path):
    flags = ["--problem=parallel_text", "--model=transformer", "--hparams_set=transformer_multi30k"]
    output = decode(*flags, f"--decode_from_file={source}", "--train_steps=7")
    name = "in.transformer.transformer_multi30k.parallel_text.beam4.alpha0.6.decodes"
    assert (tmp_path / name).read_text(encoding="utf-8") == output.out
    assert "--train_steps is no longer needed" in output.err


def test_a_huge_line_is_refused_while_the_others_are_decoded(decode, tmp_path):
    (tmp_path / "in").write_text("red dog\n" + "cat " * 50_000 + "\nu\u0308ber bird\n")
    flags = f"--decode_from_file={tmp_path / 'in'}", "--decode_hparams=beam_size=1"
    output = decode(*flags, status=2)
    assert output.out.splitlines() == ["dog red", "", "bird über"]
    assert "Line 2 is too long: it has 50,001 tokens" in output.err
    output = decode(flags[0], flags[1] + ",max_input_size=2")
    assert "is cut to max_input_size=2" in output.err
    assert output.out.split()[0] == "red"

    (tmp_path / "in").write_text("red dog\tdog red\n" + "cat " * 5000 + "\tcat\n")
    first, second = decode(f"--score_file={tmp_path / 'in'}", status=2).out.split()
    assert (float(first) < 0.3, second) == (True, "nan")


@pytest.mark.parametrize("flag", ["decode_reference", "decode_prefix_file", "score_file"])
def test_an_output_never_replaces_a_file_that_is_read(decode, source, tmp_path, flag):
    (tmp_path / "precious").write_text("a\tb\n" * 5)
    os.link(tmp_path / "precious", tmp_path / "link")
    flags = [f"--decode_from_file={source}", f"--{flag}={tmp_path / 'precious'}"]
    for name in ("precious", "link"):
        assert (
            "would replace" in decode(*flags, f"--decode_to_file={tmp_path / name}", status=2).err
        )
    assert (tmp_path / "precious").read_text() == "a\tb\n" * 5


def test_outputs_are_checked_before_the_model_loads(decode, toy, source, tmp_path):
    output = decode(f"--decode_from_file={source}", f"--decode_to_file={source / 'x'}", status=2)
    assert "Cannot write" in output.err
    assert "Loading" not in output.err
    flags = [
        f"--decode_to_file={tmp_path / 'dev'}",
        f"--decode_reference={tmp_path / 'dev.targets'}",
    ]
    (tmp_path / "dev.targets").write_text("mine")
    assert "would replace" in decode(f"--data_dir={toy.data_dir}", *flags, status=2).err


def test_an_output_keeps_its_mode_and_standard_output_is_appended_to(decode, source, tmp_path):
    (out := tmp_path / "out").touch(0o600)
    decode(f"--decode_from_file={source}", f"--decode_to_file={out}")
    assert out.stat().st_mode & 0o777 == 0o600
    with out.open("ab") as stream:
        decode(f"--decode_from_file={source}", f"--decode_to_file=/dev/fd/{stream.fileno()}")
    assert out.read_text(encoding="utf-8").splitlines() == ANSWERS * 2


def test_a_test_set_in_xml_is_read_as_its_segments(decode, tmp_path):
    segments = '<seg id="1">red dog</seg>\n<seg id="2">cat sits</seg>'
    (tmp_path / "in.xml").write_text(
        f'<dataset id="t">\n<doc id="d"><src lang="en"><p>{segments}</p></src></doc></dataset>'
    )
    assert decode(f"--decode_from_file={tmp_path / 'in.xml'}").out == "dog red\nsits cat\n"


@pytest.mark.parametrize("name", ["length_penalty", "min_length_rate", "save_image", "blocksize"])
def test_a_decode_hparam_without_effect_is_never_suggested(decode, name):
    message = decode(f"--decode_hparams={name}=1", status=2).err
    assert not any(
        one in message for one in ("eos_penalty", "min_length_ratio", "save_images", "block_size")
    )


def test_a_forced_prefix_with_a_line_break_leaves_one_line(decode, tmp_path):
    (tmp_path / "in").write_text("red dog\ncat sits\n")
    (tmp_path / "prefixes").write_text("blue\u2028bird \n \n\n", encoding="utf-8")
    flags = [
        f"--decode_from_file={tmp_path / 'in'}",
        f"--decode_prefix_file={tmp_path / 'prefixes'}",
    ]
    first, second = decode(*flags).out.splitlines()
    assert first.startswith("blue bird")
    assert second == "sits cat"


def test_score_file_writes_the_mean_loss_of_each_line(decode, toy_run, tmp_path):
    (tmp_path / "pairs").write_text("red dog\tdog red\t\nred dog\tcat sits\n\n")
    right, wrong = map(float, decode(f"--score_file={tmp_path / 'pairs'}").out.split())
    assert 0 < right < 0.3 < 2 < wrong
    [log_probability] = t2t.load(toy_run).score(["red dog"], ["cat sits"])
    assert wrong == pytest.approx(-log_probability / 3, abs=1e-4)

    (tmp_path / "pairs").write_text("red dog\tdog red\nred dog\n")
    assert "line 2" in decode(f"--score_file={tmp_path / 'pairs'}", status=2).err


def test_mistakes_are_named(decode, toy_run, source, tmp_path):
    flag = f"--decode_from_file={source}"
    empty = shutil.copytree(toy_run, tmp_path / "empty", ignore=shutil.ignore_patterns("model.*"))
    assert "holds no checkpoint" in decode(flag, folder=empty, status=2).err
    (empty / "model.ckpt-5.safetensors").write_bytes(b"cut short")
    assert "is damaged" in decode(flag, folder=empty, status=2).err
    missing = f"--checkpoint_path={toy_run / 'model.ckpt-9'}"
    assert "steps 200, 400, 600" in decode(flag, missing, status=2).err
    assert "beam_size" in decode(flag, "--decode_hparams=beam_sise=2", status=2).err
    assert "from 1 to 256" in decode(flag, "--decode_hparams=beam_size=0", status=2).err
    assert "does not fit" in decode(flag, "--hparams=filter_size=8", status=2).err
    assert "replace the inputs" in decode(flag, f"--decode_to_file={source}", status=2).err
    assert "nothing" in decode(f"--decode_from_file={tmp_path / 'nothing'}", status=2).err


def test_translate_all_decodes_each_checkpoint_once(toy_run, source, tmp_path):
    folder = tmp_path / "trans lations"
    flags = [f"--model_dir={toy_run}", f"--source={source}", f"--translations_dir={folder}"]
    assert translate_all.COMMAND.main([*flags, "--min_steps=500"]) == 0
    assert (folder / "parallel_text-600").read_text(encoding="utf-8").splitlines() == ANSWERS
    (folder / "parallel_text-600").write_text("kept")
    assert translate_all.COMMAND.main([*flags, "--min_steps=300"]) == 0
    assert sorted(one.name[-3:] for one in folder.glob("parallel*")) == ["400", "600"]
    assert (folder / "parallel_text-600").read_text() == "kept"

    shutil.rmtree(folder)
    wrapper = f"--decoder_command=printf '%s\\n' {{params}} >> {tmp_path / 'called'}"
    assert translate_all.COMMAND.main([*flags, wrapper]) == 0
    arguments = (tmp_path / "called").read_text().splitlines()
    assert f"--decode_to_file={folder / 'parallel_text-200'}" in arguments


def test_translate_all_leaves_no_stale_translation(toy_run, source, tmp_path, capsys):
    flags = [f"--model_dir={toy_run}", f"--source={source}", f"--translations_dir={tmp_path}"]
    flags.append("--min_steps=500")
    assert translate_all.COMMAND.main(flags) == 0
    assert translate_all.COMMAND.main([*flags, "--beam_size=1"]) == 2
    assert "another --beam_size" in capsys.readouterr().err

    (target := tmp_path / "parallel_text-600").write_text("of an earlier training")
    os.utime(target, (0, 0))
    assert translate_all.COMMAND.main(flags) == 0
    assert target.read_text(encoding="utf-8").splitlines() == ANSWERS
    source.write_text("red dog\n")
    assert translate_all.COMMAND.main(flags) == 2
    assert "another --source" in capsys.readouterr().err
