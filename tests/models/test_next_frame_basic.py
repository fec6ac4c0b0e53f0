"""The mechanisms of the basic video models. tests/oracle holds them against the original."""

import keras
import numpy as np
import pytest
from keras import ops

from t2t import registry, settings
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.layers.noise import Noise
from t2t.models import family
from t2t.models.next_frame.heads import RegressedPixels
from t2t.models.next_frame.model import add_pixel_noise
from t2t.models.next_frame.schedules import kl_weight, sampling_probability, uses_prediction
from tests.models.basic_clips import basic_model, clip_task, random_clips
from tests.models.images import step_of
from tests.models.running import roll_out, training_gradients
from tests.models.tiny import assert_close


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def sensitive_model(set_ending, changes="", **options):
    """For a set that regresses. Without training, a change inside would be rounded away."""
    model = basic_model(set_ending, changes, **options)
    model.pixels.change.kernel.assign(50 * model.pixels.change.kernel)
    return model


def rolled(model, clips, count=2, seeds=(0, 1)):
    return roll_out(model, clips, count, seeds)["frames"]


@pytest.mark.parametrize("ending", ["basic_recurrent", "basic_stochastic_discrete"])
def test_the_state_lasts_from_one_prediction_to_the_next(ending):
    """The original's ConvLSTMs started from zeros at each call."""
    model = sensitive_model(f"{ending}_tiny", "latent_predictor_temperature=0")
    frames = ops.cast(random_clips(model)["inputs"], "float32")
    first, state = model.advance(model.observe(frames, None, None), None, Noise([0, 1]))
    second, _ = model.advance(state, None, Noise([0, 1]))

    def after(*parts):
        state = model.observe(ops.concatenate(parts, axis=1), None, None)
        return model.advance(state, None, Noise([0, 1]))[0].frame

    np.testing.assert_array_equal(second.frame, after(frames, first.frame[:, None]))
    assert np.any(second.frame != after(first.frame[:, None]))


def test_the_full_latent_tower_trains_and_predicts():
    """The original raised an error."""
    model = sensitive_model("basic_recurrent_tiny", "full_latent_tower=True", action=3)
    clips = random_clips(model)
    _, gradients = training_gradients(model, clips)
    assert any(name.startswith("latent/tower/level_1") for name in gradients)
    assert [name for name, one in gradients.items() if not np.any(one)] == []
    assert np.any(rolled(model, clips, 1) != rolled(model, clips, 1, seeds=(2, 3)))


@pytest.mark.parametrize(
    "ending", [pytest.param("basic_stochastic", marks=pytest.mark.jax), "basic_stochastic_discrete"]
)
def test_a_clip_depends_on_its_own_seed_alone(ending):
    model = sensitive_model(f"{ending}_tiny")
    clips = random_clips(model)
    one, other = rolled(model, clips, 1), rolled(model, clips, 1, seeds=(0, 2))
    np.testing.assert_array_equal(one[0], other[0])
    assert np.any(one[1] != other[1])


@pytest.mark.parametrize("kind", ["concat", "multiplicative", "multi_additive"])
def test_a_real_action_changes_the_frame_after_it_and_none_before(kind):
    model = sensitive_model("l2", f"action_injection={kind}", action=(4,))
    clips = random_clips(model)
    one = rolled(model, clips)
    other = rolled(model, clips | {"target_action": -clips["target_action"]})
    np.testing.assert_array_equal(one[:, 0], other[:, 0])
    assert np.any(one[:, 1] != other[:, 1])


@pytest.mark.jax
@pytest.mark.parametrize(
    ("mode", "shares"),
    [
        ("ground_truth_only", [0, 0, 0]),
        ("prediction_only", [1, 1, 1]),
        ("prob", [0, 0.5, 1]),
        ("prob_inverse_exp", [0.008, 0.08, 0.8]),
        ("prob_inverse_lin", [0.00008, 0.404, 0.8]),
        ("count", [1 / 1001, 0.1292, 1]),
    ],
)
def test_the_share_of_predictions_follows_the_mode(mode, shares):
    changes = f"scheduled_sampling_mode={mode},scheduled_sampling_max_prob=0.8"
    hparams = settings.build_hparams("next_frame_tiny", changes + ",scheduled_sampling_k=1000")
    found = [float(sampling_probability(hparams, step)) for step in (0.0, 5e3, 1e6)]
    assert found == pytest.approx(shares, rel=1e-3)
    taken = np.sum(uses_prediction(hparams, 5e3, Noise(np.arange(100))))
    assert taken == pytest.approx(100 * shares[1], abs=0.5 if mode == "count" else 12)


@pytest.mark.parametrize("mode", ["ground_truth_only", "prediction_only"])
def test_training_continues_from_the_frames_that_the_mode_names(mode):
    changes = f"scheduled_sampling_mode={mode},dropout=0,residual_dropout=0"
    model = basic_model("tiny", changes)
    clips = random_clips(model)
    trained, from_truth = (
        float(model(clips, training=on).losses["targets"]) for on in (True, False)
    )
    assert (trained == pytest.approx(from_truth, abs=1e-5)) == (mode == "ground_truth_only")


