"""A run folder and an export hold the files that a custom encoder reads, and no others."""

import shutil

import pytest

import t2t
from t2t.bin import datagen, exporter, trainer

pytestmark = pytest.mark.slow

CODE = """
import os
from t2t import registry
from t2t.data_generators import text_problems
from t2t.text.text_encoder import TextEncoder


class Words(TextEncoder):
    def __init__(self, folder):
        super().__init__()
        with open(os.path.join(folder, "vocab.words")) as file:
            self.words = ["", "", *file.read().split()]
        self.synonyms = {}
        if os.path.exists(path := os.path.join(folder, "synonyms.txt")):
            with open(path) as file:
                self.synonyms = dict(line.split() for line in file)

    @property
    def vocab_size(self):
        return len(self.words)

    def encode(self, s):
        return [self.words.index(self.synonyms.get(word, word)) for word in s.split()]

    def decode(self, ids, strip_extraneous=False):
        return " ".join(self.words[id_] for id_ in ids)


@registry.register_problem
class OwnWords(text_problems.Text2TextProblem):
    is_generate_per_split = True
    dataset_splits = [{"split": split, "shards": 1} for split in ("train", "eval")]

    def feature_encoders(self, data_dir):
        return dict.fromkeys(["inputs", "targets"], Words(data_dir))

    def generate_encoded_samples(self, data_dir, tmp_dir, dataset_split):
        return [{"inputs": [2, 3, 1], "targets": [3, 1]}] * 4
"""


@pytest.fixture
def train(tmp_path, forget_usr_dirs):
    (tmp_path / "own_words").mkdir()
    (tmp_path / "own_words/__init__.py").write_text(CODE)

    def run(name, words, *flags):
        (data := tmp_path / f"{name}-data").mkdir(exist_ok=True)
        files = {"vocab.words": words, "synonyms.txt": "hound dog", "vocab.of_a_client": "secret"}
        for file, text in (files | {"other.model": "secret"}).items():
            (data / file).write_text(text)
        names = [f"--t2t_usr_dir={tmp_path}/own_words", "--problem=own_words", f"--data_dir={data}"]
        assert datagen.COMMAND.main([*names, f"--tmp_dir={tmp_path}/tmp"]) == 0
        names += ["--model=transformer", "--hparams_set=transformer_test", "--schedule=train"]
        return trainer.COMMAND.main(
            [*names, f"--output_dir={tmp_path / name}", "--train_steps=0", *flags]
        )

    return run


def test_only_the_files_that_it_reads_are_kept(train, tmp_path):
    assert train("run", "dog cat") == 0
    shutil.rmtree(tmp_path / "run-data")
    flags = [f"--output_dir={tmp_path}/run", f"--export_dir={tmp_path}/export"]
    assert exporter.COMMAND.main([*flags, "--format=ctranslate2"]) == 0
    for folder in (tmp_path / "run", tmp_path / "export"):
        kept = sorted(path.name for path in folder.glob("**/vocabulary/*"))
        assert kept == ["synonyms.txt", "vocab.words"]
        assert t2t.load(folder).experiment.encoders["inputs"].encode("hound") == [2]


def test_its_tokens_are_matched_in_a_warm_start_and_checked_on_resuming(train, tmp_path):
    assert train("old", "dog cat") == 0
    assert train("new", "cat dog", f"--warm_start_from={tmp_path}/old") == 0
    old, new = (t2t.load(tmp_path / name).score(["dog"], ["cat"]) for name in ("old", "new"))
    assert new == pytest.approx(old, abs=1e-5)
    assert train("old", "cat dog") == 2
