import importlib
import pkgutil

import pytest

from t2t import registry
from t2t.compat import old_names
from t2t.compat.missing import Missing, NotPortedError

SAME = {
    "data_generators.generator_utils:generate_files": "generator_utils:generate_files",
    "data_generators.problem:SpaceID": "problem:SpaceID",
    "data_generators.text_problems:Text2ClassProblem": "text_problems:Text2ClassProblem",
    "data_generators.translate:problem.DatasetSplit": "problem:DatasetSplit",
    "data_generators.text_problems:modalities.ModalityType": "modality_type:ModalityType",
    "data_generators.algorithmic:AlgorithmicProblem": "datasets.algorithmic:AlgorithmicProblem",
    "data_generators.cipher:AlgorithmicCipherShift5": (
        "datasets.algorithmic:AlgorithmicCipherShift5"
    ),
}


@pytest.mark.parametrize(("old", "new"), SAME.items())
def test_old_names_yield_t2ts_objects(old, new):
    expected = pkgutil.resolve_name(f"t2t.data_generators.{new}")
    assert pkgutil.resolve_name(f"tensor2tensor.{old}") is expected


def test_every_row_of_the_tables_resolves():
    for old, sources in old_names.SOURCES.items():
        module = importlib.import_module(f"tensor2tensor.{old}")
        assert not any(isinstance(getattr(module, name), Missing) for name in module.__all__)
        assert module.__all__ or not sources
    for old in old_names.RENAMED:
        module, _, name = old.rpartition(".")
        assert not isinstance(pkgutil.resolve_name(f"tensor2tensor.{module}:{name}"), Missing)


def test_the_usual_imports():
    from tensor2tensor.data_generators import text_encoder, tokenizer
    from tensor2tensor.layers import common_hparams
    from tensor2tensor.models.research.lm_experiments import lmx_base
    from tensor2tensor.models.video import epva_params
    from tensor2tensor.utils.registry import register_problem

    import tensor2tensor
    from t2t.text.subword_encoder import SubwordTextEncoder
    from tensor2tensor import models, problems

    assert text_encoder.SubwordTextEncoder is SubwordTextEncoder
    assert text_encoder.tokenizer is tokenizer
    assert register_problem is registry.register_problem
    assert problems.problem("text2text_tmpdir_rev").was_reversed
    assert tensor2tensor.utils.metrics.Metrics.ACC == "accuracy"
    assert models.transformer.transformer_tiny().hidden_size == 128
    assert common_hparams.basic_params1().hidden_size == 64
    assert lmx_base().optimizer == "Adafactor"
    assert epva_params.next_frame_epva().enc_size == 64
    assert "é" in tokenizer._ALPHANUMERIC_CHAR_SET and "-" not in tokenizer._ALPHANUMERIC_CHAR_SET
    assert text_encoder.native_to_unicode(b"\xc3\xa9\xff") == "é"


def test_star_import_and_an_hparams_set_that_wraps_its_namesake(load):
    load("""
        from tensor2tensor.models.transformer import *
        from tensor2tensor.utils import registry
        @registry.register_hparams("transformer_tiny")
        def mine():
            hparams = transformer_tiny()
            update_hparams_for_tpu(hparams)
            return hparams
    """)
    assert registry.hparams("transformer_tiny").max_length == 64
    from t2t.models.transformer.hparams import transformer_tiny

    registry.Registries.hparams._entries["transformer_tiny"] = transformer_tiny


def test_what_t2t_lacks_can_be_mentioned_and_fails_when_used(load):
    usr = load("""
        from tensor2tensor.data_generators import timit, translate_enxx
        from tensor2tensor.layers import common_attention
        from tensor2tensor.models.research import universal_transformer
        from tensor2tensor.utils import expert_utils, registry, trainer_lib

        CORPORA = translate_enxx._DATASETS + [["url", ("a", "b")]]

        @expert_utils.add_name_scope()
        def layer(x):
            return x

        @registry.register_problem
        class Speech(timit.Timit):
            pass

        @registry.register_hparams
        def universal():
            return universal_transformer.universal_transformer_base()
    """)
    for use, name in [
        (lambda: list(usr.CORPORA), "translate_enxx._DATASETS"),
        (lambda: usr.layer(1), "expert_utils.add_name_scope"),
        (lambda: registry.problem("speech"), "Speech derives from .*timit.Timit"),
        (lambda: registry.hparams("universal"), "universal_transformer_base"),
        (lambda: usr.common_attention.multihead_attention(1), "multihead_attention.*Keras"),
        (lambda: usr.trainer_lib.create_estimator(), r"t2t\.load"),
    ]:
        with pytest.raises(NotPortedError, match=f"{name}.*docs/migration.md"):
            use()


def test_patching_an_old_module_is_refused_since_t2t_would_not_see_it():
    from tensor2tensor.data_generators import tokenizer

    tokenizer.encode = tokenizer.encode
    with pytest.raises(NotPortedError, match=r"tokenizer\.encode would not change"):
        tokenizer.encode = str.split
