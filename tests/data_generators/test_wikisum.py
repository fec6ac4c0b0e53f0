import json
import shutil
from pathlib import Path

import pytest

import t2t
from t2t.bin import datagen
from t2t.data_generators.datasets.wikisum import corpus, examples, problems
from t2t.data_generators.datasets.wikisum.citations import cited_urls, url_key
from t2t.data_generators.datasets.wikisum.clones import without_clones
from t2t.data_generators.datasets.wikisum.paragraphs import rank_reference_paragraphs
from t2t.data_generators.problem import default_model_hparams
from t2t.errors import UserError
from t2t.io.pages import text_from_html
from t2t.text import hub_tokenizers
from t2t.text.subword_encoder import SubwordTextEncoder
from tests.data_generators import toy_wiki
from tests.pretrained.tiny import FIXTURES as PRETRAINED

FIXTURE = Path(__file__).parent / "wikisum_fixture"  # See tools/make_wikisum_fixture.py.
INPUTS, ORIGINAL = (
    json.loads((FIXTURE / f"{n}.json").read_bytes()) for n in ("inputs", "original")
)
NAME = "wikisum_commoncrawl"
SPLITS = ("train", "eval", "test")


def skipped(folders, name=NAME):
    return json.loads((folders.data / f"{name}.manifest.json").read_text())["skipped"]


def test_pages_give_the_originals_text():
    for url, html in INPUTS["pages"].items():
        # It takes the DOCTYPE for text.
        assert text_from_html(html) == ORIGINAL["texts"][url].removeprefix("html\n")


@pytest.mark.parametrize("form", ["warc", "wet"])
def test_a_dump_and_a_crawl_give_the_originals_examples(folders, form):
    articles = {
        one["title"]: "\n".join(f"== {h} ==\n{text}" if h else text for h, text in one["sections"])
        + "".join(f"<ref>{url}</ref>" for url in one["cites"])
        for one in INPUTS["articles"]
    }
    records = [
        toy_wiki.response(url, html.encode())
        if form == "warc"
        else toy_wiki.record("conversion", url, ORIGINAL["texts"][url].encode(), "text/plain")
        for url, html in INPUTS["pages"].items()
    ]
    (folders.tmp / "crawl").write_bytes(b"".join(records))
    dump = toy_wiki.write_dump(folders.tmp / "dump", articles)
    folders.data.mkdir()
    shutil.copy(FIXTURE / "vocabulary", folders.data / f"vocab.{NAME}.32768")
    folders.generate(toy_wiki.problem(source=dump, crawl=f"{folders.tmp}/crawl"), processes=1)
    found = [one for split in SPLITS for one in folders.ids(NAME, split)]
    assert len(found) == 3
    assert sorted(found, key=repr) == sorted(ORIGINAL["examples"], key=repr)
    reasons = {"articles whose references were not found": 1, "articles without a lead": 1}
    assert skipped(folders) == reasons


def test_rare_title_words_outrank_common_ones():
    lines = [f"We saw the {words} on that day." for words in ("fog", "sea", "sea sea", "Otter")]
    ranked = rank_reference_paragraphs("Sea otter", ["\n".join(lines), lines[1]], normalize=False)
    assert ranked == [lines[3], lines[2], lines[1], lines[1], lines[0]]


@pytest.mark.parametrize(
    ("title", "other", "about", "menu"),
    [
        (
            "Калан",
            "Море у берега было в тот день тихим.",
            "Калан живёт в море и ест морских ежей.",
            "Главная. Поиск.",
        ),
        (
            "海獭",
            "今天的天气很好，我们去公园散步。",
            "海獭生活在北太平洋沿岸的水域里。",
            "首页 登录",
        ),
        ("ऊदबिलाव", "आज का मौसम बहुत ही अच्छा है।", "ऊदबिलाव पानी में रहने वाला जानवर है।", "खोज।"),
        ("นาก", "วันที่สิบเอ็ดมีฝนที่เชียงใหม่ตลอดทั้งวัน", "นากทะเลอาศัยอยู่ตามชายฝั่งมหาสมุทรแปซิฟิก", "หน้าแรก"),
        (
            "Rái cá",
            "Hôm nay trời rất đẹp và ấm áp.",
            "Rái cá sống ở vùng biển lạnh giá.",
            "Tìm kiếm.",
        ),
    ],
)
def test_pages_in_other_scripts_are_kept_and_ranked(title, other, about, menu):
    page = "\n".join([menu, other, about])
    assert rank_reference_paragraphs(title, [page], normalize=False) == [about, other]


def test_a_clone_has_over_half_the_words_of_a_section():
    words = [f"word{number}" for number in range(40)]
    sections = ["Otters swim.", "Lutra lutra", " ".join(words)]
    half, more = (", ".join(words[count::-1]).upper() for count in (19, 20))
    kept = [half, "Otters, or Lutra lutra, swim."]
    assert without_clones([*kept, more, "Menu\nOtters swim! Log in"], sections) == kept


