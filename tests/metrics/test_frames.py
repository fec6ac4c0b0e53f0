import numpy as np
import pytest
import tensorflow as tf

from t2t.metrics import frames

TRUE = np.random.default_rng(0).integers(20, 230, (2, 3, 11, 11, 1), "uint8")


def test_psnr_is_by_frame_and_bytes_do_not_wrap():
    errors = np.array([1, 5, 20], "uint8")[:, None, None, None]
    expected = np.broadcast_to(20 * np.log10(255 / errors.ravel()), (2, 3))
    np.testing.assert_allclose(frames.psnr(TRUE - errors, TRUE), expected, rtol=1e-5)


def test_an_exact_frame_has_a_finite_psnr():
    assert frames.psnr(TRUE, TRUE) == pytest.approx(58.92, abs=0.01)


def test_ssim_follows_the_papers_formula_on_one_window():
    x, y = (one[..., 0].astype(float) for one in (TRUE[0, 0], TRUE[0, 0] // 2 + TRUE[1, 1] // 3))
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    weights = np.outer(bell, bell) / bell.sum() ** 2
    mx, my = (weights * x).sum(), (weights * y).sum()
    spread = (weights * ((x - mx) ** 2 + (y - my) ** 2)).sum()
    joint = (weights * (x - mx) * (y - my)).sum()
    c1, c2 = 2.55**2, 7.65**2
    expected = (2 * mx * my + c1) * (2 * joint + c2) / (mx**2 + my**2 + c1) / (spread + c2)
    assert frames.ssim(x[..., None], y[..., None]) == pytest.approx(expected, abs=1e-4)


def test_the_baseline_repeats_the_last_frame_of_the_context_however_small():
    context, true = TRUE[:, :2, :4], np.repeat(TRUE[:, 1:2, :4], 3, axis=1)
    scores = frames.scores_with_baseline(context, 255 - true, true)
    assert scores["ssim_last_frame"] == pytest.approx(np.ones((2, 3)), abs=1e-4)
    assert scores["ssim"].max() < 0 and scores["psnr"].max() < 10 < scores["psnr_last_frame"].min()


@pytest.mark.parametrize("shape", [(2, 3, 32, 20, 3), (2, 4, 9, 1)])
def test_ssim_equals_tensorflows(shape):
    random = np.random.default_rng(0)
    true = random.integers(256, size=shape, dtype="uint8")
    predicted = true // 2 + random.integers(100, size=shape, dtype="uint8")
    pair = tf.constant(predicted, tf.float32), tf.constant(true, tf.float32)
    expected = tf.image.ssim(*pair, 255, filter_size=min(11, *shape[-3:-1]))
    np.testing.assert_allclose(frames.ssim(predicted, true), expected, atol=1e-5)
