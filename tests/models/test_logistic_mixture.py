import numpy as np
import pytest
from keras import ops

from t2t import backend
from t2t.layers.initializer import NamedInitializer
from t2t.models.image_transformer.modalities import LogisticMixtureImage, gumbel_sample

# The log-odds of two components, and then their centres, log-scales and slopes.
TWO_CHANNELS = [0.3, -0.2, -0.5, 0.4, 0.9, -0.1, -2.0, -3.0, -2.5, -1.5, 0.8, -1.2]


def probabilities(parameters, channels):
    """Of every pixel that there is."""
    pixels = np.indices((256,) * channels, "int32").reshape(channels, -1).T
    mixture = LogisticMixtureImage((len(pixels), 1, channels), 4, 2, NamedInitializer(), name="t")
    logits = ops.tile(ops.array(parameters, "float32")[None, None], [1, len(pixels), 1])
    nats = np.float64(mixture.negative_log_likelihood(logits, pixels.reshape(1, -1)))
    return np.exp(-nats.reshape(-1, channels).sum(axis=1)).reshape((256,) * channels)


@pytest.mark.parametrize("log_scale", [-20, -5, 0, 12])
@pytest.mark.parametrize("centre", [0.0, -3.0])
def test_probabilities_sum_to_one(log_scale, centre):
    parameters = np.array(TWO_CHANNELS)
    parameters[2:6] += centre
    parameters[6:10] += log_scale
    assert probabilities(parameters, 2).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.full
def test_the_probabilities_of_all_colours_sum_to_one():
    mixture = LogisticMixtureImage((256, 256, 3), 4, 2, NamedInitializer(), name="t")
    logits = np.tile(np.random.default_rng(0).normal(-1, 1, 20).astype("float32"), (1, 256**2, 1))
    pixels, total = np.indices((1, 256, 256), "int32").reshape(3, -1).T.copy(), 0.0
    for pixels[:, 0] in range(256):
        total += (
            np.exp(
                -3 * np.float64(mixture.negative_log_likelihood(logits, pixels.reshape(1, -1)))
            ).sum()
            / 3
        )
    assert total == pytest.approx(1, abs=1e-4)


def test_a_far_tail_keeps_its_gradient():
    mixture = LogisticMixtureImage((1, 1, 1), 4, 1, NamedInitializer(), name="t")

    def nats(logits):
        return mixture.negative_log_likelihood(logits, ops.array([[254]]))

    _, gradient = backend.vjp(nats, ops.array([[[0.0, -1.0, -6.0]]]), ops.ones((1, 1)))
    assert float(gradient[0, 0, 1]) == pytest.approx(-np.exp(6), rel=1e-3)


@pytest.mark.jax
def test_a_seed_draws_the_same_on_each_back_end():
    seeds = ops.array([0, 1, -9, 2**31 - 1])
    assert np.asarray(gumbel_sample(ops.zeros((4, 256)), 1.0, seeds, 7)).tolist() == [
        181,
        121,
        113,
        6,
    ]


def test_drawn_channels_depend_on_each_other_as_the_likelihood_says():
    mixture = LogisticMixtureImage((1, 1, 2), 4, 2, NamedInitializer(), name="t")
    seeds = ops.arange(4000)
    pixels = mixture.draw(
        ops.tile([TWO_CHANNELS], [len(seeds), 1]),
        1.0,
        lambda log_odds, temperature, number: gumbel_sample(log_odds, temperature, seeds, number),
    )
    counts = np.histogram2d(*np.transpose(pixels), bins=np.arange(257))[0]
    excess = counts / len(seeds) - probabilities(TWO_CHANNELS, 2)
    assert np.abs(excess.cumsum(0).cumsum(1)).max() < 0.035


def test_a_low_temperature_draws_towards_the_centre_and_not_to_the_ends():
    """This wide a logistic makes 0 and 255 the likeliest levels."""
    mixture = LogisticMixtureImage((1, 1, 1), 4, 1, NamedInitializer(), name="t")
    seeds, logits = ops.arange(500), ops.tile([[0.0, 100 / 127.5 - 1, -0.5]], [500, 1])

    def choose(log_odds, temperature, number):
        return gumbel_sample(log_odds, temperature, seeds, number)

    assert np.unique(mixture.draw(logits, 0.0, choose)).tolist() == [100]
    spread = 127.5 * np.exp(-0.5) * 0.1 * np.pi / 3**0.5
    assert np.std(mixture.draw(logits, 0.1, choose)) == pytest.approx(spread, rel=0.15)
