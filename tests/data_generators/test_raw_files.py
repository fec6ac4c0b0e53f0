"""Where raw files are looked for, and which of them are trusted."""

import io
import tarfile

import pytest

from t2t.bin import datagen


@pytest.fixture(autouse=True)
def checksums_count(monkeypatch):
    monkeypatch.delenv("T2T_ALLOW_CHECKSUM_MISMATCH", raising=False)


@pytest.mark.parametrize(
    ("problem", "archive"),
    [
        ("sentiment_imdb", "aclImdb_v1.tar.gz"),
        ("sentiment_sst_binary", "SST-2.zip"),
        ("image_cifar10", "cifar-10-binary.tar.gz"),
        ("image_mnist", "train-images-idx3-ubyte.gz"),
        ("translate_ende_wmt8k", "training-parallel-nc-v13.tgz"),
    ],
)
def test_an_archive_that_is_not_the_published_one_is_refused(tmp_path, capsys, problem, archive):
    for name in (archive, "train-labels-idx1-ubyte.gz"):
        (tmp_path / name).write_bytes(b"another file")
    flags = [f"--problem={problem}", f"--data_dir={tmp_path}/data", f"--tmp_dir={tmp_path}"]
    assert datagen.COMMAND.main(flags) == 2
    assert f"{archive} is not the file from http" in capsys.readouterr().err


def test_another_archive_is_used_when_asked(tmp_path):
    with tarfile.open(tmp_path / "aclImdb_v1.tar.gz", "w:gz") as tar:
        for folder in ("train/pos", "train/neg", "test/pos", "test/neg"):
            for number in range(20):
                text = f"A review in {folder}, number {number}.".encode()
                member = tarfile.TarInfo(f"aclImdb/{folder}/{number}_1.txt")
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text))
    flags = ["--problem=sentiment_imdb_characters", f"--tmp_dir={tmp_path}"]
    asking = [f"--data_dir={tmp_path}/first", "--allow_checksum_mismatch"]
    assert datagen.COMMAND.main([*flags, *asking]) == 0
    assert datagen.COMMAND.main([*flags, f"--data_dir={tmp_path}/second"]) == 2


def test_raw_files_are_looked_for_in_the_users_cache(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("T2T_CACHE_DIR", str(tmp_path / "cache"))
    assert datagen.COMMAND.main(["--problem=text2text_tmpdir", f"--data_dir={tmp_path}/data"]) == 2
    assert f"{tmp_path}/cache/datagen" in capsys.readouterr().err
