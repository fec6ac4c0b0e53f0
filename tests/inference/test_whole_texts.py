"""Nothing of a text is lost: paragraphs, long inputs and outputs, and the ends of prefixes."""

import itertools
import json
import shutil

import pytest

import t2t
from t2t.bin import datagen, decoder, trainer
from t2t.errors import UserError

pytestmark = pytest.mark.slow

COUNTING = " ".join(map("".join, itertools.product("bcdfghjklmnp", "aeiouyqrstv")))  # 132 words.
PAIRS = {
    "A cat sings.": "Eine Katze, die singt.",
    "A dog runs.": "Ein Hund rennt.",
    "Birds sit.": "Vögel sitzen.",
    "Birds sleep.": "鸟在睡觉。",
    "Müller waits.": "Müller wartet.",
    "Count.": COUNTING,
}
PARAGRAPH = "A dog runs. A cat sings. Birds sit. A dog runs."
TRANSLATION = "Ein Hund rennt. Eine Katze, die singt. Vögel sitzen. Ein Hund rennt."


def train(toy, folder, problem, steps, *flags, **texts):
    for name, lines in texts.items():
        (folder / name).write_text("".join(f"{one}\n" for one in lines), encoding="utf-8")
    data = [f"--problem={problem}", f"--data_dir={folder / 'data'}"]
    named = [f"--{name}={folder / name}" for name in texts]
    assert datagen.COMMAND.main([*data, *named, *flags]) == 0
    more = [f"--train_steps={steps}", "--schedule=train"]
    hparams = "batch_size=400,layer_prepostprocess_dropout=0,attention_dropout=0,relu_dropout=0"
    assert trainer.COMMAND.main(toy.flags(folder / "run", *data, *more, hparams=hparams)) == 0
    return folder / "run"


def train_pairs(toy, folder, pairs, steps):
    sources, targets = zip(*pairs * 60, strict=True)
    dev = {"dev_source": ["A bird."], "dev_target": ["Ein Vogel."]}
    return train(toy, folder, "parallel_text", steps, source=sources, target=targets, **dev)


@pytest.fixture(scope="module")
def run(toy, tmp_path_factory):
    return train_pairs(toy, tmp_path_factory.mktemp("sentences"), list(PAIRS.items()), 250)


@pytest.fixture(scope="module")
def model(run):
    return t2t.load(run)


@pytest.fixture(scope="module", params=["tensorflow", "ctranslate2"])
def on_each_engine(request, run, model):
    return model if request.param == "tensorflow" else t2t.load(run, engine=request.param)


@pytest.fixture(scope="module")
def language_model(toy, tmp_path_factory):
    lines = ["the cat, which sings.", "a dog runs.", COUNTING] * 60
    folder = tmp_path_factory.mktemp("lines")
    return t2t.load(train(toy, folder, "plain_text", 150, source=lines, dev_source=["a cat."]))


def as_released(run, folder):
    """A copy that stored no lengths, and whose data is gone."""
    copy = shutil.copytree(run, folder / "old")
    stored = json.loads((copy / "run.json").read_text().replace("/data", "/gone"))
    stored.pop("lengths", None)
    (copy / "run.json").write_text(json.dumps(stored))
    return t2t.load(copy)


def test_each_sentence_of_a_line_is_translated(on_each_engine):
    texts = [PARAGRAPH, "", "Birds sleep. Birds sleep.", "Birds sit.\n\nA dog\nruns."]
    expected = [TRANSLATION, "", "鸟在睡觉。鸟在睡觉。", "Vögel sitzen.\n\nEin Hund rennt."]
    assert on_each_engine.decode(texts) == expected


def test_the_decoder_splits_unless_told_not_to(run, tmp_path, capsys):
    (tmp_path / "in").write_text(PARAGRAPH)
    flags = [f"--output_dir={run}", f"--decode_from_file={tmp_path / 'in'}"]
    assert decoder.COMMAND.main(flags) == 0
    assert capsys.readouterr().out == TRANSLATION + "\n"
    assert decoder.COMMAND.main([*flags, "--decode_hparams=split_sentences=False"]) == 0
    assert capsys.readouterr().out != TRANSLATION + "\n"


def test_a_run_without_lengths_splits_and_writes_long_outputs(run, tmp_path):
    assert as_released(run, tmp_path).decode([PARAGRAPH, "Count."]) == [TRANSLATION, COUNTING]


@pytest.mark.full
def test_a_model_of_paragraphs_gets_them_whole(toy, tmp_path):
    pairs = [("A dog runs. A cat sings. Birds sit.", "Animals"), ("It rains. It snows.", "Weather")]
    run = train_pairs(toy, tmp_path, pairs, 50)
    texts, summaries = map(list, zip(*pairs, strict=True))
    model = t2t.load(run)
    assert model.decode(texts) == as_released(run, tmp_path).decode(texts) == summaries
    apart = model.decode(["It rains.", "It snows."], identity_output=True)
    assert model.decode(texts[1:], split_sentences=True, identity_output=True) == [" ".join(apart)]


