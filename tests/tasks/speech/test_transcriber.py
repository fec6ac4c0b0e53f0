"""A model learns made-up tones, and transcribes files."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import t2t
from t2t.bin import decoder
from t2t.errors import UserError
from t2t.io import audio
from tests.tasks.speech import tones

WORDS = list(tones.PITCHES)
SMALL = (
    "hidden_size=16,filter_size=16,num_heads=2,num_encoder_layers=1,audio_conv_filters=8,"
    "audio_num_mel_bins=12,optimizer=adam,learning_rate_constant=0.02,min_length_bucket=64,"
    "learning_rate_warmup_steps=10,layer_prepostprocess_dropout=0,audio_added_silence=0"
)
SEED = 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    source = tones.write_corpus(folder / "source", 90)
    t2t.datagen(problem="audio_folder", source=source, data_dir=folder / "data")
    return folder


@pytest.fixture(scope="module")
def scores(folder):
    flags = {"problem": "audio_folder", "data_dir": folder / "data", "output_dir": folder / "run"}
    return t2t.train(**flags, hparams=SMALL, train_steps=150, random_seed=SEED, xla_compile=False)


@pytest.fixture(scope="module")
def model(folder, scores):
    return t2t.load(folder / "run", data_dir=folder / "absent")


@pytest.mark.slow
def test_it_learns(scores):
    assert scores["word_error_rate"] == 0


@pytest.mark.slow
def test_it_transcribes_any_rate_and_channel_count(model, tmp_path):
    up, down, over = (tones.say(word, 1000).astype("float32") for word in WORDS)
    stereo = np.outer(audio.resample(up, 8000, 44_100), [0, 1])
    (tmp_path / "up.flac").write_bytes(tones.encoded(stereo, 44_100, "FLAC"))
    recordings = [tmp_path / "up.flac", tones.encoded(down), (over, 8000)]
    assert model.decode(recordings) == WORDS

    together = model.nbest([*recordings, (np.tile(up, 3), 8000)])
    [alone] = model.nbest(recordings[:1])
    assert alone[0].score == pytest.approx(together[0][0].score, abs=1e-4)
    assert model.decode(recordings[:1], prefixes=["do"])[0].startswith("do")


@pytest.mark.slow
def test_mistakes_are_explained(model, folder, caplog):
    with pytest.raises(UserError, match="Give a list"):
        model.decode("up.wav")
    with pytest.raises(UserError, match="is damaged"):
        model.decode([b"text"])
    model.decode([(np.tile(tones.say("up"), 4), 8000)])
    assert "may miss words" in caplog.text
    for format in ("saved_model", "ctranslate2"):
        with pytest.raises(UserError, match="speech cannot be exported or served"):
            t2t.export(output_dir=folder / "run", format=format)


@pytest.mark.slow
def test_the_decoder_reads_a_folder_and_reports_broken_files(folder, scores, tmp_path, capsys):
    paths = [tones.write(tmp_path / f"{n}.flac", word, 1000) for n, word in enumerate(WORDS)]
    (tmp_path / "3.wav").write_text("broken")
    status = decoder.COMMAND.main([f"--output_dir={folder}/run", f"--decode_from_file={tmp_path}"])
    printed = capsys.readouterr()
    assert status == 2 and "3.wav is damaged" in printed.err
    lines = [f"{path}\t{word}" for path, word in zip(paths, WORDS, strict=True)]
    assert printed.out.splitlines() == [*lines, f"{tmp_path}/3.wav\t"]


@pytest.mark.full
def test_the_decoder_reads_a_list_and_the_dev_set(folder, scores, tmp_path, capsys):
    paths = [tones.write(tmp_path / f"{n}.wav", word, 1000) for n, word in enumerate(WORDS)]
    (tmp_path / "list").write_text(f"{paths[0]}\n\n{paths[1]}\n")
    (tmp_path / "reference").write_text("up\n\nup\n")
    flags = [f"--output_dir={shutil.copytree(folder / 'run', tmp_path / 'run')}"]
    files = {"from_file": "list", "to_file": "out", "reference": "reference"}
    listed = [f"--decode_{flag}={tmp_path / name}" for flag, name in files.items()]
    assert decoder.COMMAND.main(flags + listed) == 0
    assert (tmp_path / "out").read_text() == "up\n\ndown\n"
    assert "word_error_rate 0.5" in capsys.readouterr().err

    assert decoder.COMMAND.main([*flags, f"--data_dir={folder}/data"]) == 0
    pairs = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert pairs and all(output == target in WORDS for output, target in pairs)


@pytest.mark.full
@pytest.mark.jax_only
def test_it_learns_and_decodes_on_jax_without_tensorflow(folder):
    code = f"""
import sys; sys.modules["tensorflow"] = None
import t2t
scores = t2t.train(problem="audio_folder", data_dir="data", output_dir="on_jax", hparams={SMALL!r},
                   train_steps=150, random_seed={SEED}, backend="jax")
assert scores["word_error_rate"] == 0, scores
assert t2t.load("on_jax", backend="jax").decode(["source/1.wav"]) == ["down"]
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
