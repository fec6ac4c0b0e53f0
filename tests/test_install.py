"""The extras for accelerators, and what a machine is told when its install cannot use one.

`make check-extras` resolves the extras, which needs a package index.
"""

import ctypes
import importlib.metadata
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from t2t import accelerators
from tests.gpu import small_transformer

LINUX = {"sys_platform": "linux", "platform_machine": "x86_64"}
MAC = {"sys_platform": "darwin", "platform_machine": "arm64"}
CUDA_EXTRA = "jax_cuda12_plugin nvidia-cudnn-cu12"
INSTALL_CUDA, INSTALL_TPU = 'pip install ".[cuda]"', 'pip install ".[tpu]"'


@pytest.fixture
def packages_of(pytestconfig):
    """Follows an extra of t2t into the extras of the installed JAX and TensorFlow."""
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]

    def follow(extra, platform, package="t2t"):
        own = package == "t2t"
        lines = (
            project["optional-dependencies"][extra] if own else importlib.metadata.requires(package)
        )
        for one in map(Requirement, lines):
            if not one.marker or one.marker.evaluate(platform | {"extra": extra}):
                yield one.name
                for inner in one.extras if one.name in ("t2t", "jax", "tensorflow") else ():
                    yield from follow(inner, platform, one.name)

    return lambda extra, platform: set(follow(extra, platform))


def test_the_cuda_extra_has_one_version_of_cuda_for_both_back_ends(packages_of):
    packages = packages_of("cuda", LINUX)
    assert {"jax-cuda12-plugin", "nvidia-cudnn-cu12", "nvidia-cublas-cu12"} <= packages
    assert all(name.endswith("-cu12") for name in packages if name.startswith("nvidia"))


def test_the_tpu_extra_has_libtpu(packages_of):
    assert "libtpu" in packages_of("tpu", LINUX)


