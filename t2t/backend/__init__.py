"""The little that `keras.ops` lacks: compiling, gradients, loops, random numbers and some kernels.

`tensorflow.py` and `jax.py` define the same names. Those of Keras's back end are exported here, and
the first of the two files describes them.
"""

from typing import TYPE_CHECKING, Any

from t2t import runtime

runtime.prepare_imports()

import keras  # noqa: E402
import numpy as np  # noqa: E402

from t2t.errors import UserError  # noqa: E402

NAME: str = keras.config.backend()
if TYPE_CHECKING or NAME == "tensorflow":
    from t2t.backend.tensorflow import *  # noqa: F403
elif NAME == "jax":
    from t2t.backend.jax import *  # noqa: F403
else:
    raise UserError(
        f"Keras was imported with the back end {NAME}. t2t runs on: {', '.join(runtime.BACKENDS)}."
    )


def to_numpy(tensors: Any) -> Any:
    """Waits for a nest of tensors, and copies them to the host."""
    return keras.tree.map_structure(lambda one: one if one is None else np.asarray(one), tensors)
