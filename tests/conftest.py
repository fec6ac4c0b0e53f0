import logging
import os
import random
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from t2t import runtime
from t2t.compat import old_code
from t2t.registry import Registries, is_built_in

runtime.prepare_imports()  # With T2T_BACKEND=jax, the tests run on JAX.
# A named back end keeps t2t-decoder on Keras. Tests of its choice of engine remove the name.
os.environ["T2T_BACKEND"] = runtime.backend()
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "8")

SHARED = Path(__file__).resolve().parents[2] / "shared"

# CI runs these models of the battery on one back end, and the Transformer on both.
ONE_BACK_END = {
    "tensorflow": (
        "basic_fc_relu", "bert", "glow", "imagetransformer",
        "lstm_seq2seq_attention_bidirectional_encoder", "next_frame_basic_deterministic", "resnet",
    ),
    "jax": ("bart", "cycle_gan", "next_frame_epva", "revnet", "t5", "text_cnn"),
}  # fmt: skip
# CI has no time for these on either back end. It runs their oracle tests and their invariants.
FULL_ONLY = (
    "evolved_transformer", "gpt2", "imagetransformer2d", "imagetransformer_moe",
    "img2img_transformer", "lstm_encoder", "lstm_seq2seq", "lstm_seq2seq_attention",
    "lstm_seq2seq_bidirectional_encoder", "next_frame_basic_recurrent",
    "next_frame_basic_stochastic", "next_frame_basic_stochastic_discrete", "next_frame_glow",
    "shake_shake", "transformer_encoder", "transformer_parser", "transformer_regressor",
    "transformer_revnet", "universal_transformer", "universal_transformer_encoder", "xception",
)  # fmt: skip

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process has one back end, and runs the tests that are for it."""
    if runtime.backend() != "jax":
        items[:] = [one for one in items if not _needs_jax(one)]
    for item in items:
        if item.path.parent.name in ("conformance", "oracle") or _needs_jax(item):
            item.add_marker("jax")
        if _is_left_out_of_ci(item):
            item.add_marker("full")


def _is_left_out_of_ci(item):
    on_jax = runtime.backend() == "jax"
    if item.path.parent.name == "conformance":
        model = hasattr(item, "callspec") and item.callspec.params["name"]
        return model in FULL_ONLY + ONE_BACK_END["tensorflow" if on_jax else "jax"]
    return on_jax and item.get_closest_marker("slow") and not _needs_jax(item)


def _needs_jax(item):
    return item.get_closest_marker("jax_only") or item.get_closest_marker("gpu")


def pytest_make_parametrize_id(val, argname):
    """Gzipped bytes hold the time, and each worker must collect the same test names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and of the original's outputs, which lies beside the checkout."""
    if not (SHARED / "reference").is_dir():
        reason = "needs the folder ../shared (real data and the original's outputs)"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("T2T_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # Tests put small stand-ins under the names of real archives.
        patch.setenv("T2T_ALLOW_CHECKSUM_MISMATCH", "1")
        yield


@pytest.fixture(autouse=True)
def library_logging():
    """Undoes the logging set-up of commands that ran earlier, so that `caplog` sees records."""
    logger = logging.getLogger("t2t")
    logger.handlers.clear()
    logger.propagate = True
    logger.setLevel(logging.INFO)


class Toy:
    """A corpus whose targets are its sources reversed, and a small model's flags for it."""

    WORDS = "red green blue dog cat bird runs sits sings über 狗".split()
    HPARAMS = (
        "hidden_size=32,filter_size=64,num_heads=2,num_hidden_layers=1,batch_size=256,"
        "learning_rate_constant=0.02,learning_rate_warmup_steps=20"
    )

    def __init__(self, folder, seed=0):
        from t2t.bin import datagen

        rng = random.Random(seed)
        self.folder, self.data_dir = folder, folder / "data"
        self.sources = [" ".join(rng.sample(self.WORDS, rng.randint(2, 4))) for _ in range(1500)]
        for name, lines in {
            "source": self.sources,
            "target": map(self.answer, self.sources),
        }.items():
            (folder / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
        flags = [f"--{name}={folder / name}" for name in ("source", "target")]
        flags += ["--problem=parallel_text", f"--data_dir={self.data_dir}"]
        assert datagen.COMMAND.main(flags) == 0

    @staticmethod
    def answer(source):
        return " ".join(reversed(source.split()))

    def flags(self, output_dir, *more, hparams=""):
        return [
            "--problem=parallel_text",
            f"--data_dir={self.data_dir}",
            f"--output_dir={output_dir}",
            "--hparams=" + ",".join(f"{k}={v}" for k, v in _pairs(self.HPARAMS, hparams).items()),
            "--random_seed=1",
            "--noxla_compile",
            *more,
        ]

    def train(self, output_dir, *more, hparams=""):
        from t2t.bin import trainer

        return trainer.COMMAND.main(self.flags(output_dir, *more, hparams=hparams))


def _pairs(*texts):
    return dict(pair.split("=") for text in texts for pair in text.split(",") if pair)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return Toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def toy_run(toy):
    """A run that has learned the toy corpus, on the compiled path. Tests must not change it."""
    folder = toy.folder / "run"
    flags = ["--xla_compile", "--train_steps=600", "--local_eval_frequency=200"]
    assert toy.train(folder, *flags, hparams="layer_prepostprocess_dropout=0.02") == 0
    return folder


@pytest.fixture
def forget_usr_dirs():
    """Undoes what the test registered, so that a later one can import the same folder."""
    yield
    for each in (Registries.problems, Registries.hparams, Registries.models):
        for name in [name for name, value in each._entries.items() if not is_built_in(value)]:
            del each._entries[name]
    for name, module in list(sys.modules.items()):
        if old_code.contains(getattr(module, "__dict__", {}).get("__file__") or os.devnull):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def private_environment():
    """Commands set TensorFlow's variables, which the processes of later tests would inherit."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True)
def no_gin_settings():
    yield
    if gin := sys.modules.get("gin"):
        gin.clear_config()
