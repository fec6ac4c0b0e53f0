import json
import random
import shutil

import pytest

from t2t.data_generators import generator_utils
from t2t.data_generators.engine import staging
from t2t.data_generators.problem import Problem
from t2t.data_generators.text2text import Text2TextProblem, splits
from t2t.errors import UserError
from t2t.io import files
from t2t.text.subword_encoder import SubwordTextEncoder

VOCABULARY = "vocab.words.60.subwords"


class Words(Text2TextProblem):
    name = "words"
    is_generate_per_split = True
    dataset_splits = splits(train=3, eval=1)
    approx_vocab_size = 60

    def __init__(self, word="dog", fails_in=None):
        self.word, self.fails_in = word, fails_in

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for number in range(30):
            if dataset_split == self.fails_in and number == 20:
                raise KeyboardInterrupt
            yield {"inputs": f"{self.word} {number}", "targets": f"{random.random():.3f}"}


class Tasks(Problem):
    name = "tasks"
    multiprocess_generate = True
    num_generate_tasks = 3

    def generate_data(self, data_dir, tmp_dir, task_id=-1):
        path = self.training_filepaths(data_dir, 3, shuffled=False)[task_id]
        generator_utils.generate_files([{"targets": [task_id, random.randrange(10**9)]}], [path])
        generator_utils.shuffle_dataset([path])


def test_the_seed_alone_decides_the_files(folders):
    folders.generate(Words())
    first, state = folders.snapshot(), random.getstate()
    folders.generate(Words())
    assert folders.snapshot() == first
    assert random.getstate() == state
    folders.generate(Words(), seed=1)
    assert folders.snapshot()["words-dev-00000-of-00001"] != first["words-dev-00000-of-00001"]


def test_a_changed_source_replaces_shards_and_vocabulary(folders):
    folders.generate(Words("dog"))
    cats = Words("cat")
    cats.dataset_splits = splits(train=2, eval=1)
    folders.generate(cats)
    assert {inputs[:3] for inputs, _ in folders.texts(Words())} == {"cat"}
    assert "'dog_'" not in (folders.data / VOCABULARY).read_text()
    assert len(folders.snapshot()) == 5


@pytest.mark.parametrize("after_datagen", [False, True])
def test_a_vocabulary_that_the_user_put_there_is_used_and_kept(folders, after_datagen):
    if after_datagen:
        folders.generate(Words())
    mine = SubwordTextEncoder.build_from_generator(["quite another text"], 50)
    mine.store_to_file(folders.data / VOCABULARY)
    stored = (folders.data / VOCABULARY).read_bytes()
    if after_datagen:
        with pytest.raises(UserError, match=f"{VOCABULARY} changed"):
            folders.ids(Words())
    for _ in range(2):
        folders.generate(Words())
    assert (folders.data / VOCABULARY).read_bytes() == stored
    assert [*mine.encode("dog 7"), 1] in [one["inputs"] for one in folders.ids(Words())]


def test_an_interrupted_datagen_leaves_the_folder_as_it_was(folders):
    with pytest.raises(KeyboardInterrupt):
        folders.generate(Words(fails_in="eval"))
    assert folders.snapshot() == {}
    folders.generate(Words())
    before = folders.snapshot()
    with pytest.raises(KeyboardInterrupt):
        folders.generate(Words("cat", fails_in="eval"))
    assert folders.snapshot() == before


def test_an_interruption_among_the_renames_is_noticed_and_mended(folders, monkeypatch):
    folders.generate(Words())
    rename = files.rename

    def interrupted(source, target):
        if target == str(folders.data / "words-train-00001-of-00003"):
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(staging.files, "rename", interrupted)
        folders.generate(Words("cat"))
    with pytest.raises(UserError, match="interrupted"):
        folders.ids(Words(), "eval")
    folders.generate(Words("cat"))
    assert len(folders.ids(Words())) == 30


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_lost_or_cut_shard_is_noticed_and_mended(folders, harm):
    folders.generate(Words())
    harm(folders.data / "words-train-00001-of-00003")
    with pytest.raises(UserError, match=r"incomplete: words-train-00001.*t2t-datagen"):
        folders.ids(Words())
    folders.generate(Words())
    assert len(folders.ids(Words())) == 30


