"""text_cnn gives Tensor2Tensor's numbers, ignores padding, and learns word order."""

import json

import numpy as np
import pytest

import t2t
from t2t import registry, settings
from t2t.bin import eval as evaluator
from t2t.bin import trainer
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models.text_cnn import FAMILY
from t2t.models.weights import named_weights
from tests.models.tiny import LABELS, PAIRS, assert_close, padded

TEXTS = [[4, 7, 3, 9, 2, 8, 1], [5, 6, 10, 1], [3, 1], [1]]


def text_cnn(task=LABELS):
    hparams = settings.build_hparams("text_cnn_base", "hidden_size=4,num_filters=5")
    model = registry.model("text_cnn")(hparams.replace(filter_sizes=[1, 3]), task)
    model.create_weights()
    return model


def logits_of(model, texts, extra=0):
    labels = np.zeros((len(texts), 1), "int32")
    return model({"inputs": padded(texts, extra), "targets": labels}).logits[:, 0]


@pytest.mark.jax
def test_it_scores_as_the_original_did(shared, capsys):
    run = shared / "reference/more_runs/text_cnn"
    flags = json.loads((run / "expected.json").read_text())
    expected, data_dir = flags.pop("metrics"), shared / "reference/data" / flags.pop("data")
    flags |= {"output_dir": run, "data_dir": data_dir}
    assert evaluator.COMMAND.main([f"--{key}={value}" for key, value in flags.items()]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.jax
@pytest.mark.parametrize("extra", [0, 5])
def test_each_text_gets_the_logits_of_the_formula_in_any_batch(extra):
    model = text_cnn()
    weights = {name: one.numpy() for name, one in named_weights(model).items()}

    def alone(ids):
        vectors, pooled = weights["inputs/embedding/table"][ids] * 2, []
        for size in (1, 3):
            x = np.pad(vectors, [(0, max(size - len(ids), 0)), (0, 0)])
            kernel, bias = weights[f"conv_{size}/kernel"][:, :, 0], weights[f"conv_{size}/bias"]
            windows = [np.tensordot(x[i : i + size], kernel, 2) for i in range(len(x) - size + 1)]
            pooled.extend(np.maximum(np.max(windows, axis=0) + bias, 0))
        return pooled @ weights["targets/classifier/kernel"] + weights["targets/classifier/bias"]

    assert_close(logits_of(model, TEXTS, extra), [alone(ids) for ids in TEXTS], 1e-5)


def test_dropout_acts_only_in_training():
    model = text_cnn()
    batch = {"inputs": padded(TEXTS), "targets": np.zeros((4, 1), "int32")}
    assert_close(model(batch).logits, model(batch).logits, 0)
    assert np.abs(model(batch, training=True).logits - model(batch).logits).max() > 1e-3


def test_a_problem_without_labels_is_refused():
    with pytest.raises(UserError, match="needs a classification problem"):
        text_cnn(PAIRS)


@pytest.mark.parametrize(
    ("hparams_set", "changes", "message"),
    [
        ("transformer_base", "", "lacks. .* such as text_cnn_base"),
        ("text_cnn_base", "filter_sizes=[]", "filter_sizes needs"),
        ("text_cnn_base", "filter_sizes=[2,0]", "filter_sizes needs"),
        ("text_cnn_base", "num_filters=0", "num_filters must be at least 1"),
        ("text_cnn_base", "output_dropout=1", "output_dropout must be"),
        ("text_cnn_base", "pack_dataset=True", "several texts in one row"),
    ],
)
def test_wrong_hparams_are_refused(hparams_set, changes, message):
    with pytest.raises(UserError, match=message):
        rules.check_hparams(settings.build_hparams(hparams_set, changes), FAMILY)


@pytest.mark.slow
def test_it_learns_what_a_bag_of_words_cannot(tmp_path, capsys):
    random = np.random.default_rng(0)
    words = ["not", "good", "but", "very", "long", "film"]
    texts = [" ".join(random.permutation(words)) for _ in range(600)]
    texts += [" ".join(random.permutation(["not good", *words[2:]])) for _ in range(400)]
    rows = "".join(f"{text},{'bad' if 'not good' in text else 'fine'}\n" for text in texts)
    (tmp_path / "reviews.csv").write_text("text,label\n" + rows)
    flags = ["--generate_data", "--problem=labeled_text", f"--source={tmp_path / 'reviews.csv'}"]
    flags += [f"--data_dir={tmp_path / 'data'}", f"--output_dir={tmp_path / 'run'}"]
    flags += ["--model=text_cnn", "--hparams_set=text_cnn_base", "--train_steps=200"]
    hparams = "hidden_size=16,num_filters=8,batch_size=256,learning_rate_warmup_steps=100"
    flags += [f"--hparams={hparams}", "--random_seed=1", "--noxla_compile"]
    assert trainer.COMMAND.main(flags) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] > 0.95
    asked = ["long film but not good very", "long film not but good very"]
    assert t2t.load(tmp_path / "run").decode(asked) == ["bad", "fine"]
