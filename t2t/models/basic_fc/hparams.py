"""The hparams set of `basic_fc_relu`."""

from t2t import registry
from t2t.hparams import HParams
from t2t.models.common_hparams import basic_params1


@registry.register_hparams
def basic_fc_small() -> HParams:
    return basic_params1().replace(
        batch_size=128,
        hidden_size=256,
        num_hidden_layers=2,
        initializer="uniform_unit_scaling",
        initializer_gain=1.0,
        weight_decay=0.0,
        dropout=0.0,
    )
