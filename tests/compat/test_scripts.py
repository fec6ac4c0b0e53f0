"""Estimators, experiments and eager models, as scripts and notebooks use them."""

import io
import json
import sys

import numpy as np
import pytest
from tensor2tensor.utils import decoding, metrics, trainer_lib

import t2t
from t2t import registry
from t2t.compat.missing import NotPortedError
from t2t.compat.tf1.namespace import tensorflow
from t2t.errors import UserError
from tensor2tensor import problems

tf = tensorflow(prefers_v1=True)
TEXTS = ["red dog", "cat sits blue"]


@pytest.fixture(scope="module")
def hparams(toy, toy_run):
    set_name = json.loads((toy_run / "run.json").read_text())["hparams_set"]
    return trainer_lib.create_hparams(set_name, "", str(toy.data_dir), "parallel_text")


@pytest.fixture(scope="module")
def estimator(hparams, toy_run):
    config = trainer_lib.create_run_config("transformer", model_dir=str(toy_run))
    config.session_config.gpu_options.allow_growth = True
    options = decoding.decode_hparams("beam_size=2")
    return trainer_lib.create_estimator("transformer", hparams, config, decode_hparams=options)


def ids(hparams, text):
    return [*hparams.problem_hparams.vocabulary["inputs"].encode(text), 1]


def text(hparams, outputs):
    return hparams.problem_hparams.vocabulary["targets"].decode(decoding._save_until_eos(outputs))


def test_decoding_a_file_a_split_and_what_is_typed(
    estimator, hparams, toy, tmp_path, monkeypatch, capsys
):
    options, source = decoding.decode_hparams(), tmp_path / "in"
    source.write_text("\n".join(TEXTS))
    decoding.decode_from_file(estimator, str(source), hparams, options, str(tmp_path / "out"))
    assert (tmp_path / "out").read_text().splitlines() == list(map(toy.answer, TEXTS))
    decoding.decode_from_file(estimator, str(source), hparams, options)
    [named] = tmp_path.glob("in.transformer.*.parallel_text.beam2.alpha0.6.decodes")
    assert named.read_text() == (tmp_path / "out").read_text()

    options.parse("decode_in_memory=True,num_samples=3")
    [rows] = decoding.decode_from_dataset(estimator, "parallel_text", hparams, options)
    assert len(rows) == 3
    assert all(output == target == toy.answer(given) for [(given, output, target)] in rows)

    capsys.readouterr()
    monkeypatch.setattr(sys, "stdin", io.StringIO("red dog\nq\n"))
    decoding.decode_interactively(estimator, hparams, decoding.decode_hparams())
    assert capsys.readouterr().out == "dog red\n"


def test_predict_takes_a_dataset_a_problems_input_function_and_a_live_generator(
    estimator, hparams, toy
):
    def input_fn(params):
        [batch] = decoding._decode_batch_input_fn(
            1, TEXTS, hparams.problem_hparams.vocabulary["inputs"], 2, -1
        )
        return tf.data.Dataset.from_tensor_slices(batch | {"key": [7, 8]}).batch(2)

    results = list(estimator.predict(input_fn))
    assert [text(hparams, one["outputs"]) for one in results] == list(map(toy.answer, TEXTS))
    assert [one["key"] for one in results] == [7, 8] and results[0]["scores"] < 0

    stored = hparams.problem.make_estimator_input_fn("infer", hparams)
    one = next(estimator.predict(stored))
    assert text(hparams, one["outputs"]) == text(hparams, one["targets"])

    asked = ["red dog"]
    batches = ({"inputs": np.array([[ids(hparams, asked[-1])]])} for _ in range(9))
    answers = estimator.predict(decoding.make_input_fn_from_generator(batches), "outputs")
    assert text(hparams, next(answers)["outputs"]) == "dog red"
    asked.append("blue cat")
    assert text(hparams, next(answers)["outputs"]) == "cat blue"

    with pytest.raises(UserError, match="ids from 0 to"):
        next(estimator.predict(lambda: {"inputs": [[10**6]]}))
    with pytest.raises(NotPortedError, match="override the problem's dataset"):
        estimator.train(input_fn, steps=1)


