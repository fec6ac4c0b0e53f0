"""A made-up language, in which each word is a tone that rises, falls, or does both."""

import io

import numpy as np
import soundfile

PITCHES = {"up": (400, 1500, 3000), "down": (3000, 1500, 400), "über": (400, 3000, 400)}


def say(word, seed=0, rate=8000):
    random = np.random.default_rng(seed)
    count, shift = int(random.uniform(0.16, 0.24) * rate), random.uniform(0.9, 1.1)
    pitch = shift * np.interp(np.linspace(0, 2, count), range(3), PITCHES[word])
    return 0.3 * np.sin(2 * np.pi * np.cumsum(pitch) / rate) + random.normal(0, 0.01, count)


def encoded(samples, rate=8000, format="WAV", **options):
    soundfile.write(file := io.BytesIO(), samples, rate, format=format, **options)
    return file.getvalue()


def write(path, word="up", seed=0, rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(say(word, seed, rate), rate, path.suffix[1:]))
    return path


def write_corpus(folder, count, rate=8000):
    """Each recording has its transcript beside it."""
    for number in range(count):
        word = list(PITCHES)[number % len(PITCHES)]
        path = write(folder / f"{number}.wav", word, number, rate)
        path.with_suffix(".txt").write_text(word + "\n", "utf-8")
    return folder
