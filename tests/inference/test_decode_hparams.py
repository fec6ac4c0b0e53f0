import pytest

from t2t.errors import UserError
from t2t.inference.decode_hparams import decode_hparams, with_defaults


def test_a_models_defaults_give_way_to_flags_and_overrides():
    defaults = {"alpha": 1.4, "beam_size": 2, "seed": 1, "source_prefix": "stored: "}
    options = decode_hparams("alpha=0.6", seed=7, source_prefix="")
    merged = with_defaults(options, "alpha=0.6", defaults)
    assert [merged.get(key) for key in defaults] == [0.6, 2, 7, ""]


@pytest.mark.parametrize("key", ["beam_size", "beam_sise"])
def test_a_models_defaults_are_checked(key):
    with pytest.raises(UserError, match=key):
        with_defaults(decode_hparams(), "", {key: 0})
