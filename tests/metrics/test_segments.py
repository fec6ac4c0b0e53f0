"""chrF and the paired bootstrap, held to sacreBLEU."""

import random
import re

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from t2t.bin.bleu import COMMAND
from t2t.metrics import segments
from t2t.metrics.corpus import TEXT_METRICS, higher_is_better

WORDS = {
    "13a": "The lamp, was lit in 2018. Ships pass by at night über Äpfel 3,5 (so)".split(),
    "zh": "我们 今天 在 北京 看到 很多 船 经过 ， 灯 亮 了 。 2018 年 DNA".split(),
}


@pytest.fixture(params=[("13a", 1), ("13a", 2), ("zh", 2)], ids=str)
def corpus(request, tmp_path, monkeypatch):
    """Writes two systems of nearly one quality, and returns the tokenizer and all texts."""
    (tokenizer, count), rng = request.param, random.Random(0)
    words, space = WORDS[tokenizer], " " * (tokenizer != "zh")
    truth = [rng.choices(words, k=rng.randint(1, 12)) for _ in range(61)]

    def noisy(share):
        return [
            space.join(rng.choice(words) if rng.random() < share else word for word in line)
            for line in truth
        ]

    texts = {"new": noisy(0.2), "old": noisy(0.23)} | {f"ref{n}": noisy(0.1) for n in range(count)}
    texts["new"][3] = ""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(segments, "_SEGMENTS_PER_CHUNK", 25)
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n\n", encoding="utf-8")
    return tokenizer, texts.pop("new"), texts.pop("old"), texts


def run(capsys, *arguments, status=0):
    assert COMMAND.main(arguments) == status
    output = capsys.readouterr()
    return output.err if status else output.out


def test_chrf_is_sacrebleus(corpus, capsys):
    _, new, _, references = corpus
    flags = ["--translation=new", *(f"--reference={name}" for name in references)]
    line = f"chrF = {CHRF().corpus_score(new, list(references.values())).score:6.2f}\n"
    assert run(capsys, *flags, "--metrics=chrF") == line
    assert run(capsys, *flags, "--metrics=bleu,chrf") == run(capsys, *flags) + line
    expected = CHRF().corpus_score(new, [references["ref0"]]).score
    assert TEXT_METRICS["chrf"](new, references["ref0"]) == expected
    assert higher_is_better("chrf")


def test_the_paired_bootstrap_is_sacrebleus(corpus, capsys, monkeypatch):
    tokenizer, new, old, references = corpus
    monkeypatch.delenv("SACREBLEU_SEED", raising=False)
    metrics = {"BLEU": BLEU(tokenize=tokenizer), "chrF2": CHRF()}
    systems = [("old", old), ("new", new)]
    _, results = PairedTest(systems, metrics, list(references.values()), "bs")()
    flags = ["--translation=new", "--baseline=old", "--metrics=bleu,chrf", "--bleu_variant=cased"]
    flags += [f"--tokenize={tokenizer}", *(f"--reference={name}" for name in references)]
    for name, line in zip(metrics, run(capsys, *flags).splitlines(), strict=True):
        baseline, system = results[name]
        *found, p_value = map(float, re.findall(r"-?\d+\.\d+", line))
        expected = [x for one in (system, baseline) for x in (one.score, one.mean, one.ci)]
        assert found == pytest.approx([*expected, system.score - baseline.score], abs=0.0051)
        assert 0.002 < p_value == round(system.p_value, 4)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref").write_text("The lamp was lit in 2018.\nShips pass by at night\n")
    (tmp_path / "new").write_text("The lamp was on in 2018.\nShips pass by at dawn\n")
    (tmp_path / "short").write_text("The lamp was lit in 2018.\n")


def test_a_system_does_not_differ_from_itself(files, capsys):
    output = run(capsys, "--translation=new", "--baseline=new", "--reference=ref")
    assert output.count("difference +0.00, p = 1.0000\n") == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--translation=new --metrics=bleu,crhf", "not 'crhf'. Did you mean chrf?"),
        ("--translation=new --metrics=", "--metrics takes bleu and chrf"),
        ("--translation=new --baseline=short", "short has 1 lines"),
        ("--translation=new --baseline=new --baseline=ref", "more than once"),
        ("--translations_dir=. --baseline=new", "one --translation"),
    ],
)
def test_mistakes_are_named(files, capsys, flags, message):
    assert message in run(capsys, "--reference=ref", *flags.split(), status=2)
