"""The commands on classifiers of images."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from t2t.bin import distill
from t2t.checkpoints import checkpoint, run_folder, store
from tests.models.images import TINY, stripes


@pytest.fixture
def flags(tmp_path):
    """For stripes, in the layout of CIFAR-100."""
    batch = stripes(24, (32, 32, 3))
    planes = (128 + 40 * batch["inputs"]).transpose(0, 3, 1, 2).reshape(24, -1)
    rows = np.hstack([batch["targets"], batch["targets"], planes]).astype("uint8")
    for name in ("train.bin", "test.bin"):
        (tmp_path / name).write_bytes(rows.tobytes())
    folders = {"tmp_dir": tmp_path, "data_dir": tmp_path / "data", "output_dir": tmp_path / "run"}
    usual = ["--problem=image_cifar20", "--generate_data", "--random_seed=1"]
    return usual + [f"--{name}={folder}" for name, folder in folders.items()]


@pytest.mark.slow
@pytest.mark.full
def test_a_resnet_is_distilled_into_another(flags, tmp_path, capsys):
    small = f"--hparams={TINY['resnet'][1]},batch_size=8,teacher_learning_rate=0.1,"
    small += "student_learning_rate=0.02,learning_rate_warmup_steps=5"
    names = ["--model=distillation", "--hparams_set=distill_resnet_32_to_15_cifar20x5"]
    # With four filters, about one seed in three misses a class on the uncropped dev images.
    seeded = [one.replace("random_seed=1", "random_seed=2") for one in flags]
    status = distill.COMMAND.main([*seeded, *names, small, "--train_steps=150"])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    teacher, student = map(json.loads, printed.out.splitlines())
    assert min(teacher["accuracy"], student["accuracy"]) > 0.9
    saved = run_folder.read(str(tmp_path / "run/student"))
    assert (saved.names.hparams_set, saved.hparams["task_balance"]) == ("resnet_cifar_15", 0.28)


@pytest.mark.full
@pytest.mark.parametrize(("model", "use_xla"), [("revnet", False), ("resnet", True)])
def test_batch_norm_trains_on_two_replicas(model, use_xla, flags, tmp_path):
    hparams_set, small = TINY[model]
    command = [Path(sys.executable).with_name("t2t-trainer"), *flags, "--locally_shard_to_cpu"]
    command += [f"--model={model}", f"--hparams_set={hparams_set}", f"--xla_compile={use_xla}"]
    command += [f"--hparams={small},batch_size=4", "--train_steps=3"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "8 examples in 2 parts" in result.stderr, result.stderr
    weights = store.read(checkpoint.newest(str(tmp_path / "run")), None).weights
    means = [value for name, value in weights.items() if name.endswith("/mean")]
    assert means and all(np.any(mean != 0) for mean in means)
