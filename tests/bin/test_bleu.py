import os
import tracemalloc

import pytest
import sacrebleu
from tensorboard.compat.proto.event_pb2 import Event

from t2t.bin.bleu import COMMAND
from t2t.io.tfrecord import read_records
from t2t.metrics import bleu_curve
from t2t.metrics.bleu_files import bleu_wrapper

REFERENCE = "The lamp was lit in 2018.\nShips pass by at night\n"
PERFECT = "BLEU_uncased = 100.00\nBLEU_cased = 100.00\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref").write_text(REFERENCE)
    (tmp_path / "out").mkdir()

    def run(*arguments, status=0):
        assert COMMAND.main(arguments) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


def sgm(tag, *documents):
    body = "".join(
        f'<doc sysid="{s}" docid="{d}"><seg id="1">{t}</seg></doc>\n' for s, d, t in documents
    )
    return f"<{tag}>\n{body}</{tag}>\n"


def events(folder):
    records = [record for path in sorted(folder.glob("events*")) for record in read_records(path)]
    return [event for event in map(Event.FromString, records) if event.summary.value]


@pytest.mark.parametrize(
    "content",
    [
        REFERENCE.rstrip(),
        REFERENCE.replace("\n", " \n"),
        REFERENCE + "\n \n",
        "\ufeff" + REFERENCE.replace("\n", "\r\n"),
        sgm("tstset", *zip("ss", "ab", REFERENCE.splitlines(), strict=True)),
    ],
)
def test_the_form_of_a_file_does_not_count(run, tmp_path, content):
    (tmp_path / "hyp").write_bytes(content.encode())
    assert run("--translation=hyp", "--reference=ref") == PERFECT


def test_the_marks_of_joined_files_change_no_score(tmp_path):
    (tmp_path / "ref").write_text("The dog is asleep now.\n" * 2)
    (tmp_path / "hyp").write_bytes("The dog is asleep now.\n".encode("utf-8-sig") * 2)
    assert bleu_wrapper(tmp_path / "ref", tmp_path / "hyp") == pytest.approx(1)


def test_decomposed_accents_match_composed_ones(tmp_path):
    (tmp_path / "ref").write_text("Le phare est allum\u00e9\n", "utf-8")
    (tmp_path / "hyp").write_text("Le phare est allume\u0301\n", "utf-8")
    assert bleu_wrapper(tmp_path / "ref", tmp_path / "hyp") == 1


@pytest.mark.parametrize(
    ("reference", "translation", "tokenizer"),
    [
        ("灯塔在夜里为船只指路。", "灯塔在晚上为船只指路。", "zh"),
        ("请先安装 Python 和 Git 再运行", "请先安装 Python 和 Git 然后运行", "zh"),
        ("灯台は夜に船を導きます。", "灯台は夜に船を案内します。", "char"),
        ("등대는 밤에 배를 안내한다.", "등대가 밤에 배를 안내합니다.", "char"),
        ("ประภาคารนำทางเรือในเวลากลางคืน", "ประภาคารนำทางเรือตอนกลางคืน", "char"),
        ("ខ្ញុំចូលចិត្តអានសៀវភៅ", "ខ្ញុំចូលចិត្តទិញសៀវភៅ", "char"),
        ("ຂ້ອຍມັກອ່ານປຶ້ມ", "ຂ້ອຍມັກຊື້ປຶ້ມ", "char"),
        ("ကျွန်တော်စာအုပ်ဖတ်တယ်", "ကျွန်တော်စာအုပ်ဝယ်တယ်", "char"),
        ("ང་དཔེ་ཆ་ཀློག་གི་ཡོད།", "ང་དཔེ་ཆ་ཉོ་གི་ཡོད།", "char"),
    ],
)
def test_the_tokenizer_suits_the_script_and_is_named(
    run, tmp_path, reference, translation, tokenizer
):
    (tmp_path / "ref").write_text(reference, "utf-8")
    (tmp_path / "hyp").write_text(translation, "utf-8")
    expected = sacrebleu.corpus_bleu([translation], [[reference]], tokenize=tokenizer).score
    printed = run("--translation=hyp", "--reference=ref", "--bleu_variant=cased")
    assert printed == f"Tokenizer: {tokenizer}\nBLEU_cased = {expected:6.2f}\n"
    assert bleu_wrapper("ref", "hyp", case_sensitive=True) == pytest.approx(expected / 100)
    assert run("--translation=ref", "--reference=ref").endswith(PERFECT)


def test_a_few_foreign_names_leave_the_tokenizer_alone(run, tmp_path):
    (tmp_path / "ref").write_text(REFERENCE + "The ship sails from 上海 to กรุงเทพ\n", "utf-8")
    assert run("--translation=ref", "--reference=ref") == PERFECT


