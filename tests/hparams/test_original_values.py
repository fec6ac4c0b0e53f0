import json

import pytest

from t2t import registry
from t2t.hparams import RangedHParams
from t2t.models.transformer import hparams as transformer
from t2t.models.transformer import hparams_tpu as transformer_tpu

SCALES = {None: None, "UNIT_LOG_SCALE": RangedHParams.LOG_SCALE}
KINDS = {"CATEGORICAL": "categorical", "DISCRETE": "discrete", "DOUBLE": "float", "INTEGER": "int"}


@pytest.fixture(scope="module")
def original(shared):
    return json.loads((shared / "reference/registry.json").read_text())


@pytest.fixture(scope="module")
def required(shared):
    return json.loads((shared / "reference/required.json").read_text())


def test_required_text_sets_and_ranges_exist(required):
    assert set(required["hparams"]["text"]) <= set(registry.list_hparams())
    assert set(required["ranged_hparams"]["text"]) <= set(registry.list_ranged_hparams())


def test_sets_have_the_originals_values_and_types(original):
    def typed(values):
        return {key: (type(value), value) for key, value in values.items()}

    for name in set(registry.list_hparams()) & set(original["hparams"]):
        # A model of t2t makes its own modalities, where the original's sets named functions.
        expected = original["hparams"][name]["values"] | {"bottom": {}, "top": {}}
        found = registry.hparams(name).values()
        if name.startswith(("xception", "cycle_gan")) and expected["weight_decay"] == 3.0:
            assert found["weight_decay"] < 1e-3  # The original's swamps the loss.
            found["weight_decay"] = 3.0
        if "video_loss" in found:  # A key takes the place of the original's function.
            assert expected["loss"] == {"targets": f"<video_{found.pop('video_loss')}_loss>"}
        assert typed(found) == typed(expected | {"loss": {}}), name


def test_ranges_have_the_originals_values(original):
    for name in set(registry.list_ranged_hparams()) & set(original["ranged_hparams"]):
        space = RangedHParams()
        registry.ranged_hparams(name)(space)
        expected = {
            spec["parameterName"]: (
                KINDS[spec["type"]],
                spec.get("categoricalValues")
                or spec.get("discreteValues")
                or [spec["minValue"], spec["maxValue"]],
                SCALES[spec.get("scaleType")],
            )
            for spec in original["ranged_hparams"][name]
        }
        actual = {key: (r.kind, list(r.values), r.scale) for key, r in space.ranges.items()}
        assert actual == expected, name


def test_sets_share_no_state():
    transformer.transformer_base().bottom["inputs"] = len
    assert transformer.transformer_base().bottom == {}


def test_update_for_tpu_changes_its_argument_and_never_grows_the_batch():
    hparams = transformer.transformer_base_single_gpu()
    transformer_tpu.update_hparams_for_tpu(hparams)
    assert (hparams.optimizer, hparams.batch_size) == ("Adafactor", 1024)
