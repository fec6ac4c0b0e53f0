"""Each registered set, shrunk, takes a step through t2t-trainer."""

import numpy as np
import pytest

from t2t import registry
from t2t.bin import trainer
from t2t.checkpoints import checkpoint, store
from t2t.data_generators import generation, text_problems
from t2t.errors import UserError
from t2t.hparams import rules
from t2t.models import family, transformer
from t2t.models.weights import named_weights
from tests.models.tiny import PAIRS, TEXT, assert_close, eagerly, padded, tiny_model

WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight"]
SIZES = {
    "attention_key_channels": 4,
    "attention_value_channels": 12,
    "context_length": 8,
    "conv_first_kernel": 3,
    "filter_size": 12,
    "hidden_size": 8,
    "max_relative_position": 3,
    "num_decoder_layers": 1,
    "num_encoder_layers": 1,
    "num_heads": 2,
    "num_hidden_layers": 1,
    "optimizer_multistep_accumulate_steps": 2,
    "split_to_length": 8,
}
# Numbers that turn a mechanism on when they are not 0.
SWITCHES = (
    "attention_key_channels", "attention_value_channels", "clip_grad_norm", "grad_noise_scale",
    "max_input_seq_length", "max_target_seq_length", "optimizer_adafactor_beta1",
    "optimizer_multistep_accumulate_steps", "split_to_length", "symbol_dropout", "weight_decay",
    "context_length",
)  # fmt: skip
SETS = [name for name in registry.list_hparams() if family.of(None, name) is transformer.FAMILY]


class Spelling(text_problems.Text2TextProblem):
    vocab_type = text_problems.VocabType.CHARACTER
    is_generate_per_split = True
    dataset_splits = ({"split": "train", "shards": 1}, {"split": "eval", "shards": 1})

    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        return ({"inputs": word, "targets": word[::-1]} for word in WORDS)


class Words(Spelling, text_problems.Text2SelfProblem):
    def generate_samples(self, data_dir, tmp_dir, dataset_split):
        for number, word in enumerate(WORDS, start=1):
            yield {"targets": f"{word} {word} {word}", "line_number": [number]}


def mechanisms(name):
    """All that picks a path through the code: names, booleans, and whether a switch is on."""
    values = registry.hparams(name).values()
    chosen = {
        key: value
        for key, value in values.items()
        if isinstance(value, str | bool) and key not in transformer.FAMILY.inert
    }
    return frozenset((chosen | {key: bool(values.get(key)) for key in SWITCHES}).items())


REPRESENTATIVES = set({mechanisms(name): name for name in reversed(SETS)}.values())


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("data"))
    for problem in (Spelling, Words):
        registry.register_problem(problem)
        generation.generate(problem(), folder, folder)
    yield folder
    for name in ("spelling", "words"):
        del registry.Registries.problems._entries[name]


@pytest.fixture
def train(data_dir, tmp_path, capsys):
    def run(name, changes):
        is_language_model = registry.hparams(name).get("self_attention_type", "").endswith(
            "product_relative_v2"
        ) or name.startswith(("lmx", "transformer_ptb"))
        flags = {
            "problem": "words" if is_language_model else "spelling",
            "model": "transformer",
            "hparams_set": name,
            "hparams": ",".join(f"{key}={value}" for key, value in changes.items()),
            "data_dir": data_dir,
            "output_dir": tmp_path,
            "schedule": "train",
            "train_steps": changes.get("optimizer_multistep_accumulate_steps", 1),
            "xla_compile": False,
            "random_seed": 1,  # At this width, some draws overflow float16 and skip the update.
        }
        with eagerly():
            status = trainer.COMMAND.main([f"--{key}={value}" for key, value in flags.items()])
        return status, capsys.readouterr().err

    return run


def shrunk(hparams):
    changes = {key: size for key, size in SIZES.items() if hparams.get(key)}
    changes |= {"batch_size": 4 if hparams.use_fixed_batch_size else 64, "batch_shuffle_size": 2}
    changes["max_length"] = 32
    if hparams.activation_dtype == "float16":  # The usual first scale may overflow, and skip.
        changes["mixed_precision_optimizer_init_loss_scale"] = 64
    if "single_cycle" in hparams.learning_rate_schedule:
        changes["learning_rate_warmup_steps"] = 0  # It must end before the training does.
    return changes


@pytest.mark.filterwarnings("ignore:Even though the `tf.config.experimental_run_functions_eagerly`")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in REPRESENTATIVES else pytest.mark.full)
        for name in SETS
    ],
)
def test_a_set_trains(name, train, tmp_path):
    hparams = registry.hparams(name)
    changes = shrunk(hparams)
    status, log = train(name, changes)
    assert status == 0, log

    snapshot = store.read(checkpoint.newest(str(tmp_path)), PAIRS, with_state=True)
    assert snapshot.step == changes.get("optimizer_multistep_accumulate_steps", 1)
    # A warm-up starts at a rate of 0, so it is the optimizer's state that shows the gradients.
    for weight in snapshot.weights:
        slots = [value for key, value in snapshot.state.items() if key.endswith(f"/{weight}")]
        assert 1e-20 < np.max([np.abs(slot).max() for slot in slots]) < np.inf, weight


def test_sets_without_the_transformers_keys_are_refused(train):
    assert all("num_heads" in registry.hparams(name) for name in SETS)
    status, log = train("basic_1", {})
    assert status == 2 and "basic_1 does not suit transformer" in log


def test_lmx_relative_reaches_as_far_as_max_length():
    """It leaves `max_relative_position` at 0, with which Tensor2Tensor failed."""
    hparams = registry.hparams("lmx_relative")
    assert hparams.max_relative_position == 0
    rules.check_hparams(hparams, transformer.FAMILY)
    with pytest.raises(UserError, match="needs max_relative_position or max_length"):
        rules.check_hparams(hparams.replace(max_length=0), transformer.FAMILY)

    kind = f"self_attention_type={hparams.self_attention_type},max_relative_position="
    unset, given = (tiny_model(TEXT, kind + reach) for reach in ("0", "16"))
    table = named_weights(unset)["decoder/layer_0/self_attention/attention/relative/keys"]
    assert tuple(table.shape) == (2, 16, 4)
    batch = {"targets": padded([[4, 7, 3, 9, 2, 1]])}
    assert_close(unset(batch).logits, given(batch).logits)
