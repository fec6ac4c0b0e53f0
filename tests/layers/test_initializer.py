import keras
import numpy as np
import pytest

from t2t.hparams import keys
from t2t.layers.initializer import NamedInitializer

# For a gain of 2 and the shape (100, 300). The unit scalings apply their gain to the variance.
DEVIATIONS = {
    "uniform_unit_scaling": 0.1,
    "normal_unit_scaling": 0.1,
    "uniform": 0.2 / 3**0.5,
    "orthogonal": 2 / 300**0.5,
    "xavier": 200**-0.5,
    "": 200**-0.5,
}


@pytest.mark.parametrize("kind", keys.CHOICES["initializer"])
def test_each_draw_is_new_and_has_the_stated_spread(kind):
    keras.utils.set_random_seed(1)
    initializer = NamedInitializer(kind, 2.0)
    first, second = (np.ravel(initializer((100, 300))) for _ in range(2))
    assert first.std() == pytest.approx(DEVIATIONS[kind], rel=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
