import json
import zipfile

import pytest
from hypothesis import given

from t2t import registry
from t2t.data_generators import ice_parsing
from t2t.data_generators.datasets import icepahc
from t2t.data_generators.problem import default_model_hparams
from t2t.errors import UserError
from t2t.io.treebank import parse_trees
from tests.data_generators import real_layouts
from tests.io.test_treebank import TREES

PAIRS, TREEBANK = "parsing_icelandic16k", "parsing_icepahc"
SPLITS = ("train", "eval", "test")


def text(*words):
    return "".join(f"( (NP (N-N {word}-lemma)) (ID X,.1))\n\n" for word in words)


def sentences(folders, name=TREEBANK, splits=SPLITS):
    return [" ".join(words for words, _ in folders.texts(name, split)) for split in splits]


def test_pairs_give_the_originals_examples(shared, folders):
    real_layouts.pairs(shared, folders.tmp)
    folders.generate(PAIRS)
    original = json.loads(real_layouts.DIGESTS.read_text())
    assert real_layouts.digests(PAIRS, folders.data) == original[PAIRS]

    problem = registry.problem(PAIRS)
    hparams = problem.get_hparams(default_model_hparams().replace(data_dir=str(folders.data)))
    assert (hparams.input_space_id, hparams.target_space_id) == (18, 19)
    assert hparams.vocab_size["targets"] == max(256, hparams.vocabulary["targets"].vocab_size)
    assert problem.eval_metrics()[0] == "bracket_f1"
    assert "bracket_f1" not in registry.problem(f"{PAIRS}_rev").eval_metrics()


def test_the_character_generator_gives_bytes(tmp_path):
    (tmp_path / "parsing_dev.pairs").write_bytes("\ufeffá \tn\r\nno tab\r\n".encode())
    examples = ice_parsing.tabbed_parsing_character_generator(str(tmp_path), False)
    assert list(examples) == [{"inputs": [0xC3 + 2, 0xA1 + 2, 1], "targets": [ord("n") + 2, 1]}]


def test_missing_files_are_named(folders):
    with pytest.raises(UserError, match=r"Put parsing_train\.pairs and parsing_dev\.pairs"):
        folders.generate(PAIRS)
    (folders.tmp / "parsing_train.pairs").write_text("a\tNP n /NP\n")
    with pytest.raises(UserError, match=r"Cannot find .*parsing_dev\.pairs"):
        folders.generate(PAIRS)


def test_a_tree_is_flattened_without_what_is_not_in_the_text():
    [tree] = parse_trees(
        """( (IP-IMP=1 (CODE {COM:a note}) (VBI Far$-fara) (NP-SBJ (PRO-N $ðu-þú))
            (PP-2 (P til-til) (NP (NPR-G Vestur-Eyja-vestur-ey)
                (CP-REL (WNP-1 0) (C 0) (IP-SUB (NP-SBJ *T*-1)))))
            (, ---) (NP (N-A hús$-hús) (D-A $ið-hinn) (NUM 0-0)) (. -)) (ID A,.1))""".split("\n"),
        "FILE",
    )
    words, tokens = map(" ".join, icepahc.flatten(tree))
    assert words == "Farðu til Vestur-Eyja - húsið 0 -"
    assert tokens == "IP-IMP vbi+pro-n PP p NP npr-g /NP /PP , NP n-a+d-a num /NP . /IP-IMP"


@given(TREES)
def test_any_tree_flattens_to_a_tag_a_word(tree):
    words, tokens = icepahc.flatten(tree)
    closing = sum(token.startswith("/") for token in tokens)
    assert all(words) and len(tokens) == len(words) + 2 * closing


def test_the_corpus_is_downloaded_and_whole_texts_are_held_out(
    shared, folders, site, monkeypatch, caplog
):
    folder, url = site
    monkeypatch.setattr(icepahc, "ICEPAHC_URL", url + "master.zip")
    with zipfile.ZipFile(folder / "master.zip", "w") as archive:
        for path in (shared / "data/icepahc").glob("18[38]*"):
            archive.write(path, f"icecorpus-master/finished/{path.name}")
        archive.writestr("icecorpus-master/parsing/draft.psd", "(unfinished")
    folders.generate(TREEBANK)
    assert "Holding out 1883.voggur.nar-fic.psd for development, and 1888" in caplog.text
    train, dev, test = (folders.texts(TREEBANK, split) for split in SPLITS)
    assert (len(train), len(dev), len(test)) == (161, 130, 625)
    assert dict(dev)["Hann gekk raulandi upp allt strætið ."] == (
        "IP-MAT NP-SBJ pro-n /NP-SBJ vbdi IP-PPL vag /IP-PPL rp "
        "NP-DIR q-a n-a+d-a /NP-DIR . /IP-MAT"
    )
    assert not any("$" in words or "*" in words for words, _ in train + dev + test)


def test_other_texts_are_held_out_by_name_in_both_problems(folders):
    with zipfile.ZipFile(folders.tmp / "icepahc-v0.9.zip", "w") as archive:
        for name in "abcd":
            archive.writestr(f"icepahc-v0.9/psd/{name}.psd", text(name) + "( (META (CODE x)))")
    folders.generate(TREEBANK)
    assert sentences(folders) == ["a b", "c", "d"]
    folders.generate(PAIRS)
    assert sentences(folders, PAIRS, SPLITS[:2]) == ["a b", "c"]


def test_the_end_of_a_single_text_is_held_out(folders):
    (folders.tmp / "one.psd").write_text(text(*"abcdefghij"), encoding="utf-16")
    folders.generate(TREEBANK)
    assert sentences(folders) == ["a b c d e f g h", "i", "j"]


def test_an_empty_text_is_refused(folders):
    (folders.tmp / "one.psd").touch()
    with pytest.raises(UserError, match=r"one\.psd holds no trees"):
        folders.generate(TREEBANK)
