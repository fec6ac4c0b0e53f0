"""Video data against what tools/make_video_data_fixtures.py recorded of Tensor2Tensor."""

from pathlib import Path

import numpy as np
import pytest

from t2t import registry
from t2t.compat.usr_dir import import_usr_dir
from t2t.data_generators import generation
from t2t.data_generators.engine import session
from t2t.io import example, images, tfrecord
from tests.data_generators.clips import split_of, stacked

FIXTURES = Path(__file__).parent / "fixtures" / "video_data"


@pytest.fixture
def old_clips(forget_usr_dirs):
    import_usr_dir(str(FIXTURES / "old_clips"))
    return registry.problem("old_clips")


def test_an_old_folder_gives_the_windows_that_it_gave(old_clips):
    wanted = dict(np.load(FIXTURES / "windows.npz"))
    split = split_of(old_clips, FIXTURES / "data")
    assert split.task.vocab_sizes["input_action"] == 3
    found = stacked(split.examples("train"))
    assert found.keys() == wanted.keys() - {"resized"}
    for name, values in found.items():
        np.testing.assert_array_equal(values, wanted[name], name)

    split = split_of(old_clips, FIXTURES / "data", preprocess_resize_frames=[4, 5])
    assert split.task.shapes["targets"] == (4, 5, 3)
    resized = stacked(split.examples("train"))["targets"]
    np.testing.assert_allclose(resized, wanted["resized"], atol=0.501)


def test_an_old_problem_writes_the_records_that_it_wrote(old_clips, tmp_path):
    def records(folder):
        paths = [*sorted(folder.glob("*-train-*")), *folder.glob("*-dev-*")]
        parsed = [example.parse(one) for path in paths for one in tfrecord.read_records(path)]
        for record in parsed:
            record["image/encoded"] = images.read(*record["image/encoded"]).tolist()
        return [path.name for path in paths], parsed

    generation.generate(old_clips, str(tmp_path), str(tmp_path))
    assert records(tmp_path) == records(FIXTURES / "data")


def test_shapes_are_those_that_matplotlib_drew():
    wanted = np.load(FIXTURES / "shapes.npz")["videos"].astype(int)
    draw = registry.problem("video_stochastic_shapes10k").generate_stochastic_shape_instance
    with session.seeded(7):
        errors = np.abs([list(draw()) for _ in wanted] - wanted)
    # It smoothed the edges of a circle as those of a polygon.
    assert errors.max() < 32 and errors.sum() < 0.005 * wanted.sum()
