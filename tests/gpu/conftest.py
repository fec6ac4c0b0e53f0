"""T2T_GPU_TESTS_ON_CPU=1 runs these tests on a CPU, without what only a GPU can show."""

import os

import pytest

from t2t import runtime


@pytest.fixture(scope="session", autouse=True)
def on_gpu():
    if runtime.backend() != "jax":
        pytest.skip("needs JAX as the back end")
    from t2t import backend

    is_found = backend.accelerator() == "gpu"
    if not (is_found or os.environ.get("T2T_GPU_TESTS_ON_CPU")):
        pytest.skip("needs a GPU that JAX can use")
    return is_found


@pytest.fixture(scope="session")
def is_ampere_or_later(on_gpu):
    """Older cards have neither fast bfloat16 nor fused attention."""
    import jax

    return on_gpu and float(jax.devices()[0].compute_capability) >= 8
