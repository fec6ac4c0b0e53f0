import gzip
import hashlib
import json
import os
import shutil
import types
import zipfile

import pytest

from t2t import registry
from t2t.data_generators import translate
from t2t.data_generators.datasets import multi30k, translate_ende, translate_enzh
from t2t.errors import UserError
from t2t.io import download
from t2t.text.subword_encoder import SubwordTextEncoder
from tests.data_generators import translation_layouts as layouts

QUICK = """
translate_encs_wmt32k translate_ende_wmt_clean_pc_clean32k translate_enfr_wmt32k_packed
translate_enro_wmt_characters translate_enzh_wmt8k
""".split()


def compiled(tmp, corpora, to_clean=None):
    stem = translate.compile_data(str(tmp), corpora, "all", to_clean)
    with open(f"{stem}.lang1") as first, open(f"{stem}.lang2") as second:
        return list(zip(first.read().split("\n"), second.read().split("\n"), strict=True))[:-1]


@pytest.fixture(scope="module")
def archives(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archives")
    return folder, layouts.write_archives(shared, folder)


@pytest.fixture
def published(archives, site, folders, monkeypatch):
    """Serves each corpus from loopback in place of its host. Returns the pairs in each."""
    folder, url = site
    shutil.copytree(archives[0], folder, dirs_exist_ok=True)
    for name in ("cwmt.tgz", "UNv1.0.en-zh.tar.gz"):  # Which users fetch by hand.
        shutil.move(folder / name, folders.tmp)
    transfer = download._transfer
    monkeypatch.setattr(
        download, "_transfer", lambda real, *rest: transfer(url + os.path.basename(real), *rest)
    )
    return archives[1]


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.full)
        for name in layouts.problem_names()
        if name != layouts.WITHOUT_ORIGINAL
    ],
)
def test_vocabularies_and_examples_are_the_originals(published, folders, caplog, name):
    folders.generate(name)
    expected = json.loads(layouts.DIGESTS.read_text())[name]
    assert layouts.digests(registry.problem(name), folders.data) == expected
    folders.generate(name)
    assert "up to date" in caplog.text


def test_wmt18_adds_the_press_releases(published, folders):
    folders.generate(layouts.WITHOUT_ORIGINAL)
    rows = translate_ende._ENDE_TRAIN_DATASETS + translate_ende._ENDE_RAPID_TRAIN_DATASET
    pairs = [tuple(map(str.strip, pair)) for _, names in rows for pair in published[names]]
    assert folders.texts(layouts.WITHOUT_ORIGINAL) == sorted(filter(all, pairs))


def test_chinese_goes_on_without_the_corpora_that_need_a_registration(published, folders, caplog):
    (folders.tmp / "cwmt.tgz").unlink()
    folders.generate("translate_enzh_wmt32k")
    assert "without cwmt.tgz" in caplog.text and "without UN" not in caplog.text
    texts = folders.texts("translate_enzh_wmt32k")
    assert len(texts) == 2 * (layouts.PAIRS_A_CORPUS + 1)
    assert published[translate_enzh._UN_TRAIN_DATASETS[0][1]][0] in texts


def test_a_users_problem_learns_its_vocabulary_from_a_zipped_tmx(shared, folders):
    class Memory(translate.TranslateProblem):
        name = "memory"
        approx_vocab_size = 3000
        dataset_splits = ({"split": "train", "shards": 1},)

        def source_data_files(self, dataset_split):
            path = str(shared / "data/wmt/tmx/all.en-zh.tmx.zip")
            return [[path, ("tmx", "all.en-zh.tmx", "zh", "en")]]

    folders.generate(Memory())
    texts = folders.texts(Memory())
    assert len(texts) == 3071 and ("并伴有发热症状", "and along with a fever") in texts
    assert "'symptoms_'" in (folders.data / "vocab.memory.3000.subwords").read_text()


