import numpy as np
import pytest

from t2t.errors import UserError
from t2t.io import audio
from tests.tasks.speech.tones import encoded


def tone(rate):
    return 0.25 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)


@pytest.mark.parametrize(
    ("format", "subtype", "rate", "gains"),
    [
        ("WAV", "PCM_16", 8000, [1]),
        ("WAV", "PCM_U8", 11_025, [1]),
        ("WAV", "FLOAT", 44_100, [2, 0]),
        ("WAV", "ULAW", 16_000, [1]),
        ("FLAC", "PCM_24", 96_000, [0, 0, 3, 1, 1, 1]),
    ],
)
def test_any_rate_and_channel_count_gives_the_same_sound(format, subtype, rate, gains):
    found = audio.read(encoded(np.outer(tone(rate), gains), rate, format, subtype=subtype), 16_000)
    assert found.dtype == "float32" and abs(len(found) - 8000) <= 1
    np.testing.assert_allclose(found[100:7900], tone(16_000)[100:7900], atol=0.012)


def test_an_array_of_integers_is_scaled():
    found = audio.read(((tone(8000) * 2**15).astype("int16"), 8000), 8000)
    np.testing.assert_allclose(found, tone(8000), atol=1e-4)


@pytest.mark.parametrize(
    ("recording", "message"),
    [
        (b"not audio", "is damaged"),
        (b"", "is damaged"),
        (encoded(np.zeros(0)), "is empty"),
        (encoded(np.zeros(6001), 100), "longer than 60 seconds"),
        (encoded(np.full(99, np.nan), subtype="FLOAT"), "not finite"),
        (np.zeros(99), "a pair"),
        ((np.zeros((2, 99)), 8000), r"\[time, channels\]"),
        ("absent.wav", "absent.wav"),
    ],
)
def test_a_bad_recording_is_explained(recording, message):
    with pytest.raises(UserError, match=message):
        audio.read(recording, 16_000)
