"""CycleGAN: its training step, and the cipher of docs/models/cycle-gan.md."""

import collections
import dataclasses
import gzip
import operator
import re
import string
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.family_step import compare_steps
from benchmarks.report import Result

_ALPHABET = string.ascii_lowercase + "_"
_KEY = str.maketrans(_ALPHABET, "qwertyuiop_asdfghjklzxcvbnm")
_WIDTH, _LINES, _DEV_LINES, _STEPS = 31, 25_000, 500, 3000


def cycle_gan_step(bench: Bench) -> Iterator[Result]:
    """A training step of cycle_gan_small, on 2,048 tokens per side."""
    ids = [[4 if bench.quick else 64, 32], 2, 202]
    hparams = "vocab_size=202" + ",hidden_size=8,num_compress_steps=1" * bench.quick
    names = "algorithmic_cipher_shift200", "cycle_gan", "cycle_gan_small"
    yield from compare_steps(bench, *names, {"inputs": ids, "targets": ids}, hparams)


def cipher(bench: Bench) -> Iterator[Result]:
    """The share of a substitution cipher's symbols that CycleGAN recovers, with three seeds.

    The source and the target are different captions, and the last checkpoint decodes. So no aligned
    pair is used in training or to select a checkpoint.
    """
    train, dev = _letters(bench, "train"), _letters(bench, "val")[:_DEV_LINES]
    count, steps, seeds = (100, 1, [1]) if bench.quick else (_LINES, _STEPS, [1, 2, 3])
    secret = bench.write_lines("secret", (line.translate(_KEY) for line in train[:count]))
    data = {"problem": "parallel_text", "data_dir": bench.work / "data"}
    plain = bench.write_lines("plain", train[-count:])
    bench.command(
        "t2t", "t2t-datagen", **data, source=secret, target=plain, vocab_type="characters"
    )

    wanted = "".join(dev)
    commonest = max(collections.Counter(wanted).values()) / len(wanted)
    for seed in seeds:
        run = bench.work / f"run-{seed}"
        flags = {"model": "cycle_gan", "hparams_set": "cycle_gan_cipher", "schedule": "train"}
        measure = bench.command(
            "t2t",
            "t2t-trainer",
            **data,
            **flags,
            output_dir=run,
            train_steps=steps,
            random_seed=seed,
            xla_compile=not bench.quick,
        )
        outputs = bench.decode((line.translate(_KEY) for line in dev), output_dir=run)
        lines = zip(outputs, dev, strict=True)
        share = sum(sum(map(operator.eq, found, right)) for found, right in lines) / len(wanted)
        note = (
            f"Recovers {share:.1%} of the symbols; chance {1 / len(_ALPHABET):.1%}, "
            f"the commonest symbol {commonest:.1%}"
        )
        measure = dataclasses.replace(measure, details={"recovered": share})
        yield Result(f"CycleGAN on a cipher, {steps} steps", f"t2t, seed {seed}", measure, "", note)


def _letters(bench: Bench, part: str) -> list[str]:
    text = gzip.decompress((bench.data("multi30k") / f"{part}.en.gz").read_bytes()).lower()
    letters = re.sub(b"[^a-z]+", b"_", text).decode()
    return [letters[start : start + _WIDTH] for start in range(0, len(letters), _WIDTH)]


ROWS = {"cycle_gan_step": cycle_gan_step, "cipher": cipher}
