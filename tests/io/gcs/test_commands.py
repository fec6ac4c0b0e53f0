"""The commands, with every path in a bucket."""

import json
import os
import shutil
import tarfile

import numpy as np
import pytest

import t2t
from t2t.bin import avg_all, bleu, datagen, decoder, exporter
from t2t.bin import eval as evaluation
from t2t.checkpoints import checkpoint, store
from t2t.compat.tf1 import gfile
from t2t.data_generators import generation, generator_utils, sources
from t2t.data_generators.problem import Problem
from t2t.data_generators.text2text import Text2TextProblem, splits
from t2t.errors import UserError
from t2t.io import download, files, tfrecord
from tests.oracle import recorded

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_leases")]

CASE = "trainings/adam"


class Words(Text2TextProblem):
    name = "words"
    approx_vocab_size = 100
    is_generate_per_split = True
    dataset_splits = splits(train=3, eval=1)

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for number in range(30):
            yield {"inputs": f"word {number}", "targets": dataset_split}


class Parts(Problem):
    name = "parts"
    multiprocess_generate = True
    num_generate_tasks = 2

    def prepare_to_generate(self, data_dir, tmp_dir):
        pass

    def generate_data(self, data_dir, tmp_dir, task_id=-1):
        paths = [self.training_filepaths(data_dir, 2, shuffled=False)[task_id]]
        generator_utils.generate_files(({"targets": [task_id, n]} for n in range(9)), paths)
        generator_utils.shuffle_dataset(paths)


class Elsewhere:
    """Stands for a runner whose workers see the bucket, but not this machine's disk."""

    def run(self, description, job, indices, folder):
        assert files.is_remote(folder)
        for index in indices:
            job(index)


def contents(folder):
    paths = (path for path in files.walk(folder) if not path.endswith(".manifest.json"))
    return {path.removeprefix(folder): files.read_bytes(path) for path in paths}


def test_from_text_files_to_an_export(bucket, toy, tmp_path, monkeypatch, capsys):
    def run(command, *flags):
        assert command.COMMAND.main(list(flags)) == 0
        return capsys.readouterr()

    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    data, folder = f"{bucket}/data", f"{bucket}/run"
    for name in ("source", "target"):
        files.copy(toy.folder / name, f"{bucket}/{name}")
    generate = ["--problem=parallel_text", f"--data_dir={data}/", f"--tmp_dir={bucket}/tmp"]
    generate += [f"--source={bucket}/source", f"--target={bucket}/target"]
    run(datagen, *generate)
    assert contents(data) == contents(str(toy.data_dir))
    assert "up to date" in run(datagen, *generate).err

    def newest_weights():
        return store.read(checkpoint.newest(folder), None).weights

    training = [f"--data_dir={data}", "--train_steps=4", "--local_eval_frequency=2"]
    few = ["--eval_steps=1", "--eval_decode_examples=2"]
    assert toy.train(folder, *training, "--schedule=train") == 0
    undisturbed = newest_weights()
    files.write_text(f"{folder}/model.ckpt-4.safetensors", "damaged")
    assert toy.train(folder, *training, *few) == 0
    assert "Falling back to step 2" in capsys.readouterr().err
    assert files.exists(f"{folder}/model.ckpt-4.safetensors.damaged")
    np.testing.assert_equal(newest_weights(), undisturbed)
    assert tfrecord.count_records(files.list_dir(f"{folder}/eval")[0]) == 2

    scores = run(evaluation, f"--output_dir={folder}", *few).out
    assert json.loads(scores)["step"] == 4
    run(avg_all, f"--model_dir={folder}", f"--output_dir={bucket}/avg", "--n=2")
    assert store.read(checkpoint.newest(f"{bucket}/avg"), None).progress == {}

    files.write_text(f"{bucket}/in", "red dog\n\nblue 狗\n")
    texts = [f"--decode_from_file={bucket}/in", f"--decode_to_file={bucket}/out"]
    greedy = "--decode_hparams=extra_length=3,beam_size=1"  # The engines' beam searches differ.
    run(decoder, f"--output_dir={bucket}/avg", *texts, greedy)
    decoded = files.read_bytes(f"{bucket}/out").decode().splitlines()
    assert len(decoded) == 3
    assert "BLEU_cased" in run(bleu, f"--translation={bucket}/out", f"--reference={bucket}/in").out
    for kind in ("ctranslate2", "saved_model"):
        target = f"--export_dir={bucket}/{kind}"
        run(exporter, f"--output_dir={bucket}/avg", target, f"--format={kind}", greedy)
        assert t2t.load(f"{bucket}/{kind}").decode(["red dog"]) == decoded[:1]
    assert not os.listdir() and not [path for path in files.walk(bucket) if "/." in path]


