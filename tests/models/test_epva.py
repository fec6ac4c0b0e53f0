"""The mechanisms of EPVA, and the faults of the original that it must not have."""

import keras
import numpy as np
import pytest
from keras import ops

from t2t import backend, registry, settings
from t2t.data_generators.task import Task
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.layers.noise import Noise
from t2t.models import epva
from t2t.models.weights import named_weights
from tests.models.images import step_of
from tests.models.running import roll_out, training_gradients
from tests.models.shrunk_epva import shrunk
from tests.models.tiny import assert_close

SHAPE = (16, 16, 3)
MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


def task_of(shape=SHAPE, action_size=0, action_count=0):
    sides, actions = ["inputs", "targets"], ["input_action", "target_action"] * bool(action_size)
    sizes = dict.fromkeys(sides, 256) | dict.fromkeys(actions * bool(action_count), action_count)
    shapes = dict.fromkeys(sides, shape) | dict.fromkeys(actions, (action_size,))
    return Task(dict.fromkeys(shapes, "video"), sizes, shapes=shapes)


def noisy_model(task=None, **changes):
    """Its first weights are so small that they would hide what the codes do."""
    name, hparams = shrunk("next_frame_epva")
    model = registry.model(name)(hparams.replace(**changes), task or task_of())
    random = np.random.default_rng(0)
    for name, weight in named_weights(model).items():
        gain = 0.01 if name == "encoder/code/kernel" else 1.5
        spread = gain / np.prod(weight.shape[:-1]) ** 0.5 if name.endswith("kernel") else 0.1
        weight.assign(random.normal(name.endswith("scale"), spread, weight.shape))
    return model


def clips(seed=0, shape=SHAPE):
    frames = ops.array(np.random.default_rng(seed).integers(256, size=(2, 4, *shape)), "int32")
    return {"inputs": frames[:, :2], "targets": frames[:, 2:]}


def rolled_out(model, batch, count=2):
    return roll_out(model, batch, count, [0] * len(batch["inputs"]))["frames"].astype(int)


def losses_of(model, batch, **options):
    return {name: float(loss) for name, loss in model(batch, **options).losses.items()}


def codes_of(model, batch):
    return model.encode(np.hstack([batch["inputs"], batch["targets"]], dtype="float32") / 255)


@pytest.fixture(scope="module")
def model():
    return noisy_model()


def test_frames_are_drawn_from_predicted_codes_and_not_from_the_true_ones(model):
    """The original returned what the VAN made of the codes of the target frames."""
    batch = clips()
    codes, first = codes_of(model, batch), ops.cast(batch["inputs"][:, 0], "float32") / 255

    def drawn_from(later_codes):
        images, _ = model.van(first, model.van.appearance(first, codes[:, 0]), later_codes)
        return 255 * np.clip(images, 0, 1)

    predicted, _ = model.predict_codes(codes[:, :-1], None, 2)
    frames = rolled_out(model, batch)
    assert_close(frames, drawn_from(ops.stack(predicted[1:], 1)), 0.51)
    assert np.abs(frames - drawn_from(codes[:, 2:])).max() > 10


def test_context_frames_beyond_the_inputs_only_feed_training():
    """The original's set has 5 of them and 4 inputs, so its predictor read a target."""
    plain, fed, batch = noisy_model(), noisy_model(context_frames=3), clips()
    assert losses_of(fed, batch)["codes"] != pytest.approx(losses_of(plain, batch)["codes"])
    other_future = batch | {"targets": clips(1)["targets"]}
    np.testing.assert_array_equal(rolled_out(fed, other_future), rolled_out(plain, batch))


def test_the_lstms_remember(model):
    """With the original's cell_clip=0.0, every prediction was the same code."""
    codes = np.random.default_rng(0).normal(size=(1, 3, 8)).astype("f").repeat(2, 0)
    codes[1, 0] *= -1
    predicted, memory = model.predict_codes(ops.array(codes), None, 3)
    assert np.abs(predicted[-1][0] - predicted[-1][1]).max() > 0.01
    assert all(np.abs(layer.cell).max() > 0.1 for layer in memory.layers)


@pytest.mark.parametrize("key", ["enc_keep_prob", "van_keep_prob"])
def test_dropout_is_for_training_alone(key):
    """The original's stayed on."""
    kept, batch = {"enc_keep_prob": 1.0, "van_keep_prob": 1.0}, clips()
    plain, dropping = noisy_model(**kept), noisy_model(**kept | {key: 0.5})
    assert losses_of(dropping, batch) == losses_of(plain, batch)
    np.testing.assert_array_equal(rolled_out(dropping, batch), rolled_out(plain, batch))
    assert losses_of(dropping, batch, training=True) != losses_of(plain, batch, training=True)


def test_a_closed_mask_shows_the_first_frame_and_an_open_one_the_drawing():
    model, batch = noisy_model(), clips()
    last = model.van.decoder.exit
    last.kernel.assign(np.zeros(last.kernel.shape))
    last.bias.assign([1.0, 0.2, 0.0, -30.0])
    np.testing.assert_array_equal(rolled_out(model, batch), np.repeat(batch["inputs"][:, :1], 2, 1))
    last.bias.assign([1.0, 0.2, 0.0, 30.0])
    assert (rolled_out(model, batch) == [255, 51, 0]).all()