def test_an_eager_model_restores_infers_and_shows_its_attention(hparams, toy_run):
    model = registry.model("transformer")(hparams, tf.estimator.ModeKeys.EVAL)
    features = {"inputs": tf.reshape(ids(hparams, "red dog"), [1, -1, 1])}
    with pytest.raises(UserError, match="no weights"):
        model.infer(features)
    path = tf.train.latest_checkpoint(str(toy_run))
    assert decoding.get_step_from_ckpt_path(path) == 600
    with tf.contrib.eager.restore_variables_on_create(path):
        beams = model.infer(features, beam_size=3, top_beams=2)
    assert beams["scores"].shape == (1, 2) and text(hparams, beams["outputs"][0, 0]) == "dog red"

    features["targets"] = tf.reshape(ids(hparams, "dog red"), [1, -1, 1, 1])
    with tf.contrib.eager.restore_variables_on_create(tf.train.latest_checkpoint(path)):
        logits, losses = model(features)
    assert text(hparams, np.argmax(logits, -1)) == "dog red" and 0 < losses["training"] < 1
    name = "transformer/body/decoder/layer_0/encdec_attention/multihead_attention"
    weights = model.attention_weights[f"{name}/dot_product_attention"]
    np.testing.assert_allclose(np.sum(weights, -1), np.ones((1, 2, logits.shape[1])), atol=1e-5)


def test_the_attention_view_takes_more_tokens_than_the_cropped_weights_have(capsys):
    from tensor2tensor.visualization import attention

    attention.show(list("abc"), list("xyz"), *[[np.ones((1, 1, 2, 2))]] * 3)
    assert "output='x y'" in capsys.readouterr().out


def experiment(toy, folder, steps, rate):
    hparams = trainer_lib.create_hparams("transformer_test")
    hparams.learning_rate_constant = rate
    hparams.add_hparam("my_own", [1, 2])
    config = trainer_lib.create_run_config(
        model_name="transformer", model_dir=str(folder), save_checkpoints_steps=2, xla_compile=False
    )
    assert config.flags == {"local_eval_frequency": 2, "xla_compile": False}
    config.flags["eval_decode_examples"] = 1
    return trainer_lib.create_experiment(
        config, hparams, "transformer", "parallel_text", str(toy.data_dir), steps, 1
    )


@pytest.mark.slow
def test_an_experiment_trains_with_the_scripts_hparams(toy, tmp_path):
    assert experiment(toy, tmp_path, 3, 1.5).train() == {"step": 3, "global_step": 3}
    assert decoding.latest_checkpoint_step(str(tmp_path)) == 3
    assert (tmp_path / "model.ckpt-2.safetensors").exists()
    run = t2t.load(tmp_path).experiment
    assert (run.hparams_set, run.hparams.my_own) == ("transformer_test", [1, 2])
    assert run.hparams.learning_rate_constant == 1.5
    assert "my_own" not in registry.hparams("transformer_test")


@pytest.mark.full
def test_an_experiment_resumes_with_other_hparams_and_evaluates(toy, tmp_path):
    experiment(toy, tmp_path, 1, 1.5).train()
    estimator = experiment(toy, tmp_path, 9, 2.0).estimator
    hparams = estimator.hparams
    estimator.train(hparams.problem.make_estimator_input_fn("train", hparams), steps=1)
    scores = estimator.evaluate(hparams.problem.make_estimator_input_fn("eval", hparams), steps=1)
    assert scores["global_step"] == 2
    assert scores["metrics-parallel_text/targets/accuracy"] == scores["accuracy"]
    assert t2t.load(tmp_path).experiment.hparams.learning_rate_constant == 2.0


