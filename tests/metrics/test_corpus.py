import json
from pathlib import Path

import numpy as np
import pytest
import sacrebleu

from t2t.errors import UserError
from t2t.metrics.answers import answer_scores
from t2t.metrics.bleu import Bleu
from t2t.metrics.corpus import ID_METRICS, TEXT_METRICS, higher_is_better
from t2t.metrics.perplexity import count_units

ORIGINAL = json.loads((Path(__file__).parent / "fixtures/original_scores.json").read_text("utf-8"))


@pytest.mark.parametrize("case", ORIGINAL["texts"])
@pytest.mark.parametrize("variant", ["cased", "uncased"])
def test_bleu_equals_the_originals(case, variant):
    segments = zip(case["hypotheses"], case["references"], strict=True)
    score = Bleu("t2t", variant == "cased").corpus_score(segments)
    assert score / 100 == pytest.approx(case[variant], abs=1e-6)


def test_the_metric_bleu_is_sacrebleus_default():
    hypotheses, references = (ORIGINAL["texts"][0][key] for key in ("hypotheses", "references"))
    expected = sacrebleu.corpus_bleu(hypotheses, [references]).score
    assert TEXT_METRICS["bleu"](hypotheses, references) == expected > 1


@pytest.mark.parametrize(("name", "expected"), ORIGINAL["ids"]["scores"].items())
def test_id_metrics_equal_the_originals_and_ignore_padding(name, expected):
    hypotheses, references = ORIGINAL["ids"]["hypotheses"], ORIGINAL["ids"]["references"]
    padded = np.array([row + [0] * (12 - len(row)) for row in references])
    assert ID_METRICS[name](hypotheses, padded) == pytest.approx(expected, abs=1e-6)


def test_error_rates():
    hypotheses = ["K AE T", "D  AO G ", "", "B ER D Z"]
    references = ["K AH T", "D AO G", "AY", "B ER D"]
    assert TEXT_METRICS["token_error_rate"](hypotheses, references) == 3 / 10
    assert TEXT_METRICS["sequence_error_rate"](hypotheses, references) == 3 / 4
    assert ID_METRICS["edit_distance"]([[2, 3, 4, 0], [5]], [[3, 4, 0], [6, 7]]) == 3 / 4


@pytest.mark.parametrize("metric", [*TEXT_METRICS.values(), *ID_METRICS.values()])
def test_empty_and_unequal_corpora(metric):
    assert metric([], []) == metric([""], [""]) == 0
    with pytest.raises(ValueError, match=r"shorter|sizes"):
        metric(["", ""], [""])


def test_only_tokenizers_that_need_no_download():
    with pytest.raises(UserError, match="13a"):
        Bleu("flores200")


def test_directions():
    higher = "accuracy bleu neg_log_perplexity rouge_L_fscore metrics-error_task/targets/accuracy"
    lower = "loss losses/extra edit_distance token_error_rate rmse negative_log_likelihood"
    assert all(map(higher_is_better, higher.split()))
    assert not any(map(higher_is_better, lower.split()))


def test_rouge_of_text_counts_stemmed_words():
    found, wanted = ["The dogs barked loudly."], ["the dog often barks"]
    scores = [TEXT_METRICS[name](found, wanted) for name in ("rouge_1", "rouge_2", "rouge_L")]
    assert scores == pytest.approx([75, 100 / 3, 75])


@pytest.mark.parametrize(
    "text",
    [
        "灯塔在夜里为船只指路。",
        "灯台は夜に船を導きます。",
        "ประภาคารนำทางเรือในเวลากลางคืน",
        "등대는 밤에 배를 안내한다.",
        "Маяк ночью ведёт корабли.",
        "दीपस्तंभ रात में राह दिखाता है।",
        "old lamp",
    ],
)
@pytest.mark.parametrize("name", ["bleu", "rouge_1", "rouge_2", "rouge_L"])
def test_perfect_output_scores_100_in_any_script(name, text):
    assert TEXT_METRICS[name]([text], [text]) == pytest.approx(100)


def test_rouge_keeps_accents_and_vowel_signs():
    rouge = TEXT_METRICS["rouge_1"]
    assert rouge(["Où est la côte"], ["Ou\u0300 est la côté"]) == pytest.approx(75)
    assert rouge(["दिन काम"], ["दान काम"]) == pytest.approx(50)


def test_word_error_rate_counts_characters_unless_the_text_is_segmented():
    rate = TEXT_METRICS["word_error_rate"]
    assert rate(["灯塔在晚里为船只指路"], ["灯塔在夜里为船只指路"]) == 1 / 10
    assert rate(["灯塔 在 晚上 指路"], ["灯塔 在 夜里 指路"]) == 1 / 4


def test_answers_overlap_by_characters_in_chinese():
    found = answer_scores(["北京大学。", "上海"], [["北京大学"], ["上海港口"]])
    assert found == pytest.approx({"exact_match": 50, "f1": 100 * (1 + 2 / 3) / 2})


def test_word_perplexity_counts_the_characters_of_unspaced_text():
    text = "灯塔在夜里用GPS指路"
    assert count_units([*map(ord, text), 1], lambda ids: "".join(map(chr, ids))).words == 10
