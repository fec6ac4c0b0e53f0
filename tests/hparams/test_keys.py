"""Every key of every set is used, declared inert, or refused."""

import ast
import collections
from pathlib import Path

import pytest

import t2t
from t2t import registry, settings
from t2t.checkpoints import experiment
from t2t.checkpoints.run_folder import Names
from t2t.errors import UserError
from t2t.hparams import keys, rules
from t2t.models import family

FAMILIES = [family.of(name) for name in registry.list_models()]
GROUPS = [keys.ARCHITECTURE, keys.INERT, keys.REFUSED, keys.COMMAND_KEYS]


@pytest.fixture(scope="module")
def read_keys():
    """The keys that the source reads as `hparams.key` or `hparams.get("key")`.

    Setting or checking a key is no use of it, so the files that declare hparams do not count.
    """
    root, found = Path(t2t.__file__).parent, set()
    patterns = ("hparams/*.py", "models/**/*hparams*.py", "models/*/__init__.py")
    declarations = {path for pattern in patterns for path in root.glob(pattern)}
    for path in set(root.rglob("*.py")) - declarations:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(key), *_]):
                    pass
                case ast.Attribute(owner, key, ast.Load()):
                    pass
                case _:
                    continue
            if ast.unparse(owner).endswith("hparams"):
                found.add(key)
        if "schedule_factors(hparams)" in path.read_text("utf-8"):
            found.add("learning_rate_schedule")
        if "hparams.get(LOCAL_SGD_STEPS" in path.read_text("utf-8"):
            found.add("optimizer_local_sgd_steps")
    return found


def test_every_key_of_every_set_is_read_inert_or_refused(read_keys):
    # Users' models may read compress_steps, so the base family does not declare it inert.
    known = read_keys | keys.COMMAND_KEYS | {"compress_steps"}
    undeclared = {}
    for name in registry.list_hparams():
        record = family.of(None, name)
        given = registry.hparams(name).values().keys() | keys.OPTIONAL.keys()
        undeclared |= dict.fromkeys(given - known - {*record.inert, *record.refused}, name)
    assert undeclared == {}


def test_no_key_is_declared_twice():
    counts = collections.Counter(key for group in GROUPS for key in group)
    assert [key for key, count in counts.items() if count > 1] == []


def test_keys_with_rules_are_read(read_keys):
    for one in [family.BASE, *FAMILIES]:
        assert {*one.architecture, *one.choices, *one.bounds} - read_keys == set()


def test_inert_keys_are_not_read(read_keys):
    """The source is not told apart by family, so this holds only the keys that all ignore."""
    assert read_keys.intersection(*(one.inert for one in FAMILIES)) == set()


def test_setting_an_inert_key_warns_with_the_reason(caplog):
    settings.build_hparams("transformer_base", "moe_k=3,hidden_size=8")
    [message] = caplog.messages
    assert "moe_k has no effect" in message and keys.INERT["moe_k"] in message


@pytest.mark.parametrize(("model", "warnings"), [("transformer", 2), ("a_users_model", 0)])
def test_a_users_model_may_read_the_keys_that_the_transformer_ignores(model, warnings, caplog):
    model_family = family.of(model, "basic_1")
    settings.build_hparams("basic_1", "dropout=0.3,video_num_input_frames=4", None, model_family)
    assert len(caplog.messages) == warnings


def test_another_familys_optional_key_warns(caplog):
    settings.build_hparams("next_frame_tiny", "video_loss=l2")
    assert caplog.messages == []
    settings.build_hparams("transformer_tiny", "video_loss=l2")
    assert "video_loss has no effect" in caplog.text


@pytest.mark.parametrize(
    ("key", "reader"), [("audio_num_mel_bins", "audio_folder"), ("img_len", "image_folder")]
)
def test_a_key_of_another_kind_of_problem_warns(key, reader, tmp_path, caplog):
    for problem, warnings in [(reader, 0), ("parallel_text", 1)]:
        experiment.plan_training(str(tmp_path), Names(problem, None, None, f"{key}=16", "data"))
        assert caplog.text.count(f"{key} has no effect") == warnings


@pytest.mark.parametrize(
    ("model", "own_set"),
    [("resnet", "resnet_18"), ("revnet", "revnet_104"), ("bert", "bert_base"), ("glow", "Glow's")],
)
def test_another_familys_set_is_refused_with_a_suitable_one(model, own_set):
    with pytest.raises(UserError, match=own_set):
        rules.check_hparams(registry.hparams("transformer_tiny"), family.of(model))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("next_frame_tiny", "preprocess_resize_frames=32"),
        ("next_frame_tiny", "preprocess_resize_frames=[32]"),
        ("glow_tiny", "optimizer_adam_epsilon=-1"),
        ("glow_hparams", "clip_grad_norm=off"),
    ],
)
def test_a_value_of_the_wrong_kind_is_explained(name, change):
    with pytest.raises(UserError, match=f"{change.partition('=')[0]} must be"):
        rules.check_hparams(settings.build_hparams(name, change), family.of(None, name))


def test_an_inert_number_of_heads_need_not_divide_the_width():
    hparams = settings.build_hparams("cycle_gan_cipher", "hidden_size=30")
    rules.check_hparams(hparams, family.of("cycle_gan"))
    with pytest.raises(UserError, match="num_heads=4 must divide"):
        rules.check_hparams(hparams, family.of("transformer"))


def test_choices_may_be_numbers():
    record = family.BASE.but(choices={"kernel_height": (0, 1)})
    with pytest.raises(UserError, match="t2t has: 0, 1"):
        rules.check_hparams(registry.hparams("basic_1"), record)


@pytest.mark.parametrize("key", keys.REFUSED)
def test_a_refused_key_takes_only_what_is_built(key):
    built, mechanism = keys.REFUSED[key]
    other = {bool: not built, str: "other", dict: {"targets": len}}.get(type(built), 1)
    base = registry.hparams("transformer_base")
    rules.check_hparams(base.replace(**{key: built}), family.BASE)
    with pytest.raises(UserError, match=f"^{key}=.* needs {mechanism}"):
        rules.check_hparams(base.replace(**{key: other}), family.BASE)


@pytest.mark.parametrize("key", [*keys.CHOICES, "optimizer", "learning_rate_schedule"])
def test_an_unbuilt_choice_is_refused_with_the_built_ones(key):
    hparams = registry.hparams("transformer_base").replace(**{key: "other"})
    with pytest.raises(UserError, match=f"{key} cannot be 'other'. t2t has: \\w+"):
        rules.check_hparams(hparams, family.BASE)
        rules.check_training_hparams(hparams)


def test_any_set_accepts_an_optional_key_and_holds_it_only_then():
    assert not keys.OPTIONAL.keys() & settings.build_hparams("basic_1").values().keys()
    values = settings.build_hparams("basic_1", "optimizer_ema_decay=0").values()
    assert {key: values[key] for key in keys.OPTIONAL if key in values} == {
        "optimizer_ema_decay": 0
    }
    with pytest.raises(UserError, match=r"optimizer_ema_decai\..*optimizer_ema_decay"):
        settings.build_hparams("basic_1", "optimizer_ema_decai=0.9")
    with pytest.raises(UserError, match="must be a whole number"):
        settings.build_hparams("basic_1", "optimizer_local_sgd_steps=0.5")
