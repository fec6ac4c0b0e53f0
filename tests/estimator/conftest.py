from unittest import mock

import numpy as np
import pytest

from t2t.checkpoints import checkpoint, store

# The rate changes with each step, and does not depend on --train_steps.
SMALL = (
    "max_length=16,layer_prepostprocess_dropout=0.1,learning_rate_schedule=constant*linear_warmup"
)


class Runs:
    """Trains the toy model with the flag, or without it on the same batches."""

    def __init__(self, toy):
        self.toy = toy

    def flags(self, folder, steps, *more, hparams=""):
        flags = ["--schedule=train", f"--train_steps={steps}", *more]
        return self.toy.flags(folder, *flags, hparams=f"{SMALL},{hparams}")

    def estimator(self, folder, steps, *more, hparams=""):
        from t2t.bin import trainer

        flags = self.flags(folder, steps, "--use_tpu_estimator", *more, hparams=hparams)
        return trainer.COMMAND.main(flags)

    def ordinary(self, folder, steps, *more, hparams=""):
        from t2t.bin import trainer

        with self.same_batches():
            return trainer.COMMAND.main(self.flags(folder, steps, *more, hparams=hparams))

    @staticmethod
    def same_batches():
        return mock.patch("t2t.training.executor.Executor.needs_fixed_shapes", True)

    @staticmethod
    def newest(folder):
        return store.read(checkpoint.newest(str(folder)), None, with_state=True)

    def assert_same(self, folder, other):
        found, wanted = self.newest(folder), self.newest(other)
        assert found.step == wanted.step
        for ours, theirs in [(found.weights, wanted.weights), (found.state, wanted.state)]:
            assert ours.keys() == theirs.keys()
            for name, value in ours.items():
                np.testing.assert_allclose(value, theirs[name], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.fixture(scope="session")
def runs(toy):
    return Runs(toy)


@pytest.fixture(scope="session")
def learned(toy):
    """A run that learned the toy corpus through TPUEstimator. Tests must not change it."""
    folder = toy.folder / "estimator_run"
    flags = ["--xla_compile", "--local_eval_frequency=0"]
    flags += ["--train_steps=600", "--use_tpu_estimator"]
    assert toy.train(folder, *flags, hparams="max_length=16,layer_prepostprocess_dropout=0.02") == 0
    return folder


@pytest.fixture(scope="session")
def six_ordinary_steps(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ordinary")
    assert runs.ordinary(folder, 6) == 0
    return folder
