"""Which engine t2t-decoder takes when it is given none."""

import dataclasses
import subprocess
import sys

import pytest

from t2t import accelerators, loading, registry, settings
from t2t.bin import decoder
from t2t.checkpoints.experiment import Experiment, open_run
from t2t.checkpoints.run_folder import Names
from t2t.data_generators.lengths import Lengths, Sample
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.inference.decode_hparams import decode_hparams
from t2t.inference.engine_choice import suits_ctranslate2

SIDES = ("inputs", "targets")


@pytest.fixture(autouse=True)
def nothing_chosen(monkeypatch):
    monkeypatch.delenv("T2T_BACKEND", raising=False)
    monkeypatch.setattr(accelerators, "has_nvidia_gpu", lambda: False)


def run_of(hparams="", model="transformer", sides=SIDES, are_trees=False):
    task = Task(dict.fromkeys(sides, "symbol"), dict.fromkeys(sides, 40))
    values = settings.build_hparams("transformer_tiny", "").parse(hparams)
    lengths = Lengths(9, 9, 0, 0.0, are_trees=are_trees)
    return Experiment("", "parallel_text", model, None, values, None, task, {}, lengths)


@pytest.mark.parametrize(
    "options", ["", "beam_size=1,alpha=1,seed=3", "top_k=5", "extra_length=50,batch_size=2"]
)
def test_a_plain_search_suits_ctranslate2(options):
    assert suits_ctranslate2(run_of(), decode_hparams(options))


@pytest.mark.parametrize(
    "options",
    [
        "alpha=1",
        "beam_size=21",
        "extra_length=5",
        "repetition_penalty=2",
        "return_alignments=True",
        "return_beams=True",
        "seed=3,top_k=5",
    ],
)
def test_other_searches_need_keras_and_the_log_says_why(options, caplog):
    assert not suits_ctranslate2(run_of(), decode_hparams(options))
    assert f"decode hparam {options.split('=')[0]}" in caplog.text


@pytest.mark.parametrize(
    "changes",
    [
        {"hparams": "activation_dtype=bfloat16"},
        {"hparams": "max_length=4096"},
        {"hparams": "prepend_mode=prepend_inputs_masked_attention"},
        {"hparams": "proximity_bias=True"},
        {"model": "transformer_revnet"},
        {"sides": ["targets"]},
        {"are_trees": True},
    ],
)
def test_other_models_need_keras(changes):
    assert not suits_ctranslate2(run_of(**changes), decode_hparams())


def test_an_accelerator_needs_keras(monkeypatch):
    monkeypatch.setattr(accelerators, "has_nvidia_gpu", lambda: True)
    assert not suits_ctranslate2(run_of(), decode_hparams())


def test_a_users_model_of_the_same_name_needs_keras(monkeypatch):
    own = type("Transformer", (), {"__module__": "mine"})
    monkeypatch.setitem(registry.Registries.models._entries, "transformer", own)
    assert not suits_ctranslate2(run_of(), decode_hparams())


@pytest.mark.slow
def test_the_decoder_translates_a_pipe_without_a_back_end(toy_run):
    program = (
        "import sys; from t2t.bin import decoder; status = decoder.COMMAND.main(sys.argv[1:]); "
        "sys.exit(status or ' '.join({'keras', 'tensorflow', 'jax'} & {*sys.modules}) or None)"
    )
    command = [sys.executable, "-c", program, f"--output_dir={toy_run}", "--worker_gpu=0"]
    done = subprocess.run(
        command, input="red dog runs\n\nred <b>cat</b> runs\n", capture_output=True, text=True
    )
    assert done.returncode == 0 and "engine ctranslate2" in done.stderr, done.stderr
    assert done.stdout == "runs dog red\n\nruns <b>cat</b> red\n"


@pytest.mark.parametrize(
    "flags",
    [
        "--decode_from_file=in --backend={backend}",
        "--decode_from_file=in --decode_prefix_file=in",
        "--decode_from_file=in --engine=tensorflow",
        "--decode_from_file=in --ensemble={run}",
        "--decode_from_file=in --glossary=in",
        "--decode_from_file=in --xla_compile",
        "--eval_use_test_set",
        "--score_file=in",
    ],
)
def test_other_jobs_go_to_keras(toy_run, tmp_path, monkeypatch, capsys, flags):
    def stop(*_):
        raise UserError("The back end is imported.")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading.runtime, "import_backend", stop)
    (tmp_path / "in").write_text("dog\tcat\n")
    given = flags.format(run=toy_run, backend=loading.runtime.backend()).split()
    assert decoder.COMMAND.main([f"--output_dir={toy_run}", *given]) == 2
    log = capsys.readouterr().err
    assert "engine keras" in log and "back end is imported" in log and "ctranslate2" not in log


def test_a_problems_search_counts_unless_a_flag_replaces_it(toy_run, tmp_path, monkeypatch, capsys):
    def with_own_alpha(*arguments):
        run = open_run(*arguments)
        run.task.decode_hparams["alpha"] = 1.4
        return run

    def stop(*_):
        raise UserError("The back end is imported.")

    monkeypatch.setattr(loading, "open_run", with_own_alpha)
    monkeypatch.setattr(loading.runtime, "import_backend", stop)
    (source := tmp_path / "in").write_text("red dog runs\n")
    flags = [f"--output_dir={toy_run}", f"--decode_from_file={source}"]
    assert decoder.COMMAND.main(flags) == 2
    assert "because of the decode hparam alpha" in capsys.readouterr().err
    assert decoder.COMMAND.main([*flags, "--decode_hparams=alpha=0.6"]) == 0
    assert capsys.readouterr().out == "runs dog red\n"


def test_without_a_cache_keras_decodes(toy_run, tmp_path, monkeypatch, capsys):
    (source := tmp_path / "in").write_text("red dog runs\n")
    monkeypatch.setenv("T2T_CACHE_DIR", str(source / "cache"))
    flags = [f"--output_dir={toy_run}", f"--decode_from_file={source}"]
    assert decoder.COMMAND.main([*flags, "--decode_hparams=beam_size=1"]) == 0
    output, log = capsys.readouterr()
    assert output == "runs dog red\n" and "failed to load" in log and "engine keras" in log


def test_the_data_of_an_older_run_is_measured_once(toy_run, tmp_path, monkeypatch):
    def lengths(hparams=""):
        run = open_run(str(toy_run), Names(hparams=hparams))
        return dataclasses.replace(run, stored_lengths=None).lengths

    monkeypatch.setenv("T2T_CACHE_DIR", str(tmp_path))
    measured = lengths()
    assert lengths("max_input_seq_length=2").inputs == 2 < measured.inputs
    monkeypatch.delattr(Sample, "read")
    assert lengths() == measured
