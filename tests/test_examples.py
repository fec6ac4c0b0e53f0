import json
import re
from pathlib import Path

import pytest

import t2t
from t2t.bin import trainer

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_progress_in_one_place(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(EXAMPLES / "translation.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    frames = []

    class Client(NotebookClient):
        def process_message(self, message, *arguments):
            if message["msg_type"] == "update_display_data":
                frames.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, *arguments)

    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # So the kernel is this Python, as installed.
        monkeypatch.setenv(name, str(tmp_path / name))
    Client(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    *_, training, evaluation, translation = (cell.outputs for cell in cells)
    assert any(re.match(r"Training: \d+/300 steps .* loss", frame) for frame in frames)
    assert [one.output_type for one in training].count("display_data") == 1
    assert "".join(one.get("text", "") for one in training).count("Training:") == 1
    bleu, chrf = re.search(r"BLEU (\S+), chrF (\S+)", evaluation[-1].text).groups()
    assert min(float(bleu), float(chrf)) > 90
    assert "Die Katze schläft heute im Garten." in translation[-1].data["text/plain"]
