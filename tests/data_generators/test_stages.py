"""Datagen in tasks, and after an interruption."""

import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

from t2t.data_generators import generator_utils
from t2t.data_generators.datasets.wikisum.corpus import Corpus
from t2t.data_generators.engine import stages
from t2t.data_generators.engine.runners import LocalRunner
from t2t.data_generators.problem import Problem
from t2t.data_generators.text2text import Text2TextProblem, splits
from t2t.data_generators.text_problems import Text2ClassProblem
from t2t.errors import T2TError, UserError
from t2t.io import buckets, files, locks
from tests.data_generators import toy_wiki


class Numbers(Text2TextProblem):
    name = "numbers"
    approx_vocab_size = 100
    is_generate_per_split = True
    dataset_splits = splits(train=3, eval=1)

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        sample = {}
        for _ in range(50):
            sample.update(inputs=f"{random.randrange(999)}", targets=dataset_split)
            yield sample


class Packed(Numbers):
    packed_length = 32
    is_generate_per_split = False


class Ordered(Numbers):
    already_shuffled = True
    vocab_type = "character"


class Classes(Numbers, Text2ClassProblem):
    num_classes = 2

    def generate_samples(self, *arguments):
        for sample in super().generate_samples(*arguments):
            yield {"inputs": sample["inputs"], "label": int(sample["inputs"]) % 2}


class Counted(Numbers):
    def generate_encoded_samples(self, *arguments):
        for number, sample in enumerate(super().generate_encoded_samples(*arguments)):
            yield {**sample, "number": [number]} if number % 5 else None


def data_files(folders):
    paths = folders.data.glob("[!.]*")
    return {path.name: path.read_bytes() for path in paths if path.suffix != ".json"}


def reference(folders, problem):
    folders.generate(problem, processes=1)
    whole = data_files(folders)
    shutil.rmtree(folders.data)
    return whole


@pytest.mark.parametrize("kind", [Numbers, Packed, Ordered, Classes, Counted])
def test_tasks_write_the_bytes_of_a_whole_datagen(folders, kind, caplog):
    whole = reference(folders, kind())
    folders.generate(kind(), task_id=2)
    assert [name for name in data_files(folders) if "-of-" in name] == [
        "numbers-train-00002-of-00003"
    ]
    for use in (folders.ids, folders.generate):
        with pytest.raises(UserError, match=r"2 shards are missing.*Run the missing tasks"):
            use(kind())
    folders.generate(kind(), task_id=range(2), processes=2)
    with pytest.raises(UserError, match="no eval shard"):
        folders.generate(kind())
    folders.generate(kind(), task_id=3)
    assert data_files(folders) == whole and not list(folders.data.glob(".*"))
    folders.generate(kind())
    assert "Tasks have written all" in caplog.text


@pytest.mark.parametrize("vocab_type", ["subwords", "sentencepiece"])
def test_tasks_work_on_a_users_own_files(folders, vocab_type):
    (folders.tmp / "text").write_text("".join(f"line {number}\n" for number in range(99)))
    text = str(folders.tmp / "text")
    options = {"source": text, "target": text, "vocab_type": vocab_type}
    whole = reference(folders, toy_wiki.problem("parallel_text", **options))
    for task in (1, 0, 0):
        folders.generate(toy_wiki.problem("parallel_text", **options), task_id=task)
    assert data_files(folders) == whole


def test_tasks_that_start_together_do_each_job_once(folders, monkeypatch):
    options = toy_wiki.write_sources(folders.tmp)
    whole = reference(folders, toy_wiki.problem(**options))
    write = buckets.write

    def logged(items, path):
        with open(folders.tmp / "log", "a") as log:
            print(os.path.basename(path), file=log)
        write(items, path)

    def task(number):
        folders.generate(toy_wiki.problem(**options), task_id=number, processes=1)

    monkeypatch.setattr(buckets, "write", logged)
    LocalRunner(4).run("Tasks", task, range(10), "")
    assert data_files(folders) == whole and not list(folders.data.glob(".*"))
    jobs = (folders.tmp / "log").read_text().split()
    assert len(jobs) == len(set(jobs)) == 5


def test_tasks_refuse_what_would_not_fit(folders):
    options = toy_wiki.write_sources(folders.tmp)
    with pytest.raises(UserError, match="no task 10, only 0 to 9"):
        folders.generate(toy_wiki.problem(**options), task_id=10)
    folders.generate(toy_wiki.problem(**options), task_id=0, processes=1)
    with pytest.raises(UserError, match="another random_seed"):
        folders.generate(toy_wiki.problem(**options), task_id=1, seed=1)
    toy_wiki.write_dump(folders.tmp / "dump0.xml", {"New": "Text."})
    with pytest.raises(UserError, match=r"another dump0\.xml"):
        folders.generate(toy_wiki.problem(**options), task_id=1)


