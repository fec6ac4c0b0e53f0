import io
import shutil
import tarfile

import pytest

from t2t.data_generators.datasets import imdb
from t2t.io import example, tfrecord
from t2t.text.subword_encoder import SubwordTextEncoder


@pytest.fixture
def publish(site, monkeypatch):
    folder, url = site
    monkeypatch.setattr(imdb.SentimentIMDB, "URL", url + "aclImdb_v1.tar.gz")

    def publish(reviews):
        with tarfile.open(folder / "aclImdb_v1.tar.gz", "w:gz") as tar:
            for number, (part, text) in enumerate(reviews):
                info = tarfile.TarInfo(f"aclImdb/{part}/{number}_7.txt")
                info.size = len(text.encode())
                tar.addfile(info, io.BytesIO(text.encode()))

    return publish


def test_labels_come_from_the_folders_and_unlabelled_reviews_are_left_out(folders, publish):
    parts = ["train/pos", "train/neg", "train/unsup", "test/pos", "test/neg"]
    publish([(part, f"{part}\x85<br />more ") for part in parts])
    name = "sentiment_imdb_characters"
    folders.generate(name)
    for split, part in [("train", "train"), ("eval", "test")]:
        expected = [(f"{part}/{label}\x85<br />more", label) for label in ("neg", "pos")]
        assert folders.texts(name, split) == expected


def test_real_reviews_give_the_records_that_the_original_wrote(shared, folders, publish):
    theirs = shared / "data/t2t_original/third_party/sentiment_imdb"
    (vocabulary,) = theirs.rglob("vocab.sentiment_imdb.*")
    (shard,) = theirs.rglob("sentiment_imdb-train-*")
    records = [example.parse(record) for record in tfrecord.read_records(shard)][:200]
    decode = SubwordTextEncoder(vocabulary).decode
    reviews = [(["neg", "pos"][one["targets"][0]], decode(one["inputs"][:-1])) for one in records]
    publish([(f"{part}/{label}", text) for part in ("train", "test") for label, text in reviews])
    folders.data.mkdir()
    shutil.copy(vocabulary, folders.data)
    folders.generate("sentiment_imdb")
    found = folders.ids("sentiment_imdb")
    assert sorted(found, key=lambda one: one["inputs"]) == sorted(
        records, key=lambda one: one["inputs"]
    )