def test_shards_without_a_manifest_are_read_and_never_changed(folders, caplog):
    folders.generate(Words())
    (folders.data / "words.manifest.json").unlink()
    before = folders.snapshot()
    folders.generate(Words("cat"))
    assert "nothing is generated" in caplog.text
    assert folders.snapshot() == before

    (folders.data / "words-train-00001-of-00003").unlink()
    (folders.data / "words.subset").touch()
    assert len(folders.ids(Words())) == 20
    with pytest.raises(UserError, match="will not replace"):
        folders.generate(Words())
    (folders.data / "words-unshuffled-train-00001-of-00003").touch()
    with pytest.raises(UserError, match="incomplete"):
        folders.ids(Words())


def test_missing_shards_without_a_manifest_are_refused_unless_asked_for(folders):
    folders.generate(Words())
    for name in ("words.manifest.json", "words-train-00001-of-00003"):
        (folders.data / name).unlink()
    with pytest.raises(UserError, match=r"words-train-00001-of-00003.*words\.subset"):
        folders.ids(Words())
    (folders.data / "words.subset").touch()
    assert len(folders.ids(Words())) == 20


class Fixed(Words):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        if not self.word:
            raise FileNotFoundError("The source is gone.")
        return ({"inputs": f"{self.word} {n}", "targets": dataset_split} for n in range(30))


def test_shards_without_a_manifest_are_refused_once_their_source_changes(folders):
    def from_a_script(problem):
        problem.generate_data(str(folders.data), str(folders.tmp))

    from_a_script(Fixed())
    before = folders.snapshot()
    for generate in (folders.generate, from_a_script):
        generate(Fixed())
        with pytest.raises(UserError, match="do not hold the examples"):
            generate(Fixed("cat"))
    folders.generate(Fixed(None))
    assert folders.snapshot() == before


class Packed(Fixed):
    packed_length = 32


class OwnGenerateData(Problem):
    """Rewrites its vocabulary each time, as many problems for Tensor2Tensor do."""

    name = "own"

    def __init__(self, word="dog"):
        self.word = word

    def generate_data(self, data_dir, tmp_dir, task_id=-1):
        with open(f"{data_dir}/vocab.own", "w") as file:
            file.write(self.word)
        examples = ({"targets": [n, *self.word.encode()]} for n in range(9))
        generator_utils.generate_files(examples, self.training_filepaths(data_dir, 2, True))


@pytest.mark.parametrize("problem", [Packed, OwnGenerateData])
def test_any_shards_without_a_manifest_are_compared_with_their_source(folders, caplog, problem):
    folders.generate(problem(), seed=1)
    (folders.data / f"{problem.name}.manifest.json").unlink()
    before = folders.snapshot()
    folders.generate(problem())
    assert "up to date" in caplog.text and "cannot be checked" not in caplog.text
    with pytest.raises(UserError, match="do not hold the examples"):
        folders.generate(problem("cat"))
    assert folders.snapshot() == before


def test_what_an_interrupted_original_left_is_neither_read_nor_changed(folders):
    folders.data.mkdir()
    leftover = folders.data / "words-unshuffled-train-00000-of-00003.incomplete"
    leftover.write_bytes(b"half")
    folders.generate(Words())
    assert (leftover.read_bytes(), len(folders.ids(Words()))) == (b"half", 30)


def test_a_problem_that_borrows_its_data_deletes_nothing(folders):
    folders.generate(Words())
    before = folders.snapshot()
    borrower = Words()
    borrower.generate_data = lambda *_: None
    folders.generate(borrower)
    assert folders.snapshot() == before


def test_absent_data_and_newer_formats_are_explained(folders):
    with pytest.raises(UserError, match=r"No train data.*t2t-datagen --problem=words"):
        folders.ids(Words())
    folders.generate(Words())
    with pytest.raises(UserError, match="no test split"):
        folders.ids(Words(), "test")
    (folders.data / "words.manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="newer t2t"):
        folders.ids(Words())


def test_folder_names_are_not_patterns(folders, tmp_path):
    folders.data = tmp_path / "data [1]*"
    folders.generate(Words())
    assert len(folders.ids(Words())) == 30


@pytest.mark.filterwarnings("ignore:.*fork")
def test_tasks_run_apart_give_what_they_give_together(folders):
    folders.generate(Tasks(), processes=2)
    together = folders.ids(Tasks())
    assert [one["targets"][0] for one in together] == [0, 1, 2]
    with pytest.raises(UserError, match="new folder"):
        folders.generate(Tasks(), task_id=0)

    shutil.rmtree(folders.data)
    folders.generate(Tasks(), task_id=range(2), processes=1)
    with pytest.raises(UserError, match="tasks-train-00002-of-00003"):
        folders.ids(Tasks())
    folders.generate(Tasks(), task_id=2)
    assert folders.ids(Tasks()) == together