def test_perfect_terms_of_few_characters_score_100(run, tmp_path):
    (tmp_path / "ref").write_text("灯塔\n船\n", "utf-8")
    assert run("--translation=ref", "--reference=ref") == "Tokenizer: zh\n" + PERFECT


def test_a_curve_keeps_to_one_tokenizer(run, tmp_path):
    (tmp_path / "ref").write_text("灯塔在夜里为船只指路。", "utf-8")
    (tmp_path / "out/t-1").write_text("灯塔在晚上为船只指路。", "utf-8")
    arguments = "--translations_dir=out", "--reference=ref", "--event_dir=events"
    run(*arguments)
    assert events(tmp_path / "events")[-1].summary.value[0].simple_value > 50
    assert "used the tokenizer zh" in run(*arguments, "--tokenize=t2t", status=2)


def test_wmts_xml_is_scored_by_its_segments(run, tmp_path):
    first, second = ["Ships pass by at night", "The lamp & bell are old"], "Boats pass by at night"
    found = ["Boats pass by at dawn", "The lamp & bell are new"]
    (tmp_path / "set.xml").write_text("""<?xml version="1.0"?>
<dataset id="test"><collection id="general">
  <doc id="suite" testsuite="x"><src lang="de"><p><seg id="1">Nein</seg></p></src>
    <hyp system="s"><p><seg id="1">no</seg></p></hyp></doc>
  <doc id="a"><src lang="de"><p><seg id="1">Schiffe</seg></p></src>
    <ref translator="A"><p><seg id="1">Ships pass by at night</seg></p></ref>
    <ref translator="B"><p><seg id="1">Boats pass by at night</seg></p></ref>
    <hyp system="s"><p><seg id="1">Boats pass by at dawn</seg></p></hyp></doc>
  <doc id="b"><src lang="de"><p><seg id="1">Lampe</seg></p></src>
    <ref translator="A"><p><seg id="1">The lamp &amp; bell are old</seg></p></ref>
    <hyp system="s"><p><seg id="1">The lamp &amp; bell are new</seg></p></hyp></doc>
</collection></dataset>""")
    expected = sacrebleu.corpus_bleu(found, [first, [second, None]]).score
    (tmp_path / "scored").write_text("\n".join(found))
    (tmp_path / "all").write_text("\n".join(["no", *found]))
    for name in ("set.xml", "scored", "all"):
        printed = run(f"--translation={name}", "--reference=set.xml", "--tokenize=13a")
        assert printed.endswith(f"BLEU_cased = {expected:6.2f}\n")


def test_memory_does_not_grow_with_the_files(run, tmp_path):
    def peak(count):
        lines = (f"ship {n} passes lamp {n + 1}\n" for n in range(count))
        (tmp_path / "ref").write_text("".join(lines))
        tracemalloc.start()
        try:
            assert "100.00" in run("--translation=ref", "--reference=ref", "--bleu_variant=cased")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # Imports and compiles.
    assert peak(4000) < 2 * peak(1000)


def test_sgml_is_aligned_by_ids_and_may_hold_several_references(run, tmp_path):
    one, two = REFERENCE.splitlines()
    references = [("A", "a", one), ("A", "b", "no"), ("B", "b", two), ("B", "a", "no")]
    (tmp_path / "ref.sgm").write_text(sgm("refset", *references))
    (tmp_path / "hyp.sgm").write_text(sgm("tstset", ("s", "b", two), ("s", "a", one)))
    assert run("--translation=hyp.sgm", "--reference=ref.sgm") == PERFECT
    assert "2 systems" in run("--translation=ref.sgm", "--reference=ref", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--translation=short --reference=ref", "ref has 2 lines, but short has 1"),
        ("--translation=empty --reference=ref", "empty is empty"),
        ("--translation=absent --reference=ref", "Cannot read absent"),
        ("--translation=ref", "Give --reference"),
        ("--reference=ref", "either"),
        ("--reference=ref --translation=ref --translations_dir=out", "either"),
        ("--reference=ref --translations_dir=out", "Give --event_dir"),
        ("--reference=ref --translations_dir=absent --event_dir=e", "no folder absent"),
    ],
)
def test_mistakes(run, tmp_path, arguments, message):
    (tmp_path / "short").write_text("one line\n")
    (tmp_path / "empty").touch()
    assert message in run(*arguments.split(), status=2)