@pytest.mark.parametrize(
    ("schedule", "halfway"), [("constant", 1), ("linear", 0.5), ("noisy_linear_cosine_decay", 0.75)]
)
def test_the_weight_of_the_kl_term_waits_for_two_stages_and_then_rises(schedule, halfway):
    changes = f"latent_loss_multiplier=1,latent_loss_multiplier_schedule={schedule}"
    hparams = settings.build_hparams("next_frame_basic_stochastic", changes)
    found = [
        np.mean([kl_weight(hparams, step, Noise([seed])) for seed in range(5)])
        for step in ops.array([29_999.0, 40_000.0, 50_001.0])
    ]
    assert_close(found, [0, halfway, 1], 0.05 if "noisy" in schedule else 1e-6)


def test_the_gaussian_latent_sees_the_true_frame_only_after_the_first_stage():
    model = basic_model("basic_stochastic", "num_iterations_1st_stage=5")
    clips = random_clips(model)
    for step, is_used in [(4, False), (5, True)]:
        _, gradients = training_gradients(model, clips | {"step": np.int32(step)}, "targets")
        assert np.any(gradients["latent/mean/kernel"]) == is_used


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("l1", 7.6 / 4),
        ("l2", (100 - 2.4**2) / 4),
        ("l2,video_l1_weight=2", (100 - 2.4**2) / 4 + 6),
        ("l1_raw", 3 / 255),
        ("l2_raw", 26 / 255**2),
    ],
)
def test_regression_forgives_small_errors_and_those_beyond_black_and_white(kind, expected):
    head = RegressedPixels(1, 4, settings.build_hparams("next_frame_l1", f"video_loss={kind}"))
    predicted, true = np.float32([[110, 52, -30, 300], [100, 50, 0, 255]])[:, None, None, None]
    loss = head.loss(ops.zeros((1, 1, 1, 1)), ops.array(predicted), ops.array(true), True)
    assert float(loss[0]) == pytest.approx(expected, rel=1e-5)


def test_pixel_noise_paints_the_background_over_the_context_in_training():
    clips = np.full((2, 2, 30, 30, 3), [10.0, 20.0, 30.0], "float32")
    clips[:, :, :10] = 200
    noisy = np.asarray(add_pixel_noise(ops.array(clips), 0.25, Noise([0, 1])))
    is_painted = np.any(noisy != clips, axis=-1)
    assert is_painted[:, :, :10].mean() == pytest.approx(0.25, abs=0.05)
    assert np.all(noisy[is_painted] == [10, 20, 30])

    changes = "dropout=0,residual_dropout=0,video_num_target_frames=1"
    model = basic_model("pixel_noise", changes)
    clips = random_clips(model)
    losses = [float(model(clips, training=on).losses["targets"]) for on in (False, False, True)]
    assert losses[0] == losses[1] != losses[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("bottleneck_bits=12", "8 must divide"),
        ("video_l1_weight=1", "no absolute error"),
        ("do_autoregressive_rnn=True", "which t2t lacks"),
        ("scheduled_sampling_mode=sometimes", "prob_inverse_lin"),
        ("video_modality_input_noise=1.5", "below 1"),
        ("share_lstm_weights=True,num_lstm_filters=8,hidden_size=4", "needs num_lstm_filters=16"),
    ],
)
def test_wrong_hparams_are_refused(changes, message):
    name = "next_frame_basic_recurrent"
    hparams = settings.build_hparams(name, changes)
    with pytest.raises(UserError, match=message):
        rules.check_hparams(hparams, family.of(name))
        registry.model(name)(hparams, clip_task())


def test_an_hparams_set_of_a_simpler_model_is_refused():
    with pytest.raises(UserError, match="--hparams_set=next_frame_basic_recurrent"):
        registry.model("next_frame_basic_recurrent")(registry.hparams("next_frame_l1"), clip_task())


def game(rows, seed):
    """An action moves a bar to one of two places, and the second of them is rewarded."""
    actions = np.random.default_rng(seed).integers(2, size=(rows, 3, 1)).astype("int32")
    places = np.roll(actions, 1, axis=1)
    frames = np.zeros((rows, 3, 8, 8, 3), "int32")
    frames[:] = 200 * (np.arange(8) == 1 + 4 * places)[..., None, None]
    clips = {"s": frames, "_action": actions, "_reward": places}
    return {
        side + name: values[:, part]
        for name, values in clips.items()
        for side, part in [("input", slice(2)), ("target", slice(2, 3))]
    }


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("deterministic", marks=pytest.mark.slow),
        *(
            pytest.param(kind, marks=pytest.mark.full)
            for kind in ("stochastic", "stochastic_discrete", "recurrent")
        ),
    ],
)
def test_a_tiny_model_learns_where_an_action_leads_and_what_it_earns(kind):
    name = f"next_frame_basic_{kind}"
    hparams = settings.build_hparams(f"{name}_tiny", "num_compress_steps=2")
    model = registry.model(name)(hparams, clip_task(action=2, reward=2))
    step = step_of(model, game(8, 0))
    for number in range(150):
        step([game(8, number)], number, 0.02 * (1 - number / 150))
    clips = game(16, 1000)
    made = roll_out(model, clips, 1, np.arange(16))
    np.testing.assert_array_equal(made["rewards"], clips["target_reward"][..., 0])
    # Repeating the last frame is off by 25 levels on average.
    assert np.abs(made["frames"] - clips["targets"]).mean() < 3
