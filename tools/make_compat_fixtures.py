"""Has Tensor2Tensor 1.15.7 train the runs in tests/compat/fixtures, and run old_script.py on them.

Run it with the original's Python, 3.7 with TensorFlow 1.15:

    python tools/make_compat_fixtures.py

The model `summarizer` is the first one under "Porting a model" in docs/migration.md.
"""

import importlib
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import tensorflow as tf
from tensor2tensor.bin import t2t_trainer
from tensor2tensor.data_generators import algorithmic

ROOT = Path(__file__).resolve().parents[1]
TESTS = ROOT / "tests" / "compat"
KEPT = ("checkpoint", "flags_t2t.txt", "hparams.json", "model.ckpt-60.index", "model.ckpt-60.data*")
SEARCH = "beam_size=1,extra_length=2"


def record(script, case):
    model, hparams_set = script.CASES[case]
    flags = f"--problem={script.PROBLEM} --model={model} --hparams_set={hparams_set} "
    flags += f"--data_dir=data --output_dir={case} --train_steps=60 --schedule=train"
    tf.flags.FLAGS(["trainer", *flags.split(), "--keep_checkpoint_max=1", "--random_seed=1"])
    with tf.Graph().as_default():
        t2t_trainer.main(None)
    tf.keras.backend.clear_session()  # Or the second model would be named transformer_1.
    expected = {
        "losses": script.losses(case, case),
        "search": SEARCH,
        "outputs": script.predictions(case, case, SEARCH),
    }
    folder = TESTS / "fixtures" / case
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for pattern in KEPT:
        for path in Path(case).glob(pattern):
            shutil.copy(path, folder)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main():
    tf.enable_eager_execution()
    sys.path.insert(0, str(TESTS))
    script = importlib.import_module("old_script")
    guide = (ROOT / "docs" / "migration.md").read_text("utf-8").partition("## Porting a model")[2]
    exec(re.search(r"```python\n(.*?)```", guide, re.S).group(1), {"__name__": "guide"})
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("data")
        algorithmic.AlgorithmicShiftDecimal40.train_size = 500
        algorithmic.AlgorithmicShiftDecimal40.dev_size = 10
        algorithmic.AlgorithmicShiftDecimal40().generate_data("data", folder)
        for case in sys.argv[1:] or script.CASES:
            record(script, case)


if __name__ == "__main__":
    main()
