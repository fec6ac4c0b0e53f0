"""The commands on run folders that the original wrote."""

import gzip
import json
import shutil

import numpy as np
import pytest

import t2t
from t2t.bin import decoder, trainer
from t2t.bin import eval as evaluator
from t2t.checkpoints import checkpoint, store
from t2t.data_generators.task import Task
from tests.models.tiny import assert_close
from tests.oracle.recorded import FIXTURES

TEXT_RUNS = [
    "classifier",
    "language_model",
    "post_norm",
    "prepend",
    "relative",
    "reversed_unshared",
]
SYMBOLS = Task({"inputs": "symbol", "targets": "symbol"}, {"inputs": 8192, "targets": 8192})

pytestmark = pytest.mark.usefixtures("forget_usr_dirs")


@pytest.fixture
def reference(shared):
    return shared / "reference"


@pytest.fixture
def run(reference, capsys):
    """Runs a command on the captions, unless told otherwise, and returns what it printed."""

    def run_command(module, **flags):
        usual = {"t2t_usr_dir": reference / "usr_dir", "data_dir": reference / "data/captions"}
        status = module.COMMAND.main([f"--{key}={value}" for key, value in (usual | flags).items()])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run_command


@pytest.fixture
def sources(shared, tmp_path):
    path = tmp_path / "test.en"
    path.write_bytes(
        gzip.decompress((shared / "data/multi30k/test_2016_flickr.en.gz").read_bytes())
    )
    return path


def lines_of(path):
    return path.read_text("utf-8").splitlines()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def newest_snapshot(folder):
    return store.read(checkpoint.newest(str(folder)), SYMBOLS, with_state=True)


def test_every_text_run_is_listed(reference):
    paths = reference.glob("runs/*/expected.json")
    texts = [path.parent.name for path in paths if json.loads(path.read_text())["data"] != "cifar"]
    assert sorted(texts) == TEXT_RUNS


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXT_RUNS)
def test_eval_gives_the_originals_metrics(name, reference, run):
    folder = reference / "runs" / name
    flags = json.loads((folder / "expected.json").read_text())
    metrics, data_dir = flags.pop("metrics"), reference / "data" / flags.pop("data")
    printed = run(evaluator, output_dir=folder, data_dir=data_dir, eval_decode_examples=4, **flags)
    scores = json.loads(printed.out)
    assert scores["step"] == 3
    assert {key: scores[key] for key in metrics} == pytest.approx(metrics, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("search", "beam_size"), [("greedy", 1), ("beam4", 4)])
def test_the_trained_model_decodes_to_the_originals_lines(
    search, beam_size, reference, sources, run
):
    options = f"beam_size={beam_size},alpha=0.6"
    printed = run(
        decoder, output_dir=reference / "trained", decode_from_file=sources, decode_hparams=options
    )
    expected = lines_of(reference / f"decodes/test_2016_flickr.{search}.de")
    pairs = zip(printed.out.splitlines(), expected, strict=True)
    assert sum(ours == theirs for ours, theirs in pairs) >= 990


@pytest.mark.slow
def test_nbest_lists_and_their_scores(reference, sources, run):
    texts = lines_of(sources)[:100]
    sources.write_text("\n".join(texts), "utf-8")
    options = "beam_size=4,alpha=0.6,return_beams=True,write_beam_scores=True"
    printed = run(
        decoder, output_dir=reference / "trained", decode_from_file=sources, decode_hparams=options
    )
    expected = lines_of(reference / "decodes/test_2016_flickr.first100.nbest.de")
    pairs = zip(printed.out.splitlines(), expected, strict=True)
    assert sum(ours == theirs for ours, theirs in pairs) >= 99

    model = t2t.load(reference / "trained", data_dir=reference / "data/captions")
    scores = [[one.score for one in found] for found in model.nbest(texts, beam_size=4, alpha=0.6)]
    assert_close(scores, json.loads((FIXTURES / "nbest_scores.json").read_text())["scores"], 1e-3)


@pytest.mark.slow
def test_training_goes_on_with_the_step_and_adams_state(reference, run, tmp_path):
    folder = tmp_path / "run"
    folder.mkdir()
    originals = contents(reference / "trained")
    for name, content in originals.items():
        (folder / name).write_bytes(content)
    evaluation = {"output_dir": folder, "eval_steps": 3, "eval_decode_examples": 1}
    before, first = json.loads(run(evaluator, **evaluation).out), newest_snapshot(folder)
    printed = run(trainer, train_steps=3005, xla_compile=False, random_seed=1, **evaluation)
    after, last = json.loads(printed.out), newest_snapshot(folder)

    assert (before["step"], after["step"], last.step) == (3000, 3005, 3005)
    assert after["loss"] == pytest.approx(before["loss"], abs=0.05)
    assert after["loss"] != before["loss"]
    assert originals.items() <= contents(folder).items()
    for name, old in first.state.items():
        if name.startswith("adam/variance/"):  # Five steps keep 0.997 ** 5 of it.
            assert (last.state[name] >= 0.98 * old - 1e-30).all(), name
    assert last.state["adam/beta2_power"] == pytest.approx(0.997**3006, rel=1e-3)


@pytest.mark.slow
def test_a_warm_start_takes_the_weights_and_not_the_step(reference, run, tmp_path):
    printed = run(
        trainer,
        problem="captions_ende",
        model="transformer",
        hparams_set="captions_tiny",
        hparams="batch_size=256",
        warm_start_from=reference / "trained",
        output_dir=tmp_path,
        schedule="train",
        train_steps=1,
        xla_compile=False,
    )
    ours, theirs = newest_snapshot(tmp_path), newest_snapshot(reference / "trained")
    assert f"loaded {len(theirs.weights)} of {len(theirs.weights)} weights" in printed.err
    assert ours.step == 1
    assert ours.state["adam/beta2_power"] == pytest.approx(0.997**2)
    np.testing.assert_equal(ours.weights, theirs.weights)  # The warm-up starts at a rate of 0.


def test_the_originals_own_test_checkpoint_decodes(shared, run, tmp_path):
    data = shared / "data/t2t_original"
    folder = shutil.copytree(data / "transformer_test_ckpt", tmp_path / "run")
    originals = contents(folder)
    (tmp_path / "in.txt").write_text("Hello world.\n\nA dog runs.\n")
    printed = run(
        decoder,
        output_dir=folder,
        data_dir=data,
        decode_from_file=tmp_path / "in.txt",
        decode_hparams="beam_size=2,extra_length=3",
    )
    assert [bool(line) for line in printed.out.splitlines()] == [True, False, True]
    assert "model.ckpt-1" in printed.err
    assert contents(folder) == originals


def test_each_flag_that_the_original_saved_is_known(reference):
    saved = lines_of(reference / "trained/flags_t2t.txt")
    saved += [line for line in lines_of(reference / "trained/flags.txt") if "wiki_rev" in line]
    for module in (trainer, decoder, evaluator):
        values = module.COMMAND.parse([line for line in saved if not line.endswith("=None")])
        assert values.hparams_set == "captions_tiny"
