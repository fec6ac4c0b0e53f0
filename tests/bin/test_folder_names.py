"""A folder's name is no glob pattern, although TensorFlow's readers take it for one."""

import json
import shutil

import numpy as np
import pytest

import t2t
from t2t.bin import avg_all, decoder, exporter, trainer
from t2t.checkpoints import tf1
from t2t.compat.tf1 import gfile
from t2t.serving.server import loading
from t2t.serving.server.options import Options

SHORT = "beam_size=1,extra_length=2"


@pytest.mark.slow
def test_a_run_goes_from_text_to_a_server_in_a_folder_with_brackets(toy, tmp_path):
    home = tmp_path / "exp [1]"
    shutil.copytree(toy.folder, home, ignore=shutil.ignore_patterns("data", "run"))
    run = f"--output_dir={home}/run [2]"
    flags = [f"--{name}={home / name}" for name in ("source", "target")]
    flags += ["--problem=parallel_text", f"--data_dir={home}/data [3]", f"--tmp_dir={home}/[t]mp"]
    flags += [f"--hparams={toy.HPARAMS}", "--generate_data"]
    quick = ["--schedule=train", "--noxla_compile"]
    assert trainer.COMMAND.main([run, *flags, *quick, "--train_steps=1"]) == 0
    assert exporter.COMMAND.main([run, f"--export_dir={home}/out [4]"]) == 0
    [version] = (home / "out [4]").iterdir()
    outputs = [
        t2t.load(folder).decode(["red dog"], beam_size=1, extra_length=2)
        for folder in (home / "run [2]", version)
    ]
    assert outputs[0] == outputs[1]
    loading.load(str(version), Options(str(version.parent))).close()


@pytest.mark.parametrize("name", ["old [2]", "back\\slash", "a*b?"])
def test_old_checkpoints_are_averaged_in_a_folder_of_any_name(tmp_path, name):
    for folder, offset in [(name, 0), ("old 2", 10), ("axby", 20)]:
        (tmp_path / folder).mkdir()
        for step in (1, 3):
            tensors = {"w": np.float32([step + offset]), "global_step": np.int64(step)}
            tf1.write_tensors(f"{tmp_path}/{folder}/model.ckpt-{step}", tensors)
    flags = [f"--model_dir={tmp_path / name}", f"--output_dir={tmp_path}/mean [1]", "--n=2"]
    assert avg_all.COMMAND.main(flags) == 0
    assert tf1.read_tensors(f"{tmp_path}/mean [1]/model.ckpt-3")["w"] == [2]


@pytest.mark.slow
def test_an_old_run_decodes_and_resumes_in_a_folder_with_brackets(
    shared, tmp_path, capsys, forget_usr_dirs
):
    home, reference = tmp_path / "old [2]", shared / "reference"
    parts = {"output_dir": "runs/post_norm", "data_dir": "data/captions", "t2t_usr_dir": "usr_dir"}
    for part in parts.values():
        shutil.copytree(reference / part, home / part, copy_function=shutil.copyfile)
        (home / part).chmod(0o755)
    names = json.loads((home / "runs/post_norm/expected.json").read_text())
    flags = [f"--{flag}={home / part}" for flag, part in parts.items()]
    flags += [f"--{flag}={names[flag]}" for flag in ("problem", "model", "hparams_set", "hparams")]
    (home / "in").write_text("A dog.\n")
    decoding = [f"--decode_from_file={home}/in", f"--decode_to_file={home}/out"]
    assert decoder.COMMAND.main([*flags, *decoding, f"--decode_hparams={SHORT}"]) == 0
    training = ["--train_steps=4", "--schedule=train", "--noxla_compile"]
    assert trainer.COMMAND.main([*flags, *training]) == 0
    assert (home / "runs/post_norm/model.ckpt-4.safetensors").exists()


def test_an_old_problem_finds_its_raw_files_in_a_folder_with_brackets(tmp_path):
    (tmp_path / "raw [1]").mkdir()
    (tmp_path / "raw [1]/a.txt").touch()
    for pattern in ("*.txt", "a.txt"):
        assert gfile.Glob(f"{tmp_path}/raw [1]/{pattern}") == [f"{tmp_path}/raw [1]/a.txt"]
