import gzip
import shutil
import tarfile
import zipfile

import pytest

from t2t import registry
from t2t.data_generators.datasets import cmudict, ptb, sst_binary
from t2t.data_generators.problem import default_model_hparams
from t2t.errors import UserError

PTB = "languagemodel_ptb10k"


def test_ptb_reserves_its_ids_and_counts_one_eos_per_line(shared, folders):
    folders.generate(PTB, tmp=shared / "data/ptb")
    words = (folders.data / "vocab.lmptb.10000").read_text().split()
    assert words[:4] == ["<pad>", "<EOS>", "the", "<unk>"] and len(words) == 10_001
    examples = [one["targets"] for one in folders.ids(PTB, "test")]
    assert sum(map(len, examples)) == 82_430  # The count that papers divide by.
    assert all(ids[-1] == 1 and min(ids[:-1]) > 1 for ids in examples)


def test_an_old_ptb_vocabulary_keeps_its_ids_with_a_warning(shared, folders, caplog):
    old = shared / "reference/data/ptb"
    assert len(folders.texts(PTB, "eval", old)) == 3370
    assert "'the' is taken for padding" in caplog.text

    folders.data.mkdir()
    shutil.copy(old / "vocab.lmptb.10000", folders.data)
    for part in ("train", "valid", "test"):
        shutil.copy(shared / "data/ptb/ptb.valid.txt", folders.tmp / f"ptb.{part}.txt")
    folders.generate(PTB)
    assert folders.ids(PTB, "eval") == folders.ids(PTB, "eval", old)


def test_ptb_characters_come_from_the_real_archive(folders, site, tmp_path, monkeypatch):
    folder, url = site
    monkeypatch.setattr(ptb, "PTB_URL", url + "simple-examples.tgz")
    with tarfile.open(folder / "simple-examples.tgz", "w:gz") as tar:
        for part in ("train", "valid", "test"):
            (tmp_path / "member").write_text(f" a _ {' '.join(part)} \n")
            tar.add(tmp_path / "member", f"./simple-examples/data/ptb.char.{part}.txt")
    folders.generate("languagemodel_ptb_characters")
    assert folders.texts("languagemodel_ptb_characters", "eval") == [("a _ v a l i d <EOS>",)]
    with pytest.raises(UserError, match="no _rev"):
        folders.texts("languagemodel_ptb_characters_rev")


def test_sst_gives_the_originals_examples(shared, folders, site, monkeypatch):
    folder, url = site
    monkeypatch.setattr(sst_binary, "SST2_URL", url + "SST-2.zip")
    with zipfile.ZipFile(folder / "SST-2.zip", "w") as archive:
        for part in ("train", "dev"):
            archive.write(shared / "data/sst2/dev.tsv", f"SST-2/{part}.tsv")
    name = "sentiment_sst_binary_characters"
    folders.generate(name)
    assert folders.ids(name, "eval") == folders.ids(name, "eval", shared / "reference/data/sst")
    folders.generate("sentiment_sst_binary")
    assert folders.texts("sentiment_sst_binary") == folders.texts(name)


@pytest.mark.parametrize(
    ("content", "message"),
    [("index\tsentence\n", "header"), ("sentence\tlabel\nfine\t1\nodd\t2\n", "line 3")],
)
def test_other_files_are_not_taken_for_sst(folders, content, message):
    for part in ("train", "dev"):
        (folders.tmp / f"{part}.tsv.gz").write_bytes(gzip.compress(content.encode()))
    with pytest.raises(UserError, match=message):
        folders.generate("sentiment_sst_binary")


def test_cmudict_is_split_by_word_and_has_no_stress(folders):
    pytest.importorskip("cmudict")
    folders.generate("g2p_cmudict")
    train, dev, test = (folders.texts("g2p_cmudict", split) for split in ("train", "eval", "test"))
    assert len(dict(dev)) == len(dev) > 2000 and len(dict(test)) == len(test) > 12_000
    assert len(set(train)) == len(train) > len(dict(train)) > 100_000
    words = [word for split in (train, dev, test) for word in dict(split)]
    assert len(set(words)) == len(words)
    assert {("hello", "HH AH L OW"), ("aalborg", "AO L B AO R G")} <= {*train, *dev, *test}
    assert cmudict.split_of("keeter") == "eval"

    problem = registry.problem("g2p_cmudict")
    hparams = problem.get_hparams(default_model_hparams().replace(data_dir=str(folders.data)))
    assert hparams.vocab_size == {"inputs": 31, "targets": 41}
    letters = hparams.vocabulary["inputs"]
    assert letters.encode("HeLLo") == letters.encode("hello") == [9, 6, 13, 13, 16]
    assert problem.eval_metrics()[:2] == ["token_error_rate", "sequence_error_rate"]
