"""What BERT reads of an input that is longer than its positions."""

import numpy as np
import pytest
import tokenizers

import t2t
from t2t.bin import exporter
from t2t.checkpoints.experiment import open_run
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.pipeline.examples import Split
from t2t.serving.protocol import RequestError
from t2t.serving.server import loading
from t2t.serving.server.options import Options
from tests.bert.cases import BERT, batch, experiment, pieces, squad, write_json
from tests.bert.test_commands import check_served, main, train

UNTRAINED = {"warm_start_from": BERT, "train_steps": 0, "schedule": "train"}


def words(count, start=0):
    return " ".join(["dog", "cat", "the", "run", "狗"][n % 5] for n in range(start, start + count))


def longest_first(first, second, length):
    library = tokenizers.Tokenizer.from_file(f"{BERT}/tokenizer.json")
    library.enable_truncation(length, strategy="longest_first")
    return library.encode(words(first), words(second, 1)).tokens


@pytest.mark.jax
@pytest.mark.parametrize("positions", [9, 10])
def test_the_longer_text_is_shortened_first_as_in_tokenizers(positions):
    model = experiment("class_label", max_positions=positions, max_length=8).build_model()
    encoder = pieces(takes_pairs=True)
    sizes = [(first, second) for first in range(9) for second in range(1, 9)]
    ids = batch(encoder, [f"{words(first)}\t{words(second, 1)}" for first, second in sizes])
    framed = np.asarray(model.embeddings.add_special_tokens(ids))
    for row, size in zip(framed, sizes, strict=True):
        assert encoder.decode_list(row[row > 0]) == longest_first(*size, positions)


@pytest.mark.slow
def test_training_decoding_and_exports_keep_the_second_text(tmp_path):
    rows = [f"{words(60 + n)}\t{words(2, 1)}\t{'ab'[n % 2]}\n" for n in range(40)]
    (tmp_path / "pairs.tsv").write_text("first\tsecond\tlabel\n" + "".join(rows), "utf-8")
    flags = {"columns": "first,second,label", **UNTRAINED}
    assert train(tmp_path, "labeled_text", tmp_path / "pairs.tsv", **flags) == 0
    run = open_run(str(tmp_path / "run"), Names())
    split = Split(run.problem, run.task, run.hparams, run.data_dir, "train")
    read = next(iter(split.examples("train")))["inputs"]
    assert run.encoders["inputs"].decode_list(read[:-1]) == longest_first(60, 2, 40)[1:-1]

    texts = [f"{words(first)}\t{words(2, start)}" for first, start in [(900, 1), (35, 1), (900, 3)]]
    long, fitting, other = (found[0].score for found in t2t.load(tmp_path / "run").nbest(texts))
    assert long == pytest.approx(fitting, abs=1e-6) and long != pytest.approx(other, abs=1e-6)
    check_served(tmp_path, texts)


@pytest.mark.slow
def test_a_mask_past_the_positions_is_filled_from_the_words_around_it(tmp_path):
    (tmp_path / "text").write_text("".join(f"{words(n)}\n" for n in range(1, 41)), "utf-8")
    assert train(tmp_path, "plain_text", tmp_path / "text", **UNTRAINED) == 0
    model = t2t.load(tmp_path / "run")
    ending = f"{words(35)} [MASK] the dog"
    texts = [f"{words(100)} {ending}", ending, f"[MASK] {words(100)} [MASK] {words(100)}"]
    long, short, two = (found[0] for found in model.nbest(texts))
    assert long.text.endswith(short.text) and long.score == pytest.approx(short.score, abs=1e-5)
    assert "[MASK]" not in long.text + two.text
    with pytest.raises(UserError, match="too long"):
        model.decode([f"{words(17_000)} [MASK]"])
    check_served(tmp_path, texts)


@pytest.mark.slow
def test_a_question_is_read_whole_or_refused_and_long_answers_can_be_given(tmp_path):
    document = squad(30, seed=0)
    answer = {"text": words(33), "answer_start": 0}
    for number in range(3):
        question = {"id": f"long{number}", "question": "The?", "answers": [answer]}
        document["data"][0]["paragraphs"].append({"context": words(34 + number), "qas": [question]})
    source = write_json(tmp_path / "train.json", document)
    assert train(tmp_path, "answer_spans", source, "max_question_length=4", **UNTRAINED) == 0
    model = t2t.load(tmp_path / "run")
    assert model.experiment.hparams.max_answer_length == 33
    first, second = model.nbest([f"{words(10)} {last}\t{words(9)}" for last in ("dog", "cat")])
    assert first[0].score != second[0].score
    too_long = [f"{words(20)}\tthe dog", f"the\t{words(17_000)}"]
    for text, message in zip(too_long, ["question on line 1", "too long"], strict=True):
        with pytest.raises(UserError, match=message):
            model.decode([text])

    assert main(exporter, output_dir=tmp_path / "run", export_dir=tmp_path / "export") == 0
    version = exports.find(str(tmp_path / "export"))
    servable = loading.load(version, Options(version))
    for text in too_long:
        with pytest.raises(RequestError, match="limit"):
            [part] = servable.split("text", {"input": np.array([text.encode()], object)})
            servable.run(part.instances)