def test_only_the_named_kinds_are_cleaned(folders):
    (folders.tmp / "a.tsv").write_text("no capital\tx\nOne. Two.\tEins. Zwei.\n")
    corpora = [["", ("tsv", 0, 1, "a.tsv")]]
    assert compiled(folders.tmp, corpora, ["tsv"]) == [("One.", "Eins."), ("Two.", "Zwei.")]
    assert compiled(folders.tmp, corpora, ["txt", "tmx"])[0] == ("no capital", "x")
    with pytest.raises(UserError, match="datatypes_to_clean is 'tsv'"):
        compiled(folders.tmp, corpora, "tsv")


def test_a_student_trains_on_the_teachers_output_with_its_vocabulary(folders):
    class Student(translate.TranslateDistillProblem):
        name = "student"
        dataset_splits = ({"split": "train", "shards": 1},)
        use_vocab_from_other_problem = translate_ende.TranslateEndeWmt8k()

        def source_data_files(self, dataset_split):
            return str(folders.tmp)

    texts = {"inputs": "a dog", "gold": "ein Hund", "prediction": "ein Köter"}
    for name, text in texts.items():
        (folders.tmp / name).write_text(text + "\n")
    path = folders.data / "vocab.translate_ende_wmt8k.8192.subwords"
    with pytest.raises(UserError, match=f"teacher's to {path}"):
        folders.generate(Student())
    teacher = SubwordTextEncoder.build_from_generator(texts.values(), 50)
    teacher.store_to_file(path)
    folders.generate(Student())
    inputs, gold, prediction = ([*teacher.encode(text), 1] for text in texts.values())
    stored = {"inputs": inputs, "targets": gold, "dist_targets": prediction}
    assert folders.ids(Student()) == [stored]
    (read,) = Student().dataset("train", str(folders.data)).as_numpy_iterator()
    assert {k: list(v) for k, v in read.items()} == {"inputs": inputs, "targets": prediction}


def test_each_kind_of_corpus_is_downloaded_and_joined(folders, site):
    folder, url = site
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("a/x.en", "one\n\nthree\n")
        archive.writestr("a/x.de.gz", gzip.compress(b"eins\r\nzwei\r\ndrei"))
        archive.writestr("t/1.tsv.gz", gzip.compress(b"id\tvier\tfour\nshort\n"))
    (folder / "b.tsv.gz").write_bytes(gzip.compress("five\tfünf\n".encode()))
    for language, text in [("en", "six"), ("de", "sechs")]:
        sgm = f'<refset>\n<doc docid="d">\n<seg id="1">{text}</seg>\n</doc>\n</refset>\n'
        (folders.tmp / f"{language}.sgm").write_text(sgm)
    corpora = [
        [url + "a.zip", ("a/x.en", "a/x.de.gz")],
        [url + "a.zip", ("tsv", 2, 1, "t/*.gz")],
        [url + "b.tsv.gz", ("tsv", 0, 1, "b.tsv")],
        ["", ("en.sgm", "de.sgm")],
    ]
    words = zip("one three four five six".split(), "eins drei vier fünf sechs".split(), strict=True)
    assert compiled(folders.tmp, corpora) == list(words)


def test_real_sgm_files_give_their_plain_text(shared, folders):
    stem = shared / "data/wmt/sgm/newstest2014-deen"
    pairs = compiled(folders.tmp, [["", (f"{stem}-src.en.sgm", f"{stem}-ref.de.sgm")]])
    plain = (shared / "data/wmt/news/eng-deu/newstest2014.eng").read_text().splitlines()
    assert len(pairs) == 3003 and pairs[0][0] in plain


def test_a_replaced_archive_is_read_anew(folders):
    for word in ["old", "newer"]:
        with zipfile.ZipFile(folders.tmp / "a.zip", "w") as archive:
            archive.writestr("x", word)
        assert compiled(folders.tmp, [["http://127.0.0.1:1/a.zip", ("x", "x")]]) == [(word, word)]
    with pytest.raises(UserError, match=r"a\.zip holds no y"):
        compiled(folders.tmp, [["http://127.0.0.1:1/a.zip", ("x", "y")]])


