"""Which scores may choose the checkpoint, and which checkpoint each command takes."""

import json
import shutil

import pytest

import t2t
from t2t import registry
from t2t.bin import eval, trainer
from t2t.checkpoints import checkpoint, store
from t2t.training import evaluation

SMALL = "hidden_size=8,filter_size=8"
FLAGS = ["--local_eval_frequency=1", "--keep_checkpoint_max=1", "--gin_param=training.metrics=[]"]


def steps(folder):
    return [found.step for found in checkpoint.list_checkpoints(str(folder))]


def chosen(folder):
    return store.choose_intact(str(folder), prefer_best=True).step


def train(toy, folder, step, losses, *more, hparams=SMALL):
    """Each evaluation gets the next of `losses`, and all must be used."""
    remaining = list(losses)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation.Evaluator, "evaluate", lambda *_: {"loss": remaining.pop(0)})
        flags = [f"--train_steps={step}", "--run_eagerly", *FLAGS, *more]
        status = toy.train(folder, *flags, hparams=hparams)
    return status or len(remaining)


@pytest.fixture(scope="module")
def first(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("best")
    assert train(toy, folder, 2, [1.0, 2.0]) == 0
    return folder


@pytest.fixture
def run(first, tmp_path):
    return shutil.copytree(first, tmp_path / "run")


@pytest.fixture
def data(toy, tmp_path):
    """A copy of the toy's data as Tensor2Tensor would leave it, which tests may change."""
    folder = shutil.copytree(toy.data_dir, tmp_path / "data")
    (folder / "parallel_text.manifest.json").unlink()
    return folder


def test_training_without_evaluation_keeps_the_best_but_decodes_the_newest(toy, run):
    best = (run / "best.json").read_text()
    assert train(toy, run, 4, [], "--schedule=train") == 0
    assert (run / "best.json").read_text() == best
    assert steps(run) == [1, 4]
    assert chosen(run) == 4
    assert train(toy, run, 4, [3.0]) == 0
    assert chosen(run) == 1


def test_scores_on_another_dev_set_are_not_compared(toy, run, data):
    (dev,) = data.glob("*-dev-*")
    shutil.copy(next(data.glob("*-train-*")), dev)
    flags = [f"--data_dir={data}", "--eval_early_stopping_steps=2"]
    assert train(toy, run, 9, [7.0, 6.0, 6.5, 6.5], *flags) == 0
    assert chosen(run) == 4
    assert steps(run) == [1, 4, 6]


def test_the_same_dev_set_in_another_folder_is_compared(toy, run, data):
    assert train(toy, run, 3, [1.5], f"--data_dir={data}") == 0
    assert chosen(run) == 1


@pytest.mark.parametrize(
    ("flags", "losses", "best"),
    [
        (["--eval_steps=1"], [8.0, 7.0], 3),
        (["--decode_hparams=beam_size=2"], [0.2, 0.5], 1),
        ([], [8.0, 7.0], 3),
    ],
)
def test_the_best_is_scored_again_if_it_was_measured_otherwise(toy, run, flags, losses, best):
    if not flags:  # Then nothing tells how it was measured.
        (run / "selection.json").unlink(missing_ok=True)
    assert train(toy, run, 3, losses, *flags) == 0
    assert chosen(run) == best


@pytest.mark.slow
def test_scoring_the_best_again_changes_no_training(toy, run, tmp_path):
    other = shutil.copytree(run, tmp_path / "other")
    assert train(toy, run, 4, [3.0, 3.0]) == 0
    assert train(toy, other, 4, [1.0, 3.0, 3.0], "--eval_steps=1") == 0
    digests = {store.weights_digest(checkpoint.newest(str(one))) for one in (run, other)}
    assert len(digests) == 1


def test_a_best_whose_checkpoint_is_gone_hides_no_other(toy, run):
    (run / "model.ckpt-1.safetensors").unlink()
    assert train(toy, run, 4, [1.5, 1.8]) == 0
    assert chosen(run) == 3


def test_any_gain_puts_off_early_stopping(toy, run):
    assert train(toy, run, 9, [0.99, 0.98, 0.985, 0.98], "--eval_early_stopping_steps=2") == 0
    assert steps(run)[-1] == 6


@pytest.mark.slow
def test_eval_takes_the_checkpoint_that_decoding_takes_and_names_a_part(run, capsys):
    flags = [f"--output_dir={run}", "--gin_param=training.metrics=['bleu']"]
    flags += ["--decode_hparams=extra_length=1"]
    assert eval.COMMAND.main([*flags, "--eval_decode_examples=3"]) == 0
    output = capsys.readouterr()
    scores = json.loads(output.out)
    assert scores["step"] == t2t.load(run).step == 1
    assert scores["partial"] and scores["examples"] > scores["decoded_examples"] == 3
    assert "partial evaluation" in output.err


@pytest.mark.slow
def test_a_whole_dev_set_is_not_called_partial(run, capsys):
    flags = [f"--output_dir={run}", FLAGS[-1], "--eval_steps=1000"]
    assert eval.COMMAND.main(flags) == 0
    assert "partial" not in "".join(capsys.readouterr())
    assert eval.COMMAND.main([*flags, "--eval_steps=1"]) == 0
    assert json.loads(capsys.readouterr().out)["partial"]


@pytest.mark.slow
def test_the_test_split_chooses_nothing(toy, run, data, capsys):
    (dev,) = data.glob("*-dev-*")
    shutil.copy(dev, data / dev.name.replace("-dev-", "-test-"))
    flags = [f"--data_dir={data}", "--eval_use_test_set"]
    assert train(toy, run, 4, [0.1, 0.5], *flags) == 0
    assert chosen(run) == 4
    assert train(toy, run, 5, [], *flags, "--eval_early_stopping_steps=1") == 2
    assert "test set" in capsys.readouterr().err
    assert train(toy, run, 5, [1.5], "--noeval_use_test_set") == 0
    assert chosen(run) == 1


def test_a_dev_set_that_is_the_test_set_chooses_nothing(toy, run, tmp_path, monkeypatch):
    problem = type(registry.problem("parallel_text"))
    monkeypatch.setattr(problem, "dev_is_test_set", True, raising=False)
    assert train(toy, tmp_path / "new", 2, [1.0, 2.0]) == 0
    assert chosen(tmp_path / "new") == 2
    (run / "selection.json").unlink()  # Its best.json is then of unknown origin.
    assert chosen(run) == 2


def test_the_problems_without_a_dev_set_of_their_own_say_so():
    def is_declared(name):
        return getattr(registry.problem(name), "dev_is_test_set", False)

    starts = ("image_cifar", "image_mnist", "image_fashion", "sentiment_imdb", "languagemodel_lm1b")
    for name in registry.list_problems():
        is_expected = name.startswith(
            (*starts, "babi_qa", "img2img_cifar", "translate_enid")
        ) and not name.endswith("_tune")
        assert is_declared(name) == is_expected, name


@pytest.mark.slow
def test_cycle_gan_decodes_its_newest_checkpoint(toy, tmp_path):
    flags = ["--model=cycle_gan", "--hparams_set=cycle_gan_cipher", "--eval_steps=1"]
    flags += ["--problem=parallel_text", f"--data_dir={toy.data_dir}", "--hparams=batch_size=64"]
    losses = iter([1.0, 2.0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation.Evaluator, "evaluate", lambda *_: {"loss": next(losses)})
        flags += [f"--output_dir={tmp_path}", "--train_steps=2", "--run_eagerly", *FLAGS]
        assert trainer.COMMAND.main(flags) == 0
    assert chosen(tmp_path) == 2


def test_a_dev_set_that_is_cut_short_or_needed_is_not_passed_over(toy, tmp_path, capsys):
    data = shutil.copytree(toy.data_dir, tmp_path / "data")
    (dev,) = data.glob("*-dev-*")
    dev.write_bytes(dev.read_bytes()[:-9])
    assert train(toy, tmp_path / "run", 1, [], f"--data_dir={data}") == 2
    assert "incomplete" in capsys.readouterr().err
    dev.unlink()
    flags = [f"--data_dir={data}", "--eval_early_stopping_steps=5"]
    assert train(toy, tmp_path / "run", 1, [], *flags) == 2


def test_chrf_can_choose_the_checkpoint(toy, tmp_path, monkeypatch):
    scores = iter(
        [{"loss": 2.0, "bleu": 1.0, "chrf": 9.0}, {"loss": 1.0, "bleu": 2.0, "chrf": 8.0}]
    )
    monkeypatch.setattr(evaluation.Evaluator, "evaluate", lambda *_: next(scores))
    flags = ["--train_steps=2", "--local_eval_frequency=1", "--eval_early_stopping_metric=chrf"]
    assert toy.train(tmp_path, "--run_eagerly", *flags, hparams=SMALL) == 0
    assert chosen(tmp_path) == 1
