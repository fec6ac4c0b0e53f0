import importlib.util

import pytest

from t2t.bin import decoder, trainer
from t2t.bin import eval as evaluator


@pytest.mark.skipif(
    importlib.util.find_spec("tensorflow_estimator") is not None, reason="this has TPUEstimator"
)
@pytest.mark.parametrize("command", [trainer, evaluator, decoder])
def test_the_flag_says_what_to_do(command, tmp_path, capsys):
    flags = ["--use_tpu_estimator", f"--output_dir={tmp_path / 'run'}"]
    assert command.COMMAND.main(flags) == 2
    message = capsys.readouterr().err
    assert "TensorFlow 2.15" in message and "tools/make_estimator_env.sh" in message
    assert not (tmp_path / "run").exists()