def test_files_that_the_original_compiled_are_used_and_kept(folders, caplog):
    (folders.tmp / "all.lang1").write_text("a\n")
    (folders.tmp / "all.lang2").write_text("b\n")
    assert compiled(folders.tmp, [["", ("absent", "absent")]]) == [("a", "b")]
    assert "t2t did not write" in caplog.text


def test_compiled_files_that_differ_from_their_corpora_are_refused(folders):
    for name, text in {"all.lang1": "a\n", "all.lang2": "b\n", "en": "a\n", "de": "b\n"}.items():
        (folders.tmp / name).write_text(text)
    assert compiled(folders.tmp, [["", ("en", "de")]]) == [("a", "b")]
    (folders.tmp / "de").write_text("newer\n")
    with pytest.raises(UserError, match="differ from the corpora"):
        compiled(folders.tmp, [["", ("en", "de")]])
    assert (folders.tmp / "all.lang2").read_text() == "b\n"


@pytest.mark.parametrize(
    ("names", "message"),
    [(("a", "b"), "a has 1, and .*b has 2"), (("a", "c"), "Cannot find"), (("tmx", "a"), "TMX")],
)
def test_a_bad_corpus_leaves_nothing_compiled(folders, names, message):
    (folders.tmp / "a").write_text("1\n")
    (folders.tmp / "b").write_text("1\n2\n")
    with pytest.raises(UserError, match=message):
        compiled(folders.tmp, [["", names]])
    assert not list(folders.tmp.glob("*lang*"))


def test_the_decode_hook_gives_uncased_bleu(tmp_path):
    (tmp_path / "reference").write_text("Ein Hund rennt über die Wiese\n")
    (tmp_path / "output").write_text("ein hund rennt über die Straße\n")
    settings = types.SimpleNamespace(decode_reference=None, decode_to_file=tmp_path / "output")
    (hook,) = translate_ende.TranslateEndeWmt8k().decode_hooks
    assert hook(types.SimpleNamespace(decode_hparams=settings)) == {}
    settings.decode_reference = tmp_path / "reference"
    expected = 100 * (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25
    assert hook(types.SimpleNamespace(decode_hparams=settings)) == {"BLEU": pytest.approx(expected)}


def test_multi30k_checksums_are_those_of_the_published_files(shared):
    found = {path.name: path.read_bytes() for path in (shared / "data/multi30k").iterdir()}
    assert {k: hashlib.sha256(v).hexdigest() for k, v in found.items()} == multi30k.CHECKSUMS


def test_multi30k_is_downloaded_checked_and_split(shared, folders, site, monkeypatch, caplog):
    folder, url = site
    monkeypatch.setattr(multi30k, "BASE_URL", url)
    monkeypatch.delenv("T2T_ALLOW_CHECKSUM_MISMATCH")
    for name in multi30k.CHECKSUMS:
        shutil.copyfile(shared / "data/multi30k" / name.replace("train", "val"), folder / name)
    name = "translate_ende_multi30k"
    with pytest.raises(UserError, match=r"train\.en\.gz: its SHA-256"):
        folders.generate(name)
    for path in folder.glob("train*"):
        shutil.copy(path, folders.tmp)
    with pytest.raises(UserError, match=r"(?s)train\.en\.gz.*--allow_checksum_mismatch"):
        folders.generate(name)
    monkeypatch.setenv("T2T_ALLOW_CHECKSUM_MISMATCH", "1")
    folders.generate(name)
    assert [len(folders.ids(name, split)) for split in ("eval", "test")] == [1014, 1000]
    shutil.rmtree(folders.tmp)
    folders.generate(name)
    assert "up to date" in caplog.text
