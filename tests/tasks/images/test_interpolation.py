import numpy as np
import pytest

from t2t.errors import UserError
from t2t.tasks.images.interpolation import Interpolator
from tests.models.flows import disturbed, fresh, pixels
from tests.models.images import classifier

SHAPE = (16, 16, 3)
FIRST, LAST = pixels(2, *SHAPE) // 4 + 96


def walk(model, **options):
    interpolator = Interpolator(model)
    return interpolator.between(FIRST, LAST, interpolator.options(**options))


@pytest.fixture(scope="module")
def unrounded():
    """Returns the latents of a walk's steps, at each level. Pixels would round them."""
    model = disturbed(fresh("glow", "", SHAPE), 0.03)
    interpolator, found = Interpolator(model), []
    interpolator._check_return = lambda *_: None
    interpolator._to_images = lambda latents: found.append(latents) or latents[0]

    def latents_of(**options):
        interpolator.between(FIRST, LAST, interpolator.options(num_interp=5, **options))
        return found.pop()

    return latents_of


@pytest.mark.parametrize(
    ("name", "levels"), [("glow", 4), pytest.param("next_frame_glow", 2, marks=pytest.mark.jax)]
)
def test_a_walk_begins_and_ends_with_its_frames(name, levels, caplog):
    frames = walk(disturbed(fresh(name, f"n_levels={levels}", SHAPE), 0.03), num_interp=18)
    assert (frames.shape, frames.dtype) == ((18, *SHAPE), np.uint8)
    np.testing.assert_array_equal(frames[[0, -1]], [FIRST, LAST])
    distances = np.abs(frames - FIRST).mean(axis=(1, 2, 3))
    assert np.all(np.diff(distances) > 0) and not caplog.messages


def test_a_frame_that_rounding_loses_is_reported(caplog):
    model = fresh("glow", "", SHAPE)
    squashing = model.flow.levels[0].steps[0].coupling.network.last.norm.bias
    squashing.assign(np.full(squashing.shape, -200.0))
    walk(model, num_interp=2)
    assert "comes back from its latents with errors" in caplog.text


def test_only_the_chosen_levels_move_and_in_even_steps(unrounded):
    (fine, top), (_, top_of_all) = unrounded(level_interp=[1]), unrounded()
    assert not np.ptp(fine, axis=0).any()
    np.testing.assert_array_equal(top, top_of_all)
    np.testing.assert_allclose(top, np.linspace(top[0], top[-1], 5), atol=1e-6)


@pytest.mark.parametrize("rank", [1, 3])
def test_a_ranked_walk_moves_the_channel_of_that_rank(rank, unrounded):
    ranked = unrounded(channel_interp="ranked", rank_interp=rank)
    for whole, part in zip(unrounded(), ranked, strict=True):
        [moved] = np.flatnonzero(np.ptp(part, axis=0).max(axis=(0, 1)))
        distances = np.linalg.norm(whole[-1] - whole[0], axis=(0, 1))
        assert np.sum(distances >= distances[moved]) == rank
        np.testing.assert_array_equal(part[..., moved], whole[..., moved])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level_interp": [0, 2]}, r"this model's levels, \[0, 1\]"),
        ({"channel_interp": "some"}, "all or ranked"),
        ({"channel_interp": "ranked", "rank_interp": 7}, "exceeds the 6 channels of level 0"),
        ({"num_interp": 1}, "num_interp must be from 2"),
    ],
)
def test_a_walk_that_cannot_be_taken_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        Interpolator(fresh("glow", "", SHAPE)).options(**options)


def test_a_model_that_is_no_flow_is_refused():
    with pytest.raises(UserError, match="This model is basic_fc_relu"):
        Interpolator(classifier("basic_fc_relu"))
