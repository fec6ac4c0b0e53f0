"""Runs of images with random weights, and files for them."""

import numpy as np
from PIL import Image

from t2t import registry, settings
from t2t.checkpoints import store
from t2t.checkpoints.checkpoint import Snapshot
from t2t.checkpoints.experiment import Experiment
from t2t.data_generators.image_utils import image_record
from t2t.data_generators.task import Task
from t2t.io import tfrecord
from t2t.io.example import serialize
from t2t.models.weights import named_weights

SMALL = "hidden_size=8,filter_size=8,num_heads=2,num_hidden_layers=1"
KINDS = {
    "classifier": ("image_cifar10_plain", "basic_fc_relu", "basic_fc_small", "hidden_size=8"),
    "generator": (
        "image_cifar10_plain8_rev",
        "imagetransformer",
        "imagetransformer_tiny",
        f"{SMALL},num_decoder_layers=1,block_length=8,img_len=8,unconditional=False",
    ),
}


def write_run(folder, problem_name, model, hparams_set, changes):
    hparams, problem = settings.build_hparams(hparams_set, changes), registry.problem(problem_name)
    hparams.data_dir = str(folder)
    task = Task.of(problem, hparams)
    encoders = {name: problem.get_hparams().vocabulary[name] for name in task.modalities}
    run = Experiment(str(folder), problem_name, model, hparams_set, hparams, None, task, encoders)
    run.save()
    random = np.random.default_rng(3)
    weights = {
        name: random.normal(
            name.endswith("scale"), 0.5 / max(one.shape[0] / 16, 1) ** 0.5, one.shape
        )
        for name, one in named_weights(run.build_model()).items()
    }
    store.write(str(folder), Snapshot(7, {name: one.astype("f") for name, one in weights.items()}))
    return folder


def image(seed, height=32, width=32):
    """Smooth, as photographs are."""
    coarse = np.random.default_rng(seed).integers(30, 226, (4, 5, 3), "uint8")
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def write_images(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image(seed)).save(folder / name)
    return [str(folder / name) for name in names]


def write_dev_split(folder, labels):
    records = [serialize(image_record(image(seed), label)) for seed, label in enumerate(labels)]
    tfrecord.write_records(records, str(folder / "image_cifar10_plain-dev-00000-of-00001"))
