import bz2
import json
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t import registry
from t2t.data_generators.datasets import lm1b, ptb, wiki_lm, wiki_text
from t2t.errors import T2TError, UserError
from tests.data_generators import real_layouts
from tests.io.dumps import dump, page

ORIGINAL = json.loads(real_layouts.DIGESTS.read_text())


@pytest.mark.parametrize("name", [name for name in ORIGINAL if "_lm1b" in name])
def test_lm1b_gives_the_originals_examples(name, shared, folders, site, monkeypatch):
    folder, url = site
    real_layouts.lm1b(shared, folder)
    monkeypatch.setattr(lm1b, "CORPUS_URL", f"{url}{real_layouts.LM1B}.tar.gz")
    monkeypatch.setattr(lm1b, "WORDS_URL", url + real_layouts.WORDS)
    folders.generate(name)
    assert real_layouts.digests(name, folders.data) == ORIGINAL[name]


@pytest.mark.parametrize("name", [name for name in ORIGINAL if "_wiki" in name])
def test_wikipedia_gives_the_originals_examples(name, shared, folders, site, monkeypatch):
    folder, url = site
    real_layouts.wiki(shared, folder)
    mixed = wiki_lm.LanguagemodelDeEnFrRoWiki64k
    for file, drive_id in [*mixed.train_names_ids, *mixed.eval_names_ids, *mixed.test_names_ids]:
        (folder / file).rename(folder / drive_id)
    monkeypatch.setattr(wiki_lm, "DRIVE_URL", url)
    folders.generate(name)
    assert real_layouts.digests(name, folders.data) == ORIGINAL[name]


def test_ptb_characters_are_the_originals_with_a_test_split(shared, folders, site, monkeypatch):
    folder, url = site
    real_layouts.ptb(shared, folder)
    monkeypatch.setattr(ptb, "PTB_URL", url + "simple-examples.tgz")
    name = "languagemodel_ptb_characters"
    folders.generate(name)
    found = real_layouts.digests(name, folders.data)
    assert found.keys() == {"train", "dev", "test"}
    assert all(found[split] == ORIGINAL[name][split] for split in ("train", "dev"))


def test_ptb_characters_count_as_in_papers(shared):
    natural_text = registry.problem("languagemodel_ptb_characters").natural_text
    lines = (shared / "data/ptb/ptb.char.test.txt").read_text().strip().splitlines()
    texts = [natural_text(" ".join([*line.split(), "<EOS>"])) for line in lines]
    assert sum(len(text.split()) + 1 for text in texts) == 82_430
    assert sum(len(text) + 1 for text in texts) == 442_423


def lay_out_lm1b(folder, words):
    (folder / "news.en-00001-of-00100").write_text("the  rare dog\n")
    (folder / "news.en-00000-of-00100").write_text("held out\n")
    (folder / "news.en.heldout-00000-of-00050").write_text("The dog\n")
    (folder / "vocab-2016-09-10.txt.en").write_text(words)


def test_lm1b_replaces_unknown_words_and_says_when_it_is_partial(folders, caplog):
    lay_out_lm1b(folders.tmp, "<S>\r\nthe\r\ndog\r\n")
    name = "languagemodel_lm1b_characters"
    folders.generate(name)
    assert folders.texts(name) == [("the UNK dog",)]
    assert folders.texts(name, "eval") == [("UNK dog",)]
    assert "has 1 of the benchmark's 99 training files" in caplog.text


@pytest.mark.parametrize("words", ["", "the 9\ndog 3\n"])
def test_another_word_list_is_refused(folders, words):
    lay_out_lm1b(folders.tmp, words)
    with pytest.raises(UserError, match="not the benchmark's vocabulary"):
        folders.generate("languagemodel_lm1b_characters")


def test_lines_are_joined_under_the_limit(tmp_path):
    lines = ["one two", "three", "four five six", "x" * 20, "tiny", "seven eight nine ten", "end"]
    (tmp_path / "text").write_text("\n".join(lines))
    joined = wiki_text.concat_generator(str(tmp_path / "text"), 20, low_threshold=4)
    assert [one["targets"] for one in joined] == ["one two three", "four five six"]