@pytest.mark.parametrize(("extra", "platform"), [("cuda", MAC), ("tpu", MAC), ("all", LINUX)])
def test_other_installs_get_jax_without_an_accelerators_libraries(packages_of, extra, platform):
    packages = packages_of(extra, platform)
    assert "jax" in packages
    assert not [name for name in packages if name.startswith(("nvidia", "jax-cuda", "libtpu"))]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Makes up the hardware, and what is installed beside JAX and TensorFlow."""

    def set_up(installed="", cuda=None, capability=9, pci=(), lacks="", has_driver=True):
        names = {"jax", "tensorflow", *installed.split()} - {lacks}
        monkeypatch.setattr(accelerators, "_is_installed", names.__contains__)
        monkeypatch.setattr(accelerators, "_has_package", names.__contains__)
        monkeypatch.setattr(accelerators, "_NVIDIA_DEVICES", [tmp_path] if cuda else [])
        monkeypatch.setattr(accelerators, "_PCI_DEVICES", tmp_path)
        for number, device in enumerate(pci):
            (tmp_path / str(number)).mkdir()
            (tmp_path / f"{number}/vendor").write_text("0x1ae0\n")
            (tmp_path / f"{number}/device").write_text(f"{device}\n")

        def load(name):
            if not has_driver:
                raise OSError(name)
            return SimpleNamespace(
                cuInit=lambda flags: 0,
                cuDriverGetVersion=lambda out: out.__setitem__(0, round(cuda * 1000)),
                cuDeviceGetAttribute=lambda out, *_: out.__setitem__(0, capability),
            )

        library = SimpleNamespace(CDLL=load, c_int=ctypes.c_int, pointer=ctypes.pointer)
        monkeypatch.setattr(accelerators, "ctypes", library)

    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS"):
        monkeypatch.delenv(name, raising=False)
    accelerators.warn_if_unusable.cache_clear()
    yield set_up
    accelerators.warn_if_unusable.cache_clear()


TPU, NETWORK_CARD = "0x0063", "0x0042"


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ({}, "tensorflow"),
        ({"lacks": "tensorflow"}, "jax"),
        ({"installed": CUDA_EXTRA}, "tensorflow"),
        ({"installed": CUDA_EXTRA, "cuda": 12}, "jax"),
        ({"installed": CUDA_EXTRA, "cuda": 13}, "jax"),
        ({"installed": CUDA_EXTRA, "cuda": 13, "has_driver": False}, "tensorflow"),
        ({"installed": "nvidia-cudnn-cu12", "cuda": 13}, "tensorflow"),
        ({"installed": "jax_cuda13_plugin nvidia-cudnn-cu12", "cuda": 12}, "tensorflow"),
        ({"installed": "libtpu", "pci": [NETWORK_CARD, TPU]}, "jax"),
        ({"installed": "libtpu", "pci": [NETWORK_CARD]}, "tensorflow"),
        ({"pci": [TPU]}, "tensorflow"),
    ],
)
def test_the_default_back_end_is_the_one_that_sees_an_accelerator(machine, setup, expected):
    machine(**setup)
    assert accelerators.default_backend() == expected


def test_choosing_imports_no_back_end():
    program = (
        "import sys; from t2t import accelerators; accelerators.default_backend(); "
        "print({'jax', 'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("setup", "backend", "found", "parts"),
    [
        ({"cuda": 13}, "tensorflow", None, ["no CUDA libraries", INSTALL_CUDA]),
        ({"cuda": 11}, "tensorflow", None, ["supports CUDA 11", "driver 525", INSTALL_CUDA]),
        ({"installed": CUDA_EXTRA, "cuda": 11}, "jax", None, ["driver 525"]),
        (
            {"installed": "jax_cuda13_plugin", "cuda": 12},
            "tensorflow",
            None,
            ["driver 580", "pip uninstall jax-cuda13-plugin", INSTALL_CUDA],
        ),
        (
            {"installed": "jax_cuda13_plugin", "cuda": 13},
            "tensorflow",
            None,
            ["TensorFlow runs on the CPU", "--backend=jax"],
        ),
        (
            {"installed": "nvidia-cudnn-cu12", "cuda": 12},
            "jax",
            None,
            ["JAX runs on the CPU", "--backend=tensorflow", INSTALL_CUDA],
        ),
        (
            {"installed": CUDA_EXTRA, "cuda": 13, "capability": 12},
            "tensorflow",
            "gpu",
            ["compute capability 12", "--backend=jax"],
        ),
        (
            {"installed": "nvidia-cudnn-cu12", "cuda": 13, "capability": 12},
            "tensorflow",
            "gpu",
            ["no kernels", INSTALL_CUDA],
        ),
        ({"installed": CUDA_EXTRA, "cuda": 13}, "jax", None, ["unset LD_LIBRARY_PATH"]),
        ({"pci": [TPU]}, "tensorflow", None, ["has a TPU", INSTALL_TPU]),
        ({"pci": [TPU]}, "jax", None, ["has a TPU", INSTALL_TPU]),
        ({"installed": "libtpu", "pci": [TPU]}, "tensorflow", None, ["--backend=jax"]),
    ],
)
def test_an_unusable_accelerator_gets_its_cause_and_remedy(
    machine, caplog, setup, backend, found, parts
):
    machine(**setup)
    accelerators.warn_if_unusable(backend, found)
    [message] = caplog.messages
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize(
    ("setup", "backend", "found", "environment"),
    [
        ({"pci": [NETWORK_CARD]}, "tensorflow", None, {}),
        ({"cuda": 13}, "tensorflow", None, {"CUDA_VISIBLE_DEVICES": "-1"}),  # As --worker_gpu=0.
        ({"cuda": 13}, "jax", None, {"CUDA_VISIBLE_DEVICES": ""}),
        ({"installed": CUDA_EXTRA, "cuda": 13}, "jax", None, {"JAX_PLATFORMS": "cpu"}),
        ({"cuda": 13, "has_driver": False}, "tensorflow", None, {}),  # WSL, another maker's GPU.
        ({"installed": CUDA_EXTRA, "cuda": 13}, "tensorflow", "gpu", {}),
        ({"installed": CUDA_EXTRA, "cuda": 13, "capability": 12}, "jax", "gpu", {}),
        ({"installed": "libtpu", "pci": [TPU]}, "jax", "tpu", {}),
        ({"installed": "tensorflow-tpu", "pci": [TPU]}, "tensorflow", None, {}),
    ],
)
def test_an_accelerator_that_is_absent_hidden_or_in_use_gets_no_warning(
    machine, caplog, monkeypatch, setup, backend, found, environment
):
    machine(**setup)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    accelerators.warn_if_unusable(backend, found)
    assert caplog.messages == []


@pytest.mark.jax
def test_building_models_warns_once(machine, caplog, monkeypatch):
    machine(cuda=13)
    monkeypatch.setattr("t2t.backend.accelerator", lambda: None)
    for _ in range(2):
        small_transformer.build()
    assert sum(INSTALL_CUDA in message for message in caplog.messages) == 1
