from t2t import registry
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.task import Task
from t2t.inference import limits
from t2t.inference.decode_hparams import decode_hparams
from t2t.text.byte_encoder import ByteTextEncoder


def test_a_users_hparam_named_max_positions_does_not_lift_the_limit():
    hparams = registry.hparams("transformer_tiny")
    hparams.add_hparam("max_positions", 512)
    names = ("inputs", "targets")
    task = Task(dict.fromkeys(names, "symbol"), dict.fromkeys(names, 258))
    encoders = dict.fromkeys(names, ByteTextEncoder())
    run = Experiment("", "toy", "transformer", None, hparams, None, task, encoders)
    assert limits.input_limit(decode_hparams(), run) == 1024