@pytest.mark.parametrize(("clips_pixels", "error"), [(True, 1.0), (False, 0.25 + 1.0 + 1.0)])
def test_clipping_forgives_only_what_lies_beyond_a_true_black_or_white(clips_pixels, error):
    model = noisy_model(clip_pixel_values=clips_pixels)
    last = model.van.decoder.exit
    last.kernel.assign(np.zeros(last.kernel.shape))
    last.bias.assign([-0.5, 2.0, -0.8, 30.0])
    batch = {
        name: ops.broadcast_to(ops.array([0, 255, 51]), (1, 2, *SHAPE))
        for name in ("inputs", "targets")
    }
    assert losses_of(model, batch)["frames"] == pytest.approx(error / 3, rel=1e-4)


def test_the_weight_of_the_code_loss_rises_about_its_delay(model):
    batch = clips()
    whole = losses_of(model, batch)
    for step, share in [(0, 4.54e-5), (540_000, 0.2689), (600_000, 0.5), (2_000_000, 1.0)]:
        found = losses_of(model, batch | {"step": ops.array(step, backend.COUNTER_DTYPE)})
        assert found == pytest.approx(whole | {"codes": share * whole["codes"]}, rel=1e-3)


def test_the_encoder_learns_from_both_losses_and_each_other_part_from_one(model):
    def taught_by(loss):
        _, gradients = training_gradients(model, clips(), loss)
        return {name.split("/")[0] for name, one in gradients.items() if np.any(one)}

    assert taught_by("frames") == {"encoder", "van"}
    assert taught_by("codes") == {"encoder", "predictor"}


def test_codes_may_have_length_one_and_an_absolute_error():
    model, batch = noisy_model(enc_pred_use_l2norm=True, enc_pred_use_l1_loss=True), clips()
    codes = codes_of(model, batch)
    predicted = np.stack(model.predict_codes(codes[:, :-1], None, 2)[0], 1)
    assert_close(np.linalg.norm(np.concatenate([codes, predicted], 1), axis=-1), 1)
    error = np.abs(predicted - codes[:, 1:]).mean((1, 2)).sum()
    assert losses_of(model, batch)["codes"] == pytest.approx(0.1 * error, rel=1e-4)


@pytest.mark.parametrize("count", [0, 3], ids=["real", "discrete"])
def test_prediction_reads_each_action_when_training_does(count):
    model, batch = noisy_model(task_of(action_size=1, action_count=count)), clips()
    actions = ops.array([[0, 1, 2, 0], [2, 0, 1, 1]], "int32" if count else "float32")[..., None]
    codes = codes_of(model, batch)
    state = model.observe(ops.cast(batch["inputs"], "float32"), actions[:, :1], None)
    predicted, _ = model.predict_codes(codes[:, :-1], actions, 2)
    for index in (1, 2):
        _, state = model.advance(state, actions[:, index], Noise(ops.zeros([2])))
        assert_close(state.code, predicted[index])

    def loss_with(place):
        taken = ops.one_hot([place] * 2, 4, dtype=actions.dtype)[..., None]
        given = {"input_action": taken[:, :2], "target_action": taken[:, 2:]}
        return losses_of(model, batch | given)["codes"]

    without = loss_with(-1)
    assert [loss_with(place) != without for place in range(4)] == [True, True, True, False]


def test_a_clip_gets_the_same_loss_alone_as_in_a_batch(model):
    batch = clips()
    alone = [losses_of(model, {k: v[row : row + 1] for k, v in batch.items()}) for row in (0, 1)]
    summed = {name: alone[0][name] + alone[1][name] for name in alone[0]}
    assert losses_of(model, batch) == pytest.approx(summed, rel=1e-5)


def test_frames_may_have_any_size_and_channels_and_the_context_one_frame():
    shape = (21, 10, 1)
    model = noisy_model(task_of(shape), video_num_input_frames=1)
    state = model.observe(ops.cast(clips(shape=shape)["inputs"][:, :1], "float32"), None, None)
    assert model.advance(state, None, Noise(ops.zeros([2])))[0].frame.shape == (2, *shape)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("pred_depth=3", "must be even"),
        ("context_frames=0", "at least 1"),
        ("van_keep_prob=0", "above 0 and at most 1"),
        ("enc_pred_loss_scale=-1", "0 or more"),
        ("enc_layers=[1,1]", "one value for each stage"),
        ("enc_filters=[8,0,8,8]", "at least 1"),
        ("pred_noise_std=1", "adversarial"),
        ("reward_prediction=True", "predicts rewards"),
    ],
)
def test_wrong_hparams_are_named(change, message):
    with pytest.raises(UserError, match=message):
        rules.check_hparams(settings.build_hparams("next_frame_epva_tiny", change), epva.FAMILY)


@pytest.mark.slow
def test_it_learns_to_move_a_square():
    frames = np.zeros((len(MOVES), 4, *SHAPE), "int32")
    for clip, move in zip(frames, MOVES, strict=True):
        for time, frame in enumerate(clip):
            top, left = 6 + 2 * time * move
            frame[top : top + 4, left : left + 4] = 255
    batch = {"inputs": frames[:, :2], "targets": frames[:, 2:]}
    keras.utils.set_random_seed(0)
    name, hparams = shrunk("next_frame_epva_tiny")
    # With only four units a layer, success would depend on the seed and on the CPU's rounding.
    hparams = hparams.replace(enc_filters=[8, 16], enc_size=32, hidden_size=32, van_filters=8)
    model = registry.model(name)(hparams.replace(enc_pred_loss_scale_delay=100.0), task_of())
    step = step_of(model, batch)
    for number in range(300):
        step([batch], number, 0.005 * min(number / 20, 1, 3 - number / 100))
    # Black frames err by 1 here, the last frame by 1.5, and the best blur by over 0.7.
    error = np.square(rolled_out(model, batch) - frames[:, 2:]).sum()
    assert error / np.square(frames[:, 2:]).sum() < 0.2