def test_the_beams_of_a_paragraph_are_the_best_combinations(model):
    first, second, both = model.nbest(["A dog runs.", "Birds sit.", "A dog runs. Birds sit."])
    every = [(f"{a.text} {b.text}", a.score + b.score) for a in first for b in second]
    best = sorted(every, key=lambda one: -one[1])[:4]
    assert [one.text for one in both] == [text for text, _ in best]
    assert [one.score for one in both] == pytest.approx([score for _, score in best], abs=1e-4)


def test_equal_sentences_are_sampled_apart_and_a_seed_repeats_them(model):
    hot = {"temperature": 9.0, "seed": 3, "extra_length": 2, "identity_output": True}
    [samples] = model.nbest(["Birds sit.\nBirds sit."], **hot)
    [again] = model.nbest(["Birds sit.\nBirds sit."], batch_size=1, **hot)
    assert [one.text for one in samples] == [one.text for one in again]
    assert len({part for one in samples for part in one.text.split("\n")}) == 8


def test_alignments_stay_within_their_sentence(model):
    [links] = model.align(["A dog runs. Birds sit."], ["Ein Hund rennt. Vögel sitzen."])
    [first, second] = model.align(
        ["A dog runs.", "Birds sit."], ["Ein Hund rennt.", "Vögel sitzen."]
    )
    assert links == first + [(word + 3, output + 3) for word, output in second]
    [uneven] = model.align([PARAGRAPH[:35]], ["Ein Hund rennt, eine Katze singt. Vögel sitzen"])
    assert sorted(output for _, output in uneven) == list(range(8))
    assert all((word >= 6) == (output >= 6) for word, output in uneven)


def test_a_prefix_may_end_anywhere(on_each_engine):
    whole = "Eine Katze, die singt. Vögel sitzen."
    prefixes = [whole[:end] for end in range(len(whole) + 1)]
    texts = ["A cat sings. Birds sit."] * len(prefixes)
    assert on_each_engine.decode(texts, prefixes=prefixes) == [whole] * len(prefixes)
    assert on_each_engine.decode(texts[:1], prefixes=["Ein "])[0].startswith("Ein ")


def test_a_prompt_may_end_anywhere(language_model):
    prompts = ["the cat,", "the cat, ", "the cat, wh", "a dog ", "a dog"]
    expected = [" which sings.", "which sings.", "ich sings.", "runs.", "runs."]
    assert language_model.decode(prompts) == expected
    assert language_model.decode(prompts, top_k=1) == expected


def test_outputs_are_as_long_as_those_of_the_training_data(on_each_engine, language_model):
    assert on_each_engine.decode(["Count."]) == [COUNTING]
    assert len(on_each_engine.decode(["Count."], extra_length=9, beam_size=1)[0].split()) <= 12
    assert "ba " + language_model.decode(["ba"])[0] == COUNTING


def test_long_texts_are_scored_whole_or_refused(on_each_engine):
    start = "Hund " * 1100
    scores = on_each_engine.score(["Count."] * 2, [start, start + "Hund " * 100])
    assert scores[1] < scores[0] - 10
    cut = on_each_engine.score(["Count."], [start + "rennt"])
    assert cut != scores[:1]
    with pytest.raises(UserError, match="Line 2 is too long"):
        on_each_engine.score(["Count."] * 2, ["Hund", "Hund " * 5000])
    with pytest.raises(UserError, match="Line 1 is too long"):
        on_each_engine.decode(["Count."], prefixes=["Hund " * 5000], max_input_size=20)


def test_a_long_prompt_keeps_its_end(language_model):
    start, few = "a dog runs. " * 400, {"beam_size": 1, "extra_length": 2}
    ends = language_model.nbest([start + "the", start + "ba"], **few)
    assert ends[0] != ends[1]
    assert language_model.decode([start + "the cat,"], max_input_size=4) == [" which sings."]
    with pytest.raises(UserError, match="too long"):
        language_model.decode([start * 4])
    with pytest.raises(UserError, match="split_sentences"):
        language_model.decode(["a"], split_sentences=True)


def test_decomposed_accents_and_no_break_spaces_change_nothing(model):
    composed, apart = "Müller waits, then goes.", "Mu\u0308ller\xa0waits,\xa0then goes."
    assert model.nbest([apart]) == model.nbest([composed])
    assert model.score([apart], ["Mu\u0308ller"]) == model.score([composed], ["Müller"])


def test_an_ensemble_of_a_problem_and_its_reverse_is_refused(run, tmp_path):
    stored = shutil.copytree(run, tmp_path / "rev") / "run.json"
    stored.write_text(stored.read_text().replace('"parallel_text"', '"parallel_text_rev"'))
    with pytest.raises(UserError, match="different tasks"):
        t2t.load([run, stored.parent])


@pytest.mark.full
def test_an_ensemble_from_swapped_files_is_refused(toy, tmp_path):
    pairs = [("a dog", "ein Hund"), ("a cat", "eine Katze")]
    for name in ("there", "back"):
        (tmp_path / name).mkdir()
    there = train_pairs(toy, tmp_path / "there", pairs, 1)
    [vocabulary] = (tmp_path / "there" / "data").glob("vocab*")
    targets, sources = zip(*pairs * 60, strict=True)
    texts = {"source": sources, "target": targets}
    back = train(toy, tmp_path / "back", "parallel_text", 1, f"--vocab_file={vocabulary}", **texts)
    with pytest.raises(UserError, match="are the targets of the other"):
        t2t.load([there, back])
