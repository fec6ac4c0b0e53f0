"""A run remembers its settings and its direction."""

import json
import os
import random
import shutil
import sys

import pytest
from safetensors.numpy import load_file

from t2t import registry
from t2t.bin import avg_all, datagen, eval, trainer
from t2t.checkpoints import checkpoint, store

SMALL = "hidden_size=8,filter_size=8"
QUICK = ["--run_eagerly", "--schedule=train"]


def resume(folder, *flags):
    return trainer.COMMAND.main([f"--output_dir={folder}", *QUICK, *flags])


def steps(folder):
    return [found.step for found in checkpoint.list_checkpoints(str(folder))]


def optimizers(folder, step):
    stored = load_file(checkpoint.native_path(str(folder), step))
    return {name.split("/")[1] for name in stored if name.startswith("state/")}


@pytest.fixture(scope="module")
def first(toy, tmp_path_factory):
    """Its gin file no longer exists."""
    parent = tmp_path_factory.mktemp("remembering")
    (parent / "a.gin").write_text(
        "import t2t.training.optimizers\ntraining.optimizer = @Lamb()\nhparams.relu_dropout = 0.3\n"
    )
    flags = ["--train_steps=2", "--local_eval_frequency=1", "--keep_checkpoint_max=3"]
    flags += ["--nopack_examples", f"--gin_file={parent / 'a.gin'}"]
    assert toy.train(parent / "run", *QUICK, *flags, hparams=SMALL) == 0
    (parent / "a.gin").unlink()
    return parent / "run"


@pytest.fixture
def run(first, tmp_path):
    return shutil.copytree(first, tmp_path / "run")


@pytest.mark.parametrize("has_only_operative_config", [False, True])
def test_the_short_command_keeps_the_settings(run, capsys, has_only_operative_config):
    if has_only_operative_config:
        (run / "config.gin").unlink(missing_ok=True)
    assert resume(run, "--train_steps=4") == 0
    assert steps(run) == [2, 3, 4]
    assert optimizers(run, 4) == {"lamb"}
    assert ", packed" not in capsys.readouterr().err


def test_what_is_given_overrides_and_is_then_remembered(run):
    flags = ["--keep_checkpoint_max=20", "--hparams=relu_dropout=0.1,optimizer=adam"]
    assert resume(run, "--train_steps=3", *flags) == 0
    assert resume(run, "--train_steps=5") == 0
    assert steps(run) == [1, 2, 3, 4, 5]
    assert optimizers(run, 5) == {"adam"}
    assert json.loads((run / "hparams.json").read_text())["relu_dropout"] == 0.1


def test_the_end_of_training_is_remembered_as_a_whole(run):
    flags = (run / "flags.txt").read_text().replace("--train_steps=2", "--train_steps=3")
    (run / "flags.txt").write_text(flags + "--train_minutes=50.0\n")
    assert resume(run, "--local_eval_frequency=0", "--gin_param=hparams.clip_grad_norm=1.0") == 0
    assert steps(run)[-1] == 3
    assert resume(run, "--train_steps=3") == 0
    assert "--train_minutes" not in (run / "flags.txt").read_text()


def test_an_average_has_the_settings_of_its_run(first, tmp_path):
    assert avg_all.COMMAND.main([f"--model_dir={first}", f"--output_dir={tmp_path}", "--n=2"]) == 0
    assert resume(tmp_path, "--train_steps=3") == 0
    assert optimizers(tmp_path, 3) == {"lamb"}


@pytest.mark.slow
def test_a_folder_of_tensor2tensor_keeps_as_many_checkpoints_as_it_did(run):
    description = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(description | {"beside_original": True}))
    (run / "hparams.json").rename(run / "hparams.t2t.json")
    (run / "flags.txt").write_text("--keep_checkpoint_max=50\n--train_steps=1\n--noprofile\n")
    for step in range(3, 25):
        shutil.copy(run / "model.ckpt-2.safetensors", run / f"model.ckpt-{step}.safetensors")
    assert resume(run, "--train_steps=25") == 0
    assert len(steps(run)) == 25