def test_a_page_that_only_shares_characters_is_no_clone():
    section = "海獭生活在北太平洋沿岸的水域里，主要以海胆和各种贝类为食，常常仰面漂浮。"
    pages = [section[::-1], f"首页\n{section[:-3]}"]
    assert without_clones(pages, ["海獭是动物。", section]) == pages[:1]


def test_datagen_drops_and_counts_clones(folders):
    articles, pages = toy_wiki.encyclopedia()
    pages["http://example.org/town0"] = "<p>A mirror says that Town0 is a town.</p>"
    articles["Echo"] = "A mirror says.<ref>http://example.org/town0</ref>"
    dump = toy_wiki.write_dump(folders.tmp / "dump", articles)
    crawl = toy_wiki.write_crawl(folders.tmp / "crawl", pages)
    folders.generate(toy_wiki.problem(source=dump, crawl=crawl), processes=1)
    inputs = [one[0] for split in SPLITS for one in folders.texts(NAME, split)]
    assert len(inputs) == 40 and not any("mirror" in text for text in inputs)
    assert skipped(folders) == {
        "pages that copy their article": 2,
        "articles whose references all copy them": 1,
    }


@pytest.mark.parametrize("model", ["t5", "bart"])
def test_a_pretrained_vocabulary_encodes_the_text_as_a_user_would_type_it(model):
    vocab = hub_tokenizers.read(str(PRETRAINED / model))
    sections = [("", "The dog runs.\nIt sits."), ("Park", "A cat.")]
    sections = [examples.WikipediaSection(*one) for one in sections]
    page = "A cat sits in the park.\nThe  Dog runs in the park."
    found = examples.encode_example("Dog", sections, [page], vocab)
    typed = "Dog | The Dog runs in the park. A cat sits in the park."
    assert found["inputs"] == [*vocab.encode(typed), 1]
    assert found["targets"] == [*vocab.encode("The dog runs. It sits. == Park == A cat."), 1]
    assert found["section_boundaries"][0] == len(vocab.encode("The dog runs. It sits."))


def test_inputs_end_with_the_paragraph_that_reaches_the_limit(monkeypatch):
    monkeypatch.setattr(examples, "MAX_INPUT_IDS", 20)
    vocab, lead = SubwordTextEncoder(FIXTURE / "vocabulary"), examples.WikipediaSection("", "x")
    ids = examples.encode_example("A", [lead], ["It was a long and warm day."] * 9, vocab)["inputs"]
    assert vocab.decode(ids[:-1]) == "a<EOT>it was a long and warm day . "


@pytest.mark.parametrize(
    ("wikitext", "paths"),
    [
        ("<ref>[http://x/a. Title]</ref> [http://x/link Site] <REF name=n>See http://x/b.", "a. b"),
        ("<ref name=n /> http://x/a <!-- <ref>http://x/b</ref> --><references/>", ""),
        ("<ref>{{cite|url = http://x/a|archive-url=http://x/b|chapter-url=http://x/c}}", "a c"),
        ("* {{cite book\n|url=http://x/a\n|website=http://x/b}}", "a"),
        (
            "<ref>''http://x/a?b=1&amp;c=2&copy=3'' (http://x/b) http://x/(c)",
            "a?b=1&c=2&copy=3 b (c)",
        ),
        ("<ref>http://x/b ftp://x/c https://www.x/b/#top http://x/a</ref>", "b a"),
    ],
)
def test_citations_are_in_refs_and_url_parameters(wikitext, paths):
    assert cited_urls(wikitext) == [f"http://x/{path}" for path in paths.split()]


def test_spellings_of_a_url_match_and_other_pages_do_not():
    assert url_key("http://X.org:80/café#a") == url_key("https://www.x.org/caf%C3%A9/")
    assert len({url_key(f"http://x.org/{rest}") for rest in ("a", "A", "a?b", "%E9", "%E8")}) == 5


def test_articles_meet_their_references_and_keep_their_split(folders, monkeypatch):
    options = toy_wiki.write_sources(folders.tmp)
    folders.generate(toy_wiki.problem(**options), processes=2)
    by_split = [folders.texts(NAME, split) for split in SPLITS]
    assert all(by_split) and sum(map(len, by_split)) == 40
    for inputs, _, targets in by_split[0]:
        title = targets.split()[0]
        assert inputs.startswith(f"{title}<EOT>the {title} has") and "the world has" in inputs
        assert " is a town . == history == the past has" in targets and "references" not in targets
    assert skipped(folders) == {
        "articles that cite no URL": 1,
        "articles whose references were not found": 1,
    }

    monkeypatch.setattr(problems, "_DUMP_BYTES_PER_SHARD", 1000)
    monkeypatch.setattr(corpus, "_MAX_CRAWL_JOBS", 2)
    folders.generate(toy_wiki.problem(**options), processes=1, seed=1)
    assert len(toy_wiki.problem().data_files(str(folders.data), "eval")) == 2
    targets = [[one[2] for one in folders.texts(NAME, split)] for split in SPLITS]
    assert targets == [[one[2] for one in split] for split in by_split]


