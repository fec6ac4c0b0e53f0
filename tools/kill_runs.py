"""Kills training runs at random moments, resumes them, and compares them to an undisturbed one.

python tools/kill_runs.py --runs=30
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

STEPS = 90
# Dropout, accumulation and Lookahead all have state. Saves and evaluations take much of the time.
HPARAMS = (
    "hidden_size=16,filter_size=32,num_heads=2,num_hidden_layers=1,batch_size=128,"
    "learning_rate_warmup_steps=10,optimizer=adam,optimizer_multistep_accumulate_steps=2,"
    "optimizer_lookahead_steps=3,layer_prepostprocess_dropout=0.2"
)
SIGNALS = [signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT]


def command(name, *flags):
    return [str(Path(sys.executable).with_name(name)), *flags]


def make_data(work):
    words, draw = "red green blue dog cat bird runs sits sings".split(), random.Random(0)
    rows = [draw.sample(words, draw.randint(2, 6)) for _ in range(600)]
    (work / "pairs.tsv").write_text("".join(f"{' '.join(r)}\t{' '.join(r[::-1])}\n" for r in rows))
    flags = ["--problem=parallel_text", f"--pairs={work}/pairs.tsv", f"--data_dir={work}/data"]
    subprocess.run(command("t2t-datagen", *flags), check=True, capture_output=True)


def start(work, folder, more):
    flags = [
        *("--problem=parallel_text", f"--data_dir={work}/data", f"--output_dir={folder}"),
        *(f"--hparams={HPARAMS}", f"--train_steps={STEPS}", "--random_seed=1"),
        *("--local_eval_frequency=15", "--save_checkpoints_secs=0.01", "--keep_checkpoint_max=2"),
        *("--gin_param=training.metrics=[]", *more),
    ]
    with open(f"{folder}.log", "a") as log:
        return subprocess.Popen(command("t2t-trainer", *flags), stdout=log, stderr=log)


def newest_step(folder):
    names = [path.stem for path in folder.glob("model.ckpt-*.safetensors")]
    return max((int(name.rpartition("-")[2]) for name in names), default=0)


def finish(process, folder):
    """Returns the last checkpoint's tensors, and the rest of what the run leaves."""
    if process.wait():
        sys.exit(f"The run failed:\n{Path(f'{folder}.log').read_text()}")
    rest = {
        name: json.loads((folder / name).read_text()) for name in ("best.json", "evaluations.json")
    }
    rest["partial"] = [path.name for path in folder.rglob("*.partial*")]
    return load_file(folder / f"model.ckpt-{STEPS}.safetensors"), rest


def kill(process, folder, draw, seconds):
    """Kills four in five runs just after a save, and the rest at any time, often in start-up."""
    if draw.random() < 0.2:
        time.sleep(draw.uniform(0, seconds * 0.8))
    else:
        step = draw.randrange(1, STEPS - 5)
        while newest_step(folder) < step and process.poll() is None:
            time.sleep(0.002)
        time.sleep(draw.uniform(0, 0.03))
    number = draw.choice(SIGNALS)
    process.send_signal(number)
    return number.name if process.wait() else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments, more = parser.parse_known_args()  # Other flags go to the trainer.
    draw, killed, lost = random.Random(arguments.seed), 0, 0
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        make_data(work)
        began = time.monotonic()
        expected, expected_rest = finish(start(work, work / "calm", more), work / "calm")
        seconds = time.monotonic() - began
        while killed < arguments.runs:
            folder = Path(tempfile.mkdtemp(dir=work))
            if not (cause := kill(start(work, folder, more), folder, draw, seconds)):
                continue  # It ended before the signal came.
            step = newest_step(folder)
            tensors, rest = finish(start(work, folder, more), folder)
            is_same = tensors.keys() == expected.keys() and rest == expected_rest
            is_same = is_same and all(
                np.array_equal(tensors[key], expected[key]) for key in tensors
            )
            killed, lost = killed + 1, lost + (not is_same)
            print(f"{cause} with step {step} saved: {'the same' if is_same else 'DIFFERENT'}")
    print(f"{killed - lost} of {killed} killed runs ended as the undisturbed one did, bit for bit.")
    return bool(lost)


if __name__ == "__main__":
    sys.exit(main())
