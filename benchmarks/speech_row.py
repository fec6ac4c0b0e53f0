"""Speech recognition with the defaults of audio_folder, on the Free Spoken Digit Dataset."""

import json
import shutil
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.report import Result
from t2t.io import archives

_DIGITS = "zero one two three four five six seven eight nine".split()
_TEST_TAKES, _TAKES = 5, 20
_MAX_MINUTES = 3


def speech(bench: Bench) -> Iterator[Result]:
    """The word error rate of audio_folder's default model, on spoken digits.

    Takes 0 to 4 are the official test set. Datagen holds out a dev set from takes 5 to 19.
    """
    archives.unpack(str(bench.data("digits") / "recordings.tar.xz"), str(bench.work / "all"))
    for path in sorted((bench.work / "all").rglob("*.wav"))[:: 37 if bench.quick else 1]:
        digit, _, take = path.stem.split("_")
        if int(take) < _TAKES:
            folder = bench.work / "digits" / ("test" if int(take) < _TEST_TAKES else "train")
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name)
            (folder / f"{path.stem}.txt").write_text(_DIGITS[int(digit)])
    data = {"problem": "audio_folder", "data_dir": bench.work / "data"}
    bench.command("t2t", "t2t-datagen", **data, source=bench.work / "digits")
    run, minutes = bench.work / "run", min(bench.train_minutes, _MAX_MINUTES)
    measure = bench.train(**data, output_dir=run, train_minutes=minutes)
    bench.command("t2t", "t2t-eval", output_dir=run, eval_use_test_set=True, eval_steps=0)
    test, dev = json.loads(bench.last_output()), measure.details
    note = (
        f"Word errors at step {dev['step']:,}: test {test['word_error_rate']:.1%}, "
        f"dev {dev['word_error_rate']:.1%}"
    )
    yield Result("Training on spoken digits", "t2t", measure, "10% in 15 minutes", note)
