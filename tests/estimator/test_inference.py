import json
import os
import subprocess
from pathlib import Path

import pytest

from t2t.bin import decoder
from t2t.bin import eval as evaluator

pytest.importorskip("tensorflow_estimator", reason="needs TensorFlow 2.15: make test-estimator")

CURRENT_DECODER = Path(__file__).parents[2] / ".venv/bin/t2t-decoder"


@pytest.fixture
def sources(toy, tmp_path):
    path = tmp_path / "sources"
    path.write_text("".join(line + "\n" for line in [*toy.sources[:21], ""]), encoding="utf-8")
    return path


@pytest.fixture
def calls(monkeypatch):
    """The names of TPUEstimator's methods that were called."""
    import tensorflow as tf

    estimator, names = tf.compat.v1.estimator.tpu.TPUEstimator, []
    for name in ("evaluate", "predict"):
        method = getattr(estimator, name)

        def spy(*arguments, name=name, method=method, **named):
            names.append(name)
            return method(*arguments, **named)

        monkeypatch.setattr(estimator, name, spy)
    return names


def test_evaluation_equals_the_ordinary_one(learned, capsys, calls):
    def scores(*flags):
        # Seven rows per batch leave the last one short.
        more = ["--hparams=batch_size=7,use_fixed_batch_size=True", *flags]
        assert evaluator.COMMAND.main([f"--output_dir={learned}", *more]) == 0
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    found = scores("--use_tpu_estimator")
    assert calls == ["evaluate", "predict"]
    assert found == pytest.approx(scores(), rel=1e-4, abs=1e-6)
    assert found["step"] == 600 and found["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ("beam_size=1,batch_size=4", "--noxla_compile"),
        ("beam_size=3,return_beams=True,extra_length=4", "--xla_compile"),
        ("temperature=2,top_k=5,extra_length=4", "--random_seed=1"),
    ],
)
def test_predictions_equal_the_ordinary_ones(learned, sources, capsys, calls, options, flag):
    def decoded(*more):
        flags = [f"--output_dir={learned}", f"--decode_from_file={sources}", "--random_seed=1"]
        assert decoder.COMMAND.main([*flags, f"--decode_hparams={options}", *more]) == 0
        return capsys.readouterr().out

    found = decoded("--use_tpu_estimator", flag)
    assert calls == ["predict"]
    assert found == decoded() and len(found.splitlines()) == 22


def test_current_tensorflow_decodes_the_run(toy, learned, sources):
    if not CURRENT_DECODER.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs .venv, which make test builds"
        )
    flags = [f"--output_dir={learned}", f"--decode_from_file={sources}"]
    output = subprocess.run([CURRENT_DECODER, *flags], check=True, capture_output=True).stdout
    pairs = zip(output.decode().splitlines(), toy.sources[:21], strict=False)
    assert sum(line == toy.answer(source) for line, source in pairs) >= 17


def test_a_classifier_trains_and_predicts(tmp_path, capsys, calls):
    from t2t.bin import trainer

    rows = [f"{word} number {n},{word == 'good'}" for n in range(60) for word in ("good", "bad")]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    (tmp_path / "new").write_text("good number 3\nbad number 4\nbad\n")
    run = f"--output_dir={tmp_path / 'run'}"
    flags = ["--problem=labeled_text", "--generate_data", f"--source={tmp_path / 'rows.csv'}"]
    flags += [f"--data_dir={tmp_path / 'data'}", "--train_steps=3", "--schedule=train"]
    flags += ["--hparams=hidden_size=16,filter_size=16,num_hidden_layers=1,max_length=16"]
    assert trainer.COMMAND.main([run, *flags, "--noxla_compile", "--use_tpu_estimator"]) == 0

    outputs = []
    for more in (["--use_tpu_estimator"], []):
        capsys.readouterr()
        assert evaluator.COMMAND.main([run, *more]) == 0
        scores = json.loads(capsys.readouterr().out)
        assert decoder.COMMAND.main([run, f"--decode_from_file={tmp_path / 'new'}", *more]) == 0
        outputs.append((scores, capsys.readouterr().out))
    assert calls == ["evaluate", "predict"]
    assert outputs[0] == (pytest.approx(outputs[1][0], rel=1e-4), outputs[1][1])


@pytest.mark.parametrize("flag", ["--engine=ctranslate2", "--ensemble={}"])
def test_refusals(learned, sources, capsys, flag):
    flags = [f"--output_dir={learned}", f"--decode_from_file={sources}", flag.format(learned)]
    assert decoder.COMMAND.main([*flags, "--use_tpu_estimator"]) == 2
    assert "does not go with" in capsys.readouterr().err
