"""From users' files to a served BERT, for each of its heads."""

import json
import random

import numpy as np
import pytest

import t2t
from t2t.bin import datagen, decoder, exporter, trainer
from t2t.data_generators.inspection import decoded_examples
from t2t.errors import UserError
from t2t.exporting import exports
from t2t.io.example import serialize
from t2t.serving.client.codec import codec_for
from t2t.serving.protocol import RequestError
from t2t.serving.server import loading
from t2t.serving.server.options import Options
from tests.bert.cases import BERT, SMALL, squad, write_json

ANIMALS = {"dog": "barks", "cat": "mews", "cow": "moos", "owl": "hoots"}


def main(command, **flags):
    return command.COMMAND.main([f"--{name}={value}" for name, value in flags.items()])


def train(folder, problem, source, hparams="", **flags):
    defaults = {"model": "bert", "hparams_set": "bert_tiny_finetune", "generate_data": True}
    return main(
        trainer,
        problem=problem,
        source=source,
        data_dir=folder / "data",
        output_dir=folder / "run",
        hparams=f"{SMALL},attention_dropout=0,layer_prepostprocess_dropout=0,{hparams}".strip(","),
        random_seed=1,
        **defaults | flags,
    )


def last_scores(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def check_served(folder, texts, refused=None):
    """Both signatures give what `t2t.load` does, on the run and on the export."""
    assert main(exporter, output_dir=folder / "run", export_dir=folder / "export") == 0
    version = exports.find(str(folder / "export"))
    wanted = [found[0] for found in t2t.load(version).nbest(texts)]
    servable, codec = loading.load(version, Options(version)), codec_for(version)

    def ask(signature, strings):
        parts = servable.split(signature, {"input": np.array(strings, object)})
        rows = servable.run([one for part in parts for one in part.instances])
        return servable.join(signature, parts, rows)

    found = ask("text", [text.encode() for text in texts])
    assert [text.decode() for text in found["outputs"]] == [one.text for one in wanted]
    assert found["scores"] == pytest.approx([one.score for one in wanted], abs=1e-4)
    by_ids = ask("serving_default", [codec.encode(texts[0]).SerializeToString()])
    assert by_ids["scores"][0] == pytest.approx(wanted[0].score, abs=1e-4)
    if refused:
        with pytest.raises(RequestError, match="two texts with a tab"):
            ask("text", [refused])
    with pytest.raises(RequestError, match="outside the vocabulary"):
        ask("serving_default", [serialize({"inputs": [4, 999, 1], "targets": [999]})])
    return codec.decode(by_ids["outputs"][0])


@pytest.fixture
def pairs(tmp_path):
    """The label is the second text's animal, so a model must tell the two texts apart."""
    rng, path = random.Random(0), tmp_path / "pairs.csv"
    rows = [(n, *rng.choices(["dog", "cat"], k=2), "the " * (n % 9)) for n in range(400)]
    lines = [f'{n},{b},"{words}{a}, {"." * (n % 7)}",{words}{b}' for n, a, b, words in rows]
    path.write_text("\n".join(["id,label,premise,hypothesis", *lines, '0,dog,"a\tcat",dog']))
    return path


def test_pairs_are_stored_with_the_pretrained_vocabulary(tmp_path, pairs):
    flags = {"source": pairs, "columns": "premise,hypothesis,label", "vocab_file": BERT}
    (dev := tmp_path / "dev.csv").write_text("label,premise,hypothesis\ndog,owl,dog\n")
    assert main(datagen, problem="labeled_text", data_dir=tmp_path, dev_source=dev, **flags) == 0
    stored = decoded_examples(t2t.registry.problem("labeled_text"), str(tmp_path), "train")
    texts = {one["inputs"]: one["targets"] for one in stored}
    assert texts["a cat\tdog"] == "dog"


def test_sst_takes_the_vocabulary_that_it_is_given(tmp_path):
    (tmp_path / "SST-2").mkdir()
    for split in ("train", "dev"):
        (tmp_path / f"SST-2/{split}.tsv").write_text("sentence\tlabel\nRunning dogs \t1\n")
    name = "sentiment_sst_binary_wordpiece"
    assert main(datagen, problem=name, data_dir=tmp_path, tmp_dir=tmp_path, vocab_file=BERT) == 0
    stored = decoded_examples(t2t.registry.problem(name), str(tmp_path), "eval")
    assert list(stored) == [{"inputs": "running dogs", "targets": "pos"}]


@pytest.mark.parametrize("kind", ["subwords", "wordpiece"])
def test_data_in_another_vocabulary_is_refused_with_the_remedy(tmp_path, pairs, capsys, kind):
    flags = {"columns": "premise,label", "vocab_type": kind, "warm_start_from": BERT}
    assert train(tmp_path, "labeled_text", pairs, **flags) == 2
    assert f"--vocab_file={BERT}" in "".join(capsys.readouterr().err.split())


@pytest.mark.slow
def test_a_pretrained_model_learns_to_label_pairs(tmp_path, pairs, capsys):
    flags = {"columns": "premise,hypothesis,label", "warm_start_from": BERT, "train_steps": 200}
    rate = "learning_rate_constant=0.01,batch_size=256"
    assert train(tmp_path, "labeled_text", pairs, rate, **flags) == 0
    assert last_scores(capsys)["accuracy"] == 1
    texts = ["The dog,\tthe CAT", "", "cat,\t" + "dog " * 99]
    assert check_served(tmp_path, texts, refused=b"dog") == "cat"


@pytest.mark.full
@pytest.mark.parametrize("objective", ["masked", "electra"])
def test_pretraining_learns_fills_masks_and_is_built_on(tmp_path, capsys, objective):
    text = tmp_path / "text"
    text.write_text("".join(f"the {a} {b} .\n" for a, b in ANIMALS.items()) * 100)
    hparams = f"pretraining={objective},batch_size=512,learning_rate_constant=0.02"
    (dev := tmp_path / "dev").write_text("the cow moos\n" * 10)
    flags = {"hparams_set": "bert_tiny", "dev_source": dev, "train_steps": 400}
    assert train(tmp_path, "plain_text", text, hparams + ",detection_weight=1", **flags) == 0
    model = t2t.load(tmp_path / "run")
    texts = ["The  Owl [MASK].", " ", "[MASK] [MASK] moos .", "no mask", "the " * 50 + "[MASK]"]
    *short, long = model.decode(texts)
    assert short == ["The  Owl hoots.", "", "the cow moos .", "no mask"] and "[MASK]" not in long
    [best] = model.nbest(texts[2:3], beam_size=3)
    assert len(set(best)) == 3 and best == sorted(best, key=lambda one: -one.score)
    assert check_served(tmp_path, texts) == "the owl hoots ."
    capsys.readouterr()
    assert main(decoder, output_dir=tmp_path / "run", decode_hparams="num_samples=1") == 0
    masked, output, whole = capsys.readouterr().out.strip().split("\t")
    assert "[MASK]" in masked and output == whole

    (tmp_path / "labels").write_text("text\tlabel\n" + "dog\ta\ncat\tb\nowl\tb\n")
    later = tmp_path / "later"
    flags = {"warm_start_from": tmp_path / "run", "train_steps": 0, "schedule": "train"}
    assert train(later, "labeled_text", tmp_path / "labels", **flags) == 0
    [before], [after] = model.engine.models, t2t.load(later / "run").engine.models
    ids = np.int32([[3, 9, 10, 4]])
    np.testing.assert_array_equal(after.hidden_states(ids), before.hidden_states(ids))


@pytest.mark.slow
def test_answers_are_found_in_any_window_or_declined(tmp_path, capsys):
    source = write_json(tmp_path / "train.json", squad(300, seed=0))
    dev = write_json(tmp_path / "dev.json", squad(20, seed=1))
    hparams = "doc_stride=16,learning_rate_constant=0.01,batch_size=256"
    flags = {"dev_source": dev, "vocab_file": BERT, "train_steps": 150}
    assert train(tmp_path, "answer_spans", source, hparams, **flags) == 0
    scores = last_scores(capsys)
    assert (scores["exact_match"], scores["f1"]) == (100, 100)
    assert main(decoder, output_dir=tmp_path / "run", decode_from_file=dev) == 0
    assert json.loads(capsys.readouterr().out) == {f"q{n}": "Café" * bool(n % 4) for n in range(20)}

    texts = ["The?\t" + "狗 dog\n" * 90 + "CAFÉ the", "The?\tthe dog", "", "The?\t"]
    model = t2t.load(tmp_path / "run")
    assert model.decode(texts) == ["CAFÉ", "", "", ""]
    with pytest.raises(UserError, match="line 2: This model takes two texts"):
        model.decode([texts[0], "The?"])
    assert check_served(tmp_path, texts, refused=b"dog") == "cafe"
