import json
from pathlib import Path

import pytest

import t2t
from t2t.bin import trainer

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_custom_model_learns_and_decodes(toy, tmp_path):
    flags = [f"--t2t_usr_dir={EXAMPLES / 'custom_model'}", "--model=gru_attention"]
    flags += ["--hparams_set=gru_attention_small", "--hparams=batch_size=256", "--train_steps=400"]
    flags += ["--problem=parallel_text", f"--data_dir={toy.data_dir}", f"--output_dir={tmp_path}"]
    flags += ["--random_seed=1", "--noxla_compile", "--schedule=train"]
    assert trainer.COMMAND.main(flags) == 0
    texts = toy.sources[:20]
    outputs = t2t.load(tmp_path).decode(texts, extra_length=3)
    assert (
        sum(output == toy.answer(text) for text, output in zip(texts, outputs, strict=True)) >= 18
    )


@pytest.mark.full
def test_the_custom_problem_is_learned(tmp_path, capsys):
    flags = [f"--t2t_usr_dir={EXAMPLES / 'custom_problem'}", "--problem=normalize_dates"]
    flags += [f"--data_dir={tmp_path / 'data'}", f"--output_dir={tmp_path / 'run'}"]
    assert (
        trainer.COMMAND.main([*flags, "--generate_data", "--train_steps=800", "--random_seed=1"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["sequence_error_rate"] < 0.1
    assert t2t.load(tmp_path / "run").decode(["March 05, 1987"]) == ["1987-03-05"]
