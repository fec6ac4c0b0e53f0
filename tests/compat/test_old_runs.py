"""A script gives what it gave in Tensor2Tensor, on the runs that Tensor2Tensor trained."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import t2t
from t2t import registry
from t2t.data_generators.task import Task
from t2t.errors import UserError
from tests.oracle import recorded as oracle

HERE = Path(__file__).parent
GUIDE = (HERE.parents[1] / "docs/migration.md").read_text("utf-8")
OLD_MODEL, PORTED_MODEL = re.findall(
    r"```python\n(.*?)```", GUIDE.partition("## Porting a model")[2], re.S
)


@pytest.fixture
def script(load):
    return load(
        "from . import port, script", port=PORTED_MODEL, script=(HERE / "old_script.py").read_text()
    ).script


def recorded(case):
    folder = HERE / "fixtures" / case
    return str(folder), json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("case", ["functions", "relative_v2", "ported"])
def test_losses_and_outputs_are_the_originals(script, case):
    folder, expected = recorded(case)
    np.testing.assert_allclose(script.losses(case, folder), expected["losses"], atol=2e-5)
    assert script.predictions(case, folder, expected["search"]) == expected["outputs"]


def test_the_guides_port_decodes_the_old_run_and_its_old_form_is_refused(write_usr_dir, tmp_path):
    from t2t.bin import decoder

    folder, expected = recorded("ported")
    (tmp_path / "in.txt").write_text("3 5 7 4 9 2\n")

    def decode(source):
        sys.modules.pop("my_usr_dir", None)
        flags = [f"--t2t_usr_dir={write_usr_dir(source)}", f"--output_dir={folder}"]
        flags += [f"--decode_from_file={tmp_path}/in.txt", f"--decode_to_file={tmp_path}/out.txt"]
        return decoder.COMMAND.main([*flags, f"--decode_hparams={expected['search']}"])

    assert decode(OLD_MODEL) == 2
    assert decode(PORTED_MODEL) == 0
    assert len((tmp_path / "out.txt").read_text().split()) > 1


def test_a_run_refuses_to_open_without_its_functions(script, tmp_path):
    from t2t.checkpoints import experiment

    names = experiment.Names(script.PROBLEM, "transformer", "with_functions")
    experiment.open_run(recorded("functions")[0], names).save(str(tmp_path))
    for path in (HERE / "fixtures/functions").glob("model.*"):
        shutil.copy(path, tmp_path)
    with pytest.raises(UserError, match="bottom and top"):
        t2t.load(tmp_path, engine="ctranslate2")
    del registry.Registries.hparams._entries["with_functions"]
    with pytest.raises(UserError, match=r"bottom\.inputs.*--t2t_usr_dir"):
        t2t.load(tmp_path)


@pytest.mark.jax
def test_padding_and_packing_do_not_change_relative_v2_in_an_encoder(script):
    from t2t.checkpoints import checkpoint, restore

    task = Task(dict.fromkeys(["inputs", "targets"], "symbol"), {"inputs": 22, "targets": 22})
    model = registry.model("transformer")(script.relative_v2(), task)
    restore.restore(model, checkpoint.at_path(recorded("relative_v2")[0]))

    def encoded(**rows):
        features = {name: np.array([row], "int32") for name, row in rows.items()}
        return np.asarray(model.encoder(model.embed(features))[0])[0]

    alone = encoded(inputs=[3, 5, 7, 4, 1])
    np.testing.assert_allclose(encoded(inputs=[3, 5, 7, 4, 1, 0, 0])[:5], alone, atol=1e-5)
    packed = encoded(
        inputs=[8, 6, 1, 3, 5, 7, 4, 1, 0],
        inputs_segmentation=[1, 1, 1, 2, 2, 2, 2, 2, 0],
        inputs_position=[0, 1, 2, 0, 1, 2, 3, 4, 0],
    )
    np.testing.assert_allclose(packed[3:8], alone, atol=1e-5)


@pytest.mark.parametrize("case", ["models/twelve_shards", "models/class_label"])
def test_predict_with_a_bare_checkpoint_and_a_problem_that_is_not_registered(case):
    from tensor2tensor.data_generators import problem
    from tensor2tensor.utils import decoding, trainer_lib

    expected = oracle.expected(case)
    task = expected["task"]

    class Unregistered(problem.Problem):
        def hparams(self, defaults, model_hparams):
            defaults.modality, defaults.vocab_size = task["modalities"], task["vocab_sizes"]
            defaults.target_space_id = task["target_space_id"]

    hparams = trainer_lib.create_hparams("transformer_base", expected["hparams"])
    trainer_lib.add_problem_hparams(hparams, Unregistered())
    config, options = trainer_lib.create_run_config(hparams), decoding.decode_hparams("beam_size=1")
    estimator = trainer_lib.create_estimator("transformer", hparams, config, None, options)

    def predict(**batch):
        input_fn = decoding.make_input_fn_from_generator(
            [{name: np.array(value, "int32") for name, value in batch.items()}]
        )
        results = estimator.predict(input_fn, checkpoint_path=oracle.checkpoint_of(case).path)
        return [one["outputs"].ravel().tolist() for one in results]

    if "greedy" not in expected:
        labels = np.argmax(expected["logits"], axis=-1).tolist()
        assert predict(inputs=expected["batch"]["inputs"]) == labels
        return
    row = expected["greedy"]["rows"][-1]
    [outputs] = predict(targets=[row["source"]], decode_length=6)
    assert outputs == row["ids"][0][: len(outputs)] and (len(outputs) == 6 or outputs[-1] == 1)
    assert len(predict(targets=[[]], decode_length=0)) == 1
    assert "unregistered" not in registry.list_problems()
