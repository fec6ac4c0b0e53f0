"""t2t-trainer on an Image Transformer."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from t2t.bin import datagen, trainer


@pytest.mark.slow
def test_it_learns_each_class_and_shows_its_samples(tmp_path, capsys):
    colours = np.uint8([[200, 30, 30], [30, 30, 200]])
    for label, colour in enumerate(colours):
        (tmp_path / f"images/{label}").mkdir(parents=True)
        for number in range(100):
            pixels = colour + np.random.default_rng(number).integers(0, 2, (4, 4, 3), "uint8")
            Image.fromarray(pixels).save(tmp_path / f"images/{label}/{number}.png")
    data = [f"--data_dir={tmp_path}/data", "--problem=image_folder_rev"]
    assert datagen.COMMAND.main([*data, f"--source={tmp_path}/images"]) == 0
    flags = [
        *data,
        f"--output_dir={tmp_path}/run",
        "--model=imagetransformer",
        "--hparams_set=imagetransformer_minutes",
        "--hparams=img_len=4,block_length=4,hidden_size=16,num_decoder_layers=1,batch_size=8,"
        "likelihood=cat,optimizer=adam,learning_rate_constant=0.03,sampling_temp=0.3,"
        "multiply_embedding_mode=sqrt_depth",
        "--noxla_compile",
        "--random_seed=1",
    ]
    assert trainer.COMMAND.main([*flags, "--train_steps=200", "--eval_samples=2"]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["bits_per_dim"] < 1.5
    assert trainer.COMMAND.main([*flags, "--train_steps=201", "--eval_samples=0"]) == 0

    (shown,) = EventAccumulator(str(tmp_path / "run/eval")).Reload().Images("samples")
    pixels = np.int32(Image.open(io.BytesIO(shown.encoded_image_string)))
    assert (shown.step, pixels.shape) == (200, (4, 8, 3))
    assert np.abs(pixels - colours.repeat(4, axis=0)).max() < 4