@pytest.mark.parametrize("problem", [Words, Parts])
@pytest.mark.parametrize("way", ["whole", "tasks", "runner"])
def test_datagen_gives_the_bytes_of_a_local_folder(bucket, tmp_path, problem, way):
    generation.generate(problem(), str(tmp_path / "data"), str(tmp_path), processes=1)
    last = 4 if problem is Words else 2
    for tasks in [[1], [0, *range(2, last)]] if way == "tasks" else [-1, -1]:
        runner = Elsewhere() if way == "runner" else None
        generation.generate(problem(), bucket, f"{bucket}/tmp", tasks, processes=2, runner=runner)
    assert contents(bucket) == contents(str(tmp_path / "data"))
    assert len(problem().data_files(bucket, "train")) == max(last - 1, 2)


def test_an_upload_that_stops_leaves_no_data_that_passes_for_whole(bucket, monkeypatch):
    rename = files.rename

    def stopping(source, target):
        if target.startswith(f"{bucket}/words-train-00002"):
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "rename", stopping)
        generation.generate(Words(), bucket, bucket)
    with pytest.raises(UserError, match="datagen was interrupted"):
        Words().data_files(bucket, "eval")
    generation.generate(Words(), bucket, bucket)
    assert len(list(generator_utils.tfrecord_iterator(Words().data_files(bucket, "train")))) == 30


def test_a_download_is_kept_in_the_bucket_and_unpacked_here(bucket, tmp_path, monkeypatch):
    (tmp_path / "train.en").write_text("text")
    with tarfile.open(tmp_path / "corpus.tgz", "w:gz") as archive:
        archive.add(tmp_path / "train.en", "corpus/train.en")
    monkeypatch.setattr(
        download, "_transfer", lambda _, partial, name: shutil.copy(tmp_path / name, partial)
    )
    [path] = sources.locate(f"{bucket}/tmp", "http://127.0.0.1/corpus.tgz", "*/train.en")
    assert files.read_bytes(path) == b"text"
    assert files.walk(bucket) == [f"{bucket}/tmp/corpus.tgz"]


def test_the_originals_checkpoint_is_read_from_a_bucket(bucket):
    model, local = recorded.fresh_model(CASE), recorded.checkpoint_of(CASE)
    for path in files.glob(f"{local.path}.*"):
        files.copy(path, f"{bucket}/old/{os.path.basename(path)}")
    remote = store.choose_intact(f"{bucket}/old", prefer_best=True)
    np.testing.assert_equal(*(store.read(one, model.task).weights for one in (local, remote)))


def test_gfile_answers_as_for_a_local_folder(bucket, tmp_path):
    def answers(root):
        gfile.MakeDirs(f"{root}/sub")
        gfile.Open(f"{root}/sub/a", "w").write("one\n")
        with gfile.GFile(f"{root}/sub/a", "a") as file:
            file.write("twö\n")
        gfile.copy(f"{root}/sub/a", f"{root}/b")
        gfile.Copy(f"{root}/b", f"{root}/c")
        gfile.Rename(f"{root}/c", f"{root}/d")
        found = [list(gfile.Open(f"{root}/d")), gfile.Stat(f"{root}/d").length]
        gfile.Remove(f"{root}/d")
        found += [gfile.Glob(f"{root}/*/a"), gfile.listdir(root), list(gfile.Walk(root, False))]
        for action in (gfile.Open, gfile.Remove, gfile.Stat):
            with pytest.raises(UserError) as error:
                action(f"{root}/missing")
            found.append(type(error.value).__name__)
        gfile.rmtree(f"{root}/sub")
        return repr([*found, gfile.Exists(f"{root}/sub")]).replace(root, "")

    assert answers(f"{bucket}/top") == answers(str(tmp_path / "top"))
