"""The sets of the Image Transformer are the original's, and each takes a training step."""

import json

import numpy as np
import pytest
from keras import ops, tree

from t2t import registry
from t2t.hparams import rules
from t2t.models import family
from t2t.models.image_transformer import FAMILY
from t2t.training.optimizers import build_optimizer
from t2t.training.train_step import TrainStep
from tests.models.test_image_transformer import batch_for, task_of

SETS = [name for name in registry.list_hparams() if family.of(None, name) is FAMILY]
SIZES = {
    "attention_key_channels": 4,
    "attention_value_channels": 12,
    "block_length": 4,
    "block_width": 3,
    "filter_size": 6,
    "hidden_size": 8,
    "moe_hidden_sizes": "6",
    "moe_layers_decoder": "1",
    "moe_num_experts": 6,
    "num_decoder_layers": 2,
    "num_heads": 2,
    "num_hidden_layers": 2,
}
BOTTOMS = {
    "<image_channel_embeddings_bottom>": "cat",
    "<image_channel_compress_targets_bottom>": "dmol",
}


def test_all_of_the_originals_sets_exist_and_their_likelihood_tells_their_modality(shared):
    """test_original_values.py compares all other values."""
    original = json.loads((shared / "reference/registry.json").read_text())["hparams"]
    theirs = {
        k: v["values"] for k, v in original.items() if v["module"] == "models.image_transformer"
    }
    assert len(theirs) == 74 and set(SETS) == {*theirs, "imagetransformer_minutes"}
    assert "imagetransformer_cifar_tpu_range" in registry.list_ranged_hparams()
    for name, values in theirs.items():
        assert registry.hparams(name).likelihood == BOTTOMS[values["bottom"]["targets"]]
        rules.check_hparams(registry.hparams(name), FAMILY)


@pytest.mark.full
@pytest.mark.parametrize("name", SETS)
def test_a_set_takes_a_step(name):
    hparams = registry.hparams(name)
    hparams = hparams.replace(**{key: size for key, size in SIZES.items() if hparams.get(key)})
    rules.check_hparams(hparams, FAMILY)
    rules.check_training_hparams(hparams)
    kind = "imagetransformer_moe" if "_moe_" in name else "imagetransformer"
    model = registry.model(kind)(hparams, task_of((3, 3, 3)))
    batch = tree.map_structure(ops.array, batch_for(model))
    step = TrainStep(model, build_optimizer(hparams), {}, use_xla=False, eagerly=True)
    before = {name: one.numpy() for name, one in step.state.trainable.items()}
    assert np.isfinite(step([batch], 0, 0.01)["loss"])
    for weight, one in step.state.trainable.items():
        assert 0 < np.abs(one - before[weight]).max() < np.inf, weight