def test_only_a_usr_dir_that_the_user_has_named_is_imported(run, tmp_path, capsys, forget_usr_dirs):
    (code := tmp_path / "own_code").mkdir()
    (code / "__init__.py").write_text("print('imported')\n")
    with open(run / "flags.txt", "a") as file:
        file.write(f"--t2t_usr_dir={code}\n")
    other = shutil.copytree(run, tmp_path / "other")
    assert resume(run, "--train_steps=2") == 0
    assert "imported" not in capsys.readouterr().out

    assert trainer.COMMAND.main([f"--output_dir={run}", f"--t2t_usr_dir={code}", "--hp_x=1"]) == 2
    del sys.modules["own_code"]
    capsys.readouterr()
    assert resume(other, "--train_steps=2") == 0
    assert "imported" in capsys.readouterr().out


def test_an_optimizer_that_cannot_be_found_is_not_replaced(run, capsys):
    for path in run.glob("*config.gin"):
        path.write_text(path.read_text().replace("@Lamb()", "@Mine()"))
    assert resume(run, "--train_steps=3") == 2
    assert "--t2t_usr_dir" in capsys.readouterr().err


@pytest.mark.parametrize("problem", ["parallel_text_rev", "parallel_text_copy"])
def test_another_direction_is_refused(run, capsys, problem):
    assert resume(run, "--train_steps=3", f"--problem={problem}") == 2
    assert f"was parallel_text, now {problem}" in capsys.readouterr().err
    assert eval.COMMAND.main([f"--output_dir={run}", f"--problem={problem}"]) == 2
    assert steps(run) == [1, 2]


def test_another_problem_with_the_same_vocabulary_trains_on(run, forget_usr_dirs):
    @registry.register_problem
    class InDomain(type(registry.problem("parallel_text"))):
        def dataset_filename(self):
            return "parallel_text"

    assert resume(run, "--train_steps=3", "--problem=in_domain") == 0
    assert json.loads((run / "run.json").read_text())["problem"] == "in_domain"


def test_hourly_checkpoints_stay_in_a_copy_with_new_file_times(tmp_path):
    for step in range(1, 7):
        (path := tmp_path / f"model.ckpt-{step}.safetensors").touch()
        os.utime(path, (0, step * 1800))
    store.remove_old(str(tmp_path), 1, keep_every_hours=1)
    assert steps(tmp_path) == [1, 3, 5, 6]
    for path in tmp_path.iterdir():
        path.touch()
    store.remove_old(str(tmp_path), 1, keep_every_hours=1)
    assert steps(tmp_path) == [1, 3, 5, 6]


def test_new_data_trains_on_unless_its_sides_are_swapped(tmp_path, capsys):
    (words := tmp_path / "words").write_text("\n".join(["<pad>", "<EOS>", *"abcdefuvwxyz"]) + "\n")

    def generate(name, source, target):
        rng = random.Random(name)
        for side, letters in {"a": "abcdef", "b": "uvwxyz"}.items():
            lines = (" ".join(rng.choices(letters, k=5)) + "\n" for _ in range(200))
            (tmp_path / side).write_text("".join(lines))
        flags = [f"--source={tmp_path / source}", f"--target={tmp_path / target}"]
        flags += ["--problem=parallel_text", f"--data_dir={tmp_path / name}"]
        assert datagen.COMMAND.main([*flags, f"--vocab_file={words}"]) == 0
        return f"--data_dir={tmp_path / name}"

    run, flags = tmp_path / "run", ["--problem=parallel_text", f"--hparams={SMALL},batch_size=64"]
    assert resume(run, *flags, generate("first", "a", "b"), "--train_steps=1") == 0
    assert resume(run, generate("more", "a", "b"), "--train_steps=2") == 0
    assert resume(run, generate("swapped", "b", "a"), "--train_steps=3") == 2
    assert "direction" in capsys.readouterr().err