def test_generators_are_mixed_in_turn():
    assert "".join(wiki_text.mix_generators(["abc", "", iter("d"), "ef"])) == "adebfc"


@given(st.lists(st.text("ab", min_size=1), min_size=2), st.integers())
def test_the_targets_fill_the_blanks_of_the_inputs(words, seed):
    random.seed(seed)
    inputs, targets = wiki_text.random_deinterleave(" ".join(words))
    runs = (run for run in targets.split("X") if run.strip())
    assert "X" in inputs and "X" in targets
    assert " ".join(next(runs) if word == "X" else word for word in inputs.split()).split() == words


def test_a_dump_is_split_by_article_and_loses_no_prose(folders):
    paragraph = " ".join(f"word{number}" for number in range(200))
    pages = [page(f"T{n}", f"'''Lead''' {n}.\n== Empty ==\n== Part ==\nText.") for n in range(23)]
    source = folders.tmp / "any name"
    source.write_text(dump(*pages, page("Long", paragraph), page("Bare", "{{stub}}")))
    problem = registry.problem("languagemodel_wiki_dump")
    problem.source, problem.vocab_size = str(source), 100
    folders.generate(problem)
    train, dev, test = (folders.texts(problem.name, split) for split in ("train", "eval", "test"))
    assert dev == [("T1 Lead 1. Part Text.",), ("T21 Lead 21. Part Text.",)]
    assert test == [("T2 Lead 2. Part Text.",), ("T22 Lead 22. Part Text.",)]
    assert max(len(text) for (text,) in train) < 512
    rest = " ".join(text for (text,) in train if not text.startswith("T"))
    assert sorted(rest.split()) == sorted(["Long", *paragraph.split()])


def test_a_languages_dump_stands_in_for_its_text_files(shared, folders):
    source = shared / "data/wiki/dumps/enwiki-table-markup.xml.bz2"
    shutil.copy(source, folders.tmp)
    (folders.tmp / source.stem).write_bytes(bz2.decompress(source.read_bytes()))
    (folders.tmp / "enwikibooks-pages.xml").write_text("Not a dump of this wiki.")
    problem = registry.problem("languagemodel_en_wiki32k")
    assert problem.source_files(str(folders.tmp)) == [str(folders.tmp / source.stem)]
    texts = [one["targets"] for one in problem.generate_samples("", str(folders.tmp), "train")]
    assert texts[0].startswith("Constructive vote of no confidence The constructive vote")
    assert len(set(texts)) == len(texts) and 3000 < max(map(len, texts)) < 4096


def test_a_dumps_large_alphabet_leaves_room_for_words(folders):
    text = " ".join(f"{chr(0x4E00 + number)} harbour" for number in range(8200))
    (source := folders.tmp / "dump").write_text(dump(page("T", text)))
    problem = registry.problem("languagemodel_wiki_dump")
    problem.source = str(source)
    folders.generate(problem)
    encoder = problem.feature_encoders(str(folders.data))["targets"]
    assert len(encoder.encode("harbour")) == 1 and encoder.vocab_size > 12_000


def test_a_vanished_file_points_to_the_dumps(folders, site, monkeypatch):
    monkeypatch.setattr(wiki_lm, "DRIVE_URL", site[1])
    with pytest.raises(T2TError, match="rowiki-latest-pages-articles"):
        folders.generate("languagemodel_ro_wiki32k")
    with pytest.raises(UserError, match="needs --source"):
        folders.generate("languagemodel_wiki_dump")


def test_the_old_import_names():
    from tensor2tensor.data_generators import generator_utils, ice_parsing, lm1b, wiki_lm

    assert generator_utils.random_deinterleave is wiki_text.random_deinterleave
    assert wiki_lm.concat_generator is wiki_text.concat_generator
    assert wiki_lm.mix_generators is wiki_text.mix_generators
    assert lm1b.LanguagemodelLm1b8kPacked().packed_length == 256
    assert ice_parsing.ParsingIcelandic16k().targeted_vocab_size == 256
