import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from t2t.checkpoints import checkpoint

pytest.importorskip("tensorflow_estimator", reason="needs TensorFlow 2.15: make test-estimator")


def test_steps_equal_ordinary_steps(runs, six_ordinary_steps, tmp_path, monkeypatch):
    import tensorflow as tf

    estimator, calls = tf.compat.v1.estimator.tpu.TPUEstimator, []
    train = estimator.train
    monkeypatch.setattr(estimator, "train", lambda *a, **k: calls.append(1) or train(*a, **k))
    threads = threading.active_count()
    assert runs.estimator(tmp_path, 6, "--iterations_per_loop=4", "--local_eval_frequency=3") == 0
    assert len(calls) == 1 and threading.active_count() == threads
    assert [one.step for one in checkpoint.list_checkpoints(str(tmp_path))] == [3, 6]
    runs.assert_same(tmp_path, six_ordinary_steps)


def test_other_updates_equal_ordinary_ones(runs, learned, tmp_path):
    hparams = "optimizer=rms_prop,optimizer_ema_decay=0.9,optimizer_multistep_accumulate_steps=2"
    hparams += f",teacher_dir={learned},task_balance=0.5"
    assert runs.estimator(tmp_path / "estimator", 5, "--worker_gpu=2", hparams=hparams) == 0
    assert runs.ordinary(tmp_path / "ordinary", 5, "--worker_gpu=2", hparams=hparams) == 0
    runs.assert_same(tmp_path / "estimator", tmp_path / "ordinary")


def test_a_run_passes_between_trainers_and_processes(runs, six_ordinary_steps, tmp_path):
    assert runs.ordinary(tmp_path, 3) == 0
    # Keras's numbering starts afresh there, while this process has built many models.
    program = "import sys; from t2t.bin.trainer import COMMAND; sys.exit(COMMAND.main())"
    flags = runs.flags(tmp_path, 6, "--use_tpu_estimator")
    subprocess.run([sys.executable, "-c", program, *flags], check=True)
    runs.assert_same(tmp_path, six_ordinary_steps)


def test_the_originals_run_resumes(shared, runs, tmp_path):
    from t2t.bin import trainer

    reference = shared / "reference"
    flags = [f"--data_dir={reference / 'data/captions'}", f"--t2t_usr_dir={reference / 'usr_dir'}"]
    flags += ["--schedule=train", "--train_steps=3002", "--random_seed=1", "--noxla_compile"]
    flags += ["--hparams=batch_size=128,max_length=32"]
    with runs.same_batches():
        for name, more in {"estimator": ["--use_tpu_estimator"], "ordinary": []}.items():
            shutil.copytree(reference / "trained", tmp_path / name, copy_function=shutil.copyfile)
            assert trainer.COMMAND.main([*flags, f"--output_dir={tmp_path / name}", *more]) == 0
    assert runs.newest(tmp_path / "estimator").step == 3002
    runs.assert_same(tmp_path / "estimator", tmp_path / "ordinary")


def test_a_signal_saves_first(runs, six_ordinary_steps, tmp_path, monkeypatch, capsys):
    from t2t.compat.estimator.train_step import EstimatorStep

    start_steps = EstimatorStep.start_steps

    def disturbed(steps, batches, first_step, rates):
        if first_step == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        return start_steps(steps, batches, first_step, rates)

    monkeypatch.setattr(EstimatorStep, "start_steps", disturbed)
    assert runs.estimator(tmp_path, 100) == 1
    assert "SIGTERM ended training at step 6, which is saved" in capsys.readouterr().err
    runs.assert_same(tmp_path, six_ordinary_steps)


def test_a_loss_that_turns_nan_stops_training(runs, tmp_path, capsys):
    assert runs.estimator(tmp_path, 50, hparams="learning_rate_constant=1e30") == 1
    assert "The loss is nan" in capsys.readouterr().err
    assert not checkpoint.newest(str(tmp_path))


@pytest.mark.parametrize(
    ("flags", "hparams", "cause"),
    [
        (["--run_eagerly"], "", "--run_eagerly"),
        (["--locally_shard_to_cpu"], "", "--locally_shard_to_cpu"),
        (["--ps_replicas=2"], "", "--ps_replicas"),
        (["--cloud_tpu_name=mine"], "", "Add --use_tpu"),
        (["--use_tpu", "--profile"], "", "--profile"),
        (["--use_tpu"], "optimizer_local_sgd_steps=4", "optimizer_local_sgd_steps"),
    ],
)
def test_refusals(runs, tmp_path, capsys, flags, hparams, cause):
    assert runs.estimator(tmp_path, 1, *flags, hparams=hparams) == 2
    assert cause in capsys.readouterr().err


def test_a_cluster_is_refused(runs, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["localhost:1", "localhost:2"]}}')
    assert runs.estimator(tmp_path, 1) == 2
    assert "a cluster in TF_CONFIG" in capsys.readouterr().err


def test_no_private_method_of_t2t_is_overridden():
    from t2t.compat.estimator import decoder, evaluator, executor, train_step

    modules = executor, decoder, evaluator, train_step
    classes = {one for module in modules for one in vars(module).values() if isinstance(one, type)}
    own = [one for one in classes if one.__module__.startswith("t2t.compat.estimator")]
    overridden = {
        name
        for one in own
        for name, member in vars(one).items()
        if callable(member) and any(name in vars(base) for base in one.__mro__[1:])
    }
    assert {"train_step", "start_steps", "measure"} <= overridden
    assert [name for name in overridden if name.startswith("_") and not name.endswith("__")] == []