def test_the_lead_section_problem_cuts_the_same_data(folders, caplog):
    options = toy_wiki.write_sources(folders.tmp)
    folders.generate(toy_wiki.problem(f"{NAME}_lead_section", **options), processes=1)
    folders.generate(toy_wiki.problem(**options))
    assert "up to date" in caplog.text
    hparams = default_model_hparams().replace(max_input_seq_length=5)
    for name, ending in [(NAME, "== history =="), (f"{NAME}_lead_section", "is a town .<EOS>")]:
        problem = toy_wiki.problem(name)
        example = next(iter(problem.dataset("eval", str(folders.data), hparams=hparams)))
        assert ending in problem.feature_info["targets"].encoder.decode(example["targets"].numpy())
        assert len(example["inputs"]) == 5


@pytest.mark.slow
def test_a_pretrained_model_brings_its_vocabulary_and_gets_the_problems_defaults(folders):
    run = folders.tmp / "run"
    scores = t2t.train(
        problem=f"{NAME}_lead_section", **toy_wiki.write_sources(folders.tmp), generate_data=True,
        data_dir=folders.data, output_dir=run, warm_start_from=PRETRAINED / "byt5",
        hparams="max_target_seq_length=9", train_steps=1, xla_compile=False,
    )  # fmt: skip
    assert "rouge_L" in scores
    assert all(" | The Town" in one[0] for one in folders.texts(NAME))
    search = {"max_input_size": 256, "min_length": 9, "no_repeat_ngram_size": 3}
    model = t2t.load(run)
    assert model.defaults == search and model.experiment.hparams.max_input_seq_length == 256
    export = t2t.export(output_dir=run, format="ctranslate2", decode_hparams="min_length=0")
    assert t2t.load(export).defaults.items() >= (search | {"min_length": 0}).items()


def test_a_pretrained_vocabulary_must_spell_the_articles(folders):
    without_digits = str(PRETRAINED / "t5")
    options = toy_wiki.write_sources(folders.tmp)
    problem = toy_wiki.problem(**options, pretrained_vocabulary=without_digits)
    with pytest.raises(UserError, match="of the characters in the articles"):
        folders.generate(problem, processes=1)


def test_only_pages_that_are_nowhere_else_are_fetched(folders, site, capsys):
    served, url = site
    articles, pages = toy_wiki.encyclopedia(url[:-1], count=12)
    dump = toy_wiki.write_dump(folders.tmp / "dump", articles)
    common = {f"{url}common": pages.pop(f"{url}common")}
    crawl = toy_wiki.write_crawl(folders.tmp / "crawl", common, parts=1)
    flags = ["--problem=wikisum_web", f"--data_dir={folders.data}", f"--tmp_dir={folders.tmp}"]
    flags += [f"--source={dump}", "--fetch_references", "--seconds_between_requests=0.001"]
    flags += ["--num_concurrent_processes=1"]

    assert datagen.COMMAND.main(flags) == 2
    log = capsys.readouterr().err
    assert "0 of the 13 cited URLs" in log and "13 pages that are at private addresses" in log
    assert "GET" not in log

    flags += ["--allow_private_addresses", f"--crawl={crawl}"]
    for batch, requests, failures in [(list(pages)[2:], 12, 2), (list(pages)[:2], 2, None)]:
        for page in batch:
            (served / page.removeprefix(url)).mkdir()
            (served / page.removeprefix(url) / "index.html").write_text(pages[page], "utf-8")
        assert datagen.COMMAND.main(flags) == 0
        log = capsys.readouterr().err
        assert log.count("GET /town") == requests + len(batch)  # Each folder redirects once.
        assert "/common" not in log
        assert skipped(folders, "wikisum_web").get("pages that have the status 4xx") == failures
    inputs = [one[0] for split in SPLITS for one in folders.texts("wikisum_web", split)]
    assert len(inputs) == 12 and all("<EOT>the town" in text for text in inputs)


def test_missing_or_unrelated_sources_are_explained(folders):
    options = toy_wiki.write_sources(folders.tmp)
    other = toy_wiki.write_crawl(folders.tmp / "other", {"http://example.org/x": "X"}, parts=1)
    for changes, message in [
        ({"crawl": None}, "needs --source, a MediaWiki XML dump, and --crawl"),
        ({"crawl": "absent*"}, r"--crawl=absent\* matches no file"),
        ({"crawl": options["source"]}, "no WARC or WET file"),
        ({"crawl": other}, "0 of the 42 cited URLs were found"),
    ]:
        with pytest.raises(UserError, match=message):
            folders.generate(toy_wiki.problem(**options | changes), processes=2)
    assert not list(folders.data.glob("[!.]*"))


def test_the_old_import_names_lead_here():
    from tensor2tensor.data_generators.wikisum import html, utils, wikisum

    assert wikisum.WikisumWeb is problems.WikisumWeb and wikisum.EOT == "<EOT>"
    assert wikisum.rank_reference_paragraphs is rank_reference_paragraphs
    assert utils.filter_paragraph(wikisum._normalize_text(html.get_text_from_html("<p>Too short.")))
