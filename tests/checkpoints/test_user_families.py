"""A user's model declares a family as a built-in one does, inherits one, or has none."""

import subprocess
import sys

import numpy as np
import pytest

from t2t import registry, settings
from t2t.bin import trainer
from t2t.checkpoints import checkpoint, restore, store, tf1
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import bert, family, resnet, transformer
from t2t.models.image_classifier import ImageClassifier
from t2t.models.model import Model
from t2t.models.video.video_model import VideoModel
from t2t.models.weights import named_weights
from tests.models.tiny import LABELS

pytestmark = pytest.mark.usefixtures("forget_usr_dirs")

USR_DIR = r"""
import keras

from t2t import registry
from t2t.hparams import rules
from t2t.models.family import BASE
from t2t.models.model import Model


@registry.register_model
class BagOfWords(Model):
    family = BASE.but(
        architecture=("activation",),
        inert={"It has one layer.": ("num_hidden_layers",)},
        choices={"activation": ("relu", "tanh")},
        bounds={rules.at_least(4): ("hidden_size",)},
        tf1_names={r"body/my_dense/(kernel|bias)": r"hidden/\1"},
    )

    def __init__(self, hparams, task):
        super().__init__(hparams, task)
        self.hidden = keras.layers.Dense(hparams.hidden_size, hparams.activation, name="hidden")

    def body(self, features, training):
        return self.hidden(keras.ops.sum(features["inputs"], axis=1, keepdims=True))


@registry.register_hparams
def bag_of_words_small():
    return registry.hparams("basic_1").replace(activation="relu", hidden_size=4, batch_size=64)
"""


@pytest.fixture
def usr_dir(tmp_path):
    (folder := tmp_path / "my_models").mkdir()
    (folder / "__init__.py").write_text(USR_DIR)
    return folder


def test_a_declared_table_loads_the_originals_checkpoint(usr_dir, tmp_path):
    import_usr_dir(str(usr_dir))
    model = registry.model("bag_of_words")(settings.build_hparams("bag_of_words_small"), LABELS)
    model.create_weights()
    old_names = {
        "inputs/embedding/table": "symbol_modality_11_4/input_emb/weights_0",
        "hidden/kernel": "body/my_dense/kernel",
        "hidden/bias": "body/my_dense/bias",
        "targets/classifier/kernel": "class_label_modality_3_4/dense/kernel",
        "targets/classifier/bias": "class_label_modality_3_4/dense/bias",
    }
    random, weights = np.random.default_rng(0), named_weights(model)
    values = {name: random.random(one.shape, "float32") for name, one in weights.items()}
    old = {f"bag_of_words/{old_names[name]}": value for name, value in values.items()}
    tf1.write_tensors(str(tmp_path / "model.ckpt-1"), old)

    found = checkpoint.newest(str(tmp_path))
    restore.restore(model, found)
    for name, value in values.items():
        np.testing.assert_array_equal(weights[name].numpy(), value)
    assert "body/my_dense/kernel" in store.read(found, LABELS).weights  # Without the table.


def test_the_trainer_follows_declared_hparams(usr_dir, tmp_path, capsys):
    (tmp_path / "texts.csv").write_text(
        "text,label\n" + "".join(f"text {n},{n % 2 == 0}\n" for n in range(40))
    )

    def train(hparams, *more):
        flags = [f"--t2t_usr_dir={usr_dir}", "--problem=labeled_text", "--model=bag_of_words"]
        flags += [f"--data_dir={tmp_path / 'data'}", f"--output_dir={tmp_path / 'run'}"]
        flags += ["--hparams_set=bag_of_words_small", "--train_steps=1", "--schedule=train"]
        status = trainer.COMMAND.main([*flags, "--noxla_compile", f"--hparams={hparams}", *more])
        return status, " ".join(capsys.readouterr().err.split())

    status, log = train("num_hidden_layers=9", "--generate_data", f"--source={tmp_path}/texts.csv")
    assert status == 0 and "no effect on this model. It has one layer." in log
    for hparams, message in {
        "activation=gelu": "t2t has: relu, tanh",
        "hidden_size=2": "hidden_size must be at least 4",
        "activation=tanh": "activation: was relu, now tanh",
    }.items():
        status, log = train(hparams)
        assert status == 2 and message in log


@pytest.mark.parametrize("base", [Model, ImageClassifier, VideoModel])
def test_a_subclass_of_a_public_base_needs_no_declaration(base):
    registry.register_model("mine")(type("Mine", (base,), {"__module__": __name__}))
    assert family.of("mine", "basic_1") == family.BASE
    # A built-in hparams set brings its family's checks, and nothing of that family's weights.
    found = family.of("mine", "bert_tiny")
    assert (found.pretrained, found.task_kind, found.needs_wordpiece) == (None, None, False)
    rules.check_hparams(registry.hparams("bert_tiny"), found)
    assert "hidden_size" in family.of("mine", "resnet_18").architecture  # ResNet ignores it.
    with pytest.raises(UserError, match="mask_rate"):
        rules.check_hparams(registry.hparams("bert_tiny").replace(mask_rate=2.0), found)


@pytest.mark.parametrize("package", [bert, resnet, transformer])
def test_a_subclass_of_a_built_in_model_inherits_its_family(package):
    base, declared = registry.model(package.__name__.rpartition(".")[2]), package.FAMILY
    registry.register_model("mine")(type("Mine", (base,), {"__module__": __name__}))
    found = family.of("mine")
    assert base.family is declared and found.architecture >= declared.architecture
    assert (found.pretrained, found.tf1_converter) == (declared.pretrained, declared.tf1_converter)
    assert "dropout" in declared.inert and "dropout" not in found.inert  # Its code may read it.
    assert "num_heads" in found.architecture


def test_a_wrong_declaration_is_explained():
    with pytest.raises(UserError, match="tuple of hparam names"):
        family.BASE.but(architecture="activation")
    with pytest.raises(UserError, match=r"Mine\.family must be a Family"):
        type("Mine", (Model,), {"family": "transformer"})


@pytest.mark.parametrize("shape", [(1, 64), (1, 1, 128), (1, 1, 1, 64)])
def test_a_body_that_returns_another_shape_is_explained(shape):
    class Mine(Model):
        def body(self, features, training):
            return np.zeros(shape, "float32")

    ids = np.ones((1, 1), "int32")
    with pytest.raises(UserError, match=r"must return \[batch, length, 64\]"):
        Mine(registry.hparams("basic_1"), LABELS)({"inputs": ids, "targets": ids})


@pytest.mark.parametrize("name", registry.list_models())
def test_a_built_in_class_agrees_with_its_record(name):
    model_class, record = registry.model(name), family.of(name)
    assert model_class.family is record
    assert record.has_headline_metric == (model_class.headline_metric is not None)


def test_built_in_families_import_no_framework():
    script = """
import sys
from t2t import registry
from t2t.models import family
assert all(map(family.of, registry.list_models()))
assert all(map(registry.hparams, registry.list_hparams()))
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