def test_a_notebook_trains_an_old_body_in_a_loop_of_its_own(tmp_path):
    from tensor2tensor.utils import t2t_model

    class Convolutions(t2t_model.T2TModel):
        def body(self, features):
            width = self.hparams.hidden_size
            x = tf.layers.conv2d(features["inputs"], width, (5, 5), strides=(4, 4))
            return tf.layers.conv2d(tf.nn.relu(x), width, kernel_size=6)

    trainer_lib.set_random_seed(1)
    hparams = trainer_lib.create_hparams("basic_1", "hidden_size=8", "data", "image_mnist")
    model, optimizer = Convolutions(hparams, "train"), tf.train.AdamOptimizer(0.02)
    images = np.random.default_rng(0).normal(size=(8, 28, 28, 1)).astype("float32")
    batch = {"inputs": images, "targets": np.arange(8).reshape(8, 1, 1, 1)}
    step = tf.contrib.eager.implicit_value_and_gradients(lambda one: model(one)[1]["training"])
    for example in tf.contrib.eager.Iterator(tf.data.Dataset.from_tensors(batch).repeat(25)):
        gradients = step(example)[1]
        optimizer.apply_gradients(gradients)
    assert len(gradients) == 6
    assert int(tf.contrib.eager.Iterator(tf.data.Dataset.from_tensors([7])).next().numpy()) == 7
    model.set_mode("eval")
    add, means = metrics.create_eager_metrics([metrics.Metrics.ACC])
    add(model(batch)[0], batch["targets"])
    add(model(batch)[0], (batch["targets"] + 1) % 8)
    assert means() == {"accuracy": 0.5}


def test_modality_functions_make_weights_that_train_and_are_named():
    from t2t.data_generators.task import Task
    from t2t.models.weights import named_weights

    def bottom(x, model_hparams, vocab_size):
        with tf.variable_scope("own"):
            table = tf.get_variable("table", initializer=np.eye(vocab_size, 3))
        return tf.layers.dense(tf.gather(table, x[..., 0]), model_hparams.hidden_size)

    hparams = registry.hparams("transformer_test")
    hparams.bottom = {"inputs": bottom, "targets": bottom}
    task = Task(dict.fromkeys(["inputs", "targets"], "symbol"), {"inputs": 8, "targets": 8})
    model = registry.model("transformer")(hparams, task)
    own = {name: one for name, one in named_weights(model).items() if "/variables/" in name}
    assert [tuple(one.shape) for one in own.values()] == [(8, 3), (3, 16), (16,)]
    with tf.GradientTape() as tape:
        loss = model(dict.fromkeys(task.modalities, np.array([[2, 1]], "int32"))).losses["targets"]
    assert all(one is not None for one in tape.gradient(loss, list(own.values())))

    hparams = registry.hparams("resnet_18").replace(bottom={"inputs": bottom})
    with pytest.raises(UserError, match=r"cannot call the hparams' function bottom\.inputs"):
        registry.model("resnet")(hparams, Task.of(problems.problem("image_mnist"), hparams))


@pytest.mark.full
def test_a_script_builds_its_own_main_from_the_flags(toy, toy_run, python, tmp_path):
    (tmp_path / "in").write_text("red dog\n")
    script = """
        import tensorflow.compat.v1 as tf
        from tensor2tensor.bin import t2t_decoder, t2t_trainer
        from tensor2tensor.utils import trainer_lib
        tf.disable_v2_behavior()

        def main(_):
            hparams, options = t2t_decoder.create_hparams(), t2t_decoder.create_decode_hparams()
            config = t2t_trainer.create_run_config(hparams)
            model = tf.flags.FLAGS.model
            estimator = trainer_lib.create_estimator(model, hparams, config, None, options)
            t2t_decoder.decode(estimator, hparams, options)

        tf.app.run()
    """
    set_name = json.loads((toy_run / "run.json").read_text())["hparams_set"]
    flags = toy.flags(toy_run, "--model=transformer", f"--hparams_set={set_name}")
    python("script.py", *flags, "--decode_from_file=in", "--decode_to_file=out", script=script)
    assert (tmp_path / "out").read_text() == "dog red\n"


def test_one_line_gives_a_notebook_the_old_names(python, tmp_path):
    cells = [
        "%load_ext t2t.compat",
        "import tensorflow as tf\ntf.gfile.MakeDirs('made')\ndisplay(1)",
        "!echo \\\n  --a=1 \\ \n  --b=2 > made/flags",
    ]
    script = f"""
        from IPython import InteractiveShell
        for cell in {cells!r}:
            InteractiveShell.instance(ipython_dir=".").run_cell(cell).raise_error()
    """
    python("script.py", script=script)
    assert (tmp_path / "made/flags").read_text() == "--a=1 --b=2\n"