def test_a_folder_becomes_a_curve_and_a_rerun_adds_only_what_is_new(run, tmp_path):
    for time, name in enumerate(["t-900", "t-1000", "t-1000.targets", "notes"], start=5000):
        (tmp_path / "out" / name).write_text(REFERENCE.upper() if time == 5000 else REFERENCE)
        os.utime(tmp_path / "out" / name, (time, time))
    arguments = "--translations_dir=out", "--reference=ref", "--event_dir=events", "--tag_suffix=_4"
    run(*arguments)
    found = events(tmp_path / "events")
    assert [(e.step, e.wall_time) for e in found] == [(0, 5000), (900, 5000), (1000, 5001)]
    scores = [{v.tag: v.simple_value for v in event.summary.value} for event in found]
    assert [score["BLEU_uncased_4"] for score in scores] == [0, 100, 100]
    assert scores[1]["BLEU_cased_4"] < 20

    (tmp_path / "out/t-2000").write_text(REFERENCE)
    run(*arguments)
    assert [event.step for event in events(tmp_path / "events")] == [0, 900, 1000, 2000]
    assert (tmp_path / "events/last_evaluated_step.txt").read_text() == "2000\n"

    run(*arguments, "--event_dir=late", "--min_steps=1000", "--bleu_variant=cased")
    assert [(e.step, len(e.summary.value)) for e in events(tmp_path / "late")] == [
        (1000, 1),
        (2000, 1),
    ]


def test_waiting_for_a_folder_and_its_files(run, tmp_path, monkeypatch):
    clock = [0.0]

    def sleep(seconds):
        clock[0] += seconds
        for step, due in ((1, 50), (2, 100), (3, 170)):
            if clock[0] >= due:
                (tmp_path / "later").mkdir(exist_ok=True)
                (tmp_path / f"later/t-{step}").write_text(REFERENCE)

    monkeypatch.setattr(bleu_curve.time, "sleep", sleep)
    monkeypatch.setattr(bleu_curve.time, "monotonic", lambda: clock[0])
    arguments = "--translations_dir=later", "--reference=ref", "--event_dir=events"
    run(*arguments, "--wait_minutes=1", "--noreport_zero")
    assert [event.step for event in events(tmp_path / "events")] == [1, 2]


WMT15 = "bleu_wmt15/newstest2015-100sents-enru-"
WMT22 = "bleu_wmt22/generaltest2022.en-de."


@pytest.mark.parametrize(
    ("translation", "references", "tokenize", "published"),
    [
        ("bleu_wmt15/google.ru", ["bleu_wmt15/ref.ru"], "none", 23.17),
        (WMT15 + "google.ru.sgm", [WMT15 + "ref.ru.sgm"], "13a", 23.18),
        (WMT22 + "hyp.OpenNMT.de", [WMT22 + "ref.A.de"], "13a", 35.6851),
        (WMT22 + "hyp.OpenNMT.de", [WMT22 + "ref.A.de", WMT22 + "ref.B.de"], "13a", 48.3994),
        (WMT22 + "hyp.PROMT.de", [WMT22 + "ref.A.de"], "13a", 36.1167),
        (WMT22 + "hyp.PROMT.de", [WMT22 + "ref.A.de", WMT22 + "ref.B.de"], "13a", 48.9722),
    ],
)
def test_published_scores(run, shared, translation, references, tokenize, published):
    folder = shared / "data/wmt"
    arguments = [f"--reference={folder / name}" for name in references]
    arguments += [f"--translation={folder / translation}", f"--tokenize={tokenize}"]
    assert run(*arguments, "--bleu_variant=cased") == f"BLEU_cased = {published:6.2f}\n"


def test_the_originals_scores(run, shared):
    folder = shared / "data/wmt"
    reference, translation = folder / "bleu_wmt15/ref.ru", folder / "bleu_wmt15/google.ru"
    printed = run(f"--reference={reference}", f"--translation={translation}")
    assert printed == "BLEU_uncased =  25.88\nBLEU_cased =  24.86\n"
    score = bleu_wrapper(folder / f"{WMT22}ref.A.de", folder / f"{WMT22}hyp.OpenNMT.de")
    assert score == pytest.approx(0.3718699, abs=1e-7)


def test_chrf_has_a_curve_too(run, tmp_path):
    (tmp_path / "out" / "model-5").write_text(REFERENCE)
    flags = ["--translations_dir=out", "--reference=ref", "--event_dir=events", "--noreport_zero"]
    run(*flags, "--metrics=chrf", "--tag_suffix=_dev")
    found = [
        (event.step, one) for event in events(tmp_path / "events") for one in event.summary.value
    ]
    assert [(step, one.tag, one.simple_value) for step, one in found] == [(5, "chrF_dev", 100)]