def test_a_task_that_was_cut_among_its_shards_is_finished(folders, monkeypatch):
    class Pairs(Problem):
        name, multiprocess_generate, num_generate_tasks = "pairs", True, 1

        def generate_data(self, data_dir, tmp_dir, task_id=-1):
            paths = self.training_filepaths(data_dir, 2, shuffled=True)
            generator_utils.generate_files([{"targets": [1]}, {"targets": [2]}], paths)

    def rename(source, target):
        if target.endswith("00001-of-00002"):
            raise KeyboardInterrupt
        os.replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "rename", rename)
        folders.generate(Pairs(), task_id=0)
    with pytest.raises(UserError, match="incomplete"):
        folders.ids(Pairs())
    folders.generate(Pairs(), task_id=0)
    assert len(folders.ids(Pairs())) == 2


KILLED = """
import os, signal, sys, time
from t2t.bin.datagen import COMMAND
from t2t.data_generators.datasets.wikisum.corpus import Corpus

def write_shard(self, shard, write=Corpus._write_shard, main=os.getpid()):
    if shard == 5:
        os.kill(main, signal.SIGKILL)
        time.sleep(600)
    write(self, shard)

Corpus._write_shard = write_shard
COMMAND.main(sys.argv[1:])
"""


@pytest.mark.parametrize("dumps", ["dump1.xml", "dump*.xml"])
def test_a_killed_datagen_leaves_no_data_and_is_resumed(folders, monkeypatch, dumps):
    options = toy_wiki.write_sources(folders.tmp) | {"source": f"{folders.tmp}/{dumps}"}
    folders.generate(toy_wiki.problem(**options), processes=1)
    whole = folders.snapshot()
    shutil.rmtree(folders.data)
    flags = {**options, "problem": "wikisum_commoncrawl", "num_concurrent_processes": 2}
    flags |= {"data_dir": folders.data, "tmp_dir": folders.tmp}
    command = [sys.executable, "-c", KILLED, *(f"--{k}={v}" for k, v in flags.items())]
    # The pipes close only once the workers have ended too.
    assert subprocess.run(command, capture_output=True, timeout=100).returncode == -signal.SIGKILL
    with pytest.raises(UserError, match="No train data"):
        folders.ids("wikisum_commoncrawl")
    monkeypatch.setattr(Corpus, "_read_dump", None)
    monkeypatch.setattr(Corpus, "_read_crawl", None)
    folders.generate(toy_wiki.problem(**options), processes=1)
    assert folders.snapshot() == whole


def test_work_on_other_sources_is_not_resumed(folders, monkeypatch):
    options = toy_wiki.write_sources(folders.tmp)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Corpus, "_write_shard", None)
        folders.generate(toy_wiki.problem(**options), processes=1)
    _, pages = toy_wiki.encyclopedia()
    toy_wiki.write_crawl(folders.tmp / "crawl", dict.fromkeys(pages, "It is all new by now."))
    folders.generate(toy_wiki.problem(**options), processes=1)
    assert all("all new" in one[0] for one in folders.texts("wikisum_commoncrawl"))


def test_a_job_that_is_claimed_is_left_to_its_owner(tmp_path):
    output, work = str(tmp_path / "output"), str(tmp_path)
    with stages._claim(output, work, waits=True) as first:
        with stages._claim(output, work, waits=False) as second:
            assert first and not second
        files.write_text(output, "")
    with stages._claim(output, work, waits=True) as third, locks.in_turn(work, False) as is_free:
        assert is_free and not third


def test_a_worker_that_dies_is_reported():
    with pytest.raises(T2TError, match="ended early"):
        LocalRunner(2).run("Dying", os._exit, range(2), "")


def test_buckets_keep_their_order_across_runs_and_files(tmp_path, monkeypatch):
    monkeypatch.setattr(buckets, "_BUFFER_BYTES", 50)
    paths = [str(tmp_path / name) for name in "abc"]
    for path, numbers in zip(paths, [range(70), [], range(70, 99)], strict=True):
        buckets.write(((number % 3, number) for number in numbers), path)
    assert list(buckets.read(paths, 1)) == list(range(1, 99, 3))
    assert not list(buckets.read(paths, "other"))
