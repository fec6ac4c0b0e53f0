import pytest

from t2t import registry
from t2t.compat.missing import NotPortedError

MODELS = """
    import tensorflow as tf
    from tensorflow.contrib.rnn import LSTMCell
    from tensor2tensor.layers import common_layers
    from tensor2tensor.models import bytenet, transformer
    from tensor2tensor.utils import registry, t2t_model

    class Cell(tf.nn.rnn_cell.RNNCell):
        pass

    @registry.register_model
    class OldBody(t2t_model.T2TModel):
        def body(self, features):
            return features["inputs"] * tf.get_variable("scale", [])

    @registry.register_model
    class OldEncode(transformer.Transformer):
        def encode(self, inputs, target_space, hparams, features=None, losses=None):
            return common_layers.dense(inputs, 8)

    @registry.register_model
    class OldConstructor(transformer.Transformer):
        def __init__(self, *args, **kwargs):
            super(OldConstructor, self).__init__(*args, **kwargs)
            self._decoder_function = None

    @registry.register_model
    class OldBase(bytenet.ByteNet):
        pass

    @registry.register_model
    class Alias(transformer.Transformer):
        pass

    @registry.register_model
    class Ported(transformer.Transformer):
        def body(self, features, training):
            return 2 * super().body(features, training)
"""


def test_importing_old_models_needs_no_tensorflow(write_usr_dir, python):
    write_usr_dir(MODELS)
    script = """
        import sys
        from tensor2tensor.utils import registry, usr_dir
        usr_dir.import_usr_dir("my_usr_dir")
        assert "old_body" in registry.list_models()
        assert not {"tensorflow", "keras"} & set(sys.modules)
    """
    python("script.py", script=script)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("old_body", "it has body"),
        ("old_encode", "it has encode"),
        ("old_constructor", "it has _decoder_function"),
        ("old_base", "derives from tensor2tensor.models.bytenet.ByteNet"),
    ],
)
def test_an_old_model_points_to_the_guide_when_used(load, name, cause):
    usr = load(MODELS)
    with pytest.raises(NotPortedError, match=f"{cause}.*docs/migration.md"):
        registry.model(name)
    with pytest.raises(NotPortedError):
        usr.OldBody(None, "train")


def test_in_a_script_the_classes_are_t2ts_and_old_subclasses_are_refused_too():
    from tensor2tensor.models import transformer

    assert transformer.Transformer is registry.model("transformer")

    @registry.register_model
    class InScript(transformer.Transformer):
        def decode(self, *args):
            pass

    with pytest.raises(NotPortedError, match="it has decode"):
        registry.model("in_script")


def test_subclasses_without_old_hooks_become_real_transformers(load):
    import numpy as np

    from t2t.data_generators.task import Task

    load(MODELS)
    hparams = registry.hparams("transformer_test")
    task = Task(dict.fromkeys(["inputs", "targets"], "symbol"), {"inputs": 8, "targets": 8})
    alias, ported = (registry.model(name)(hparams, task) for name in ("alias", "ported"))
    assert isinstance(alias, registry.model("transformer")) and alias.name == "alias"
    features = {"inputs": np.array([[3, 1]], "int32"), "targets": np.array([[4, 5, 1]], "int32")}
    logits = alias(features).logits
    ported(features)
    ported.set_weights(alias.get_weights())
    assert np.abs(logits).max() > 0
    np.testing.assert_allclose(ported(features).logits, 2 * logits, atol=1e-5)
