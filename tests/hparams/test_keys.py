"""Every key of every set is used, declared inert, or refused."""

import ast
import collections
from pathlib import Path

import pytest

import t2t
from t2t import registry, settings
from t2t.errors import UserError
from t2t.hparams import keys, rules
from t2t.models import family

USED = keys.ARCHITECTURE | keys.ADJUSTABLE | keys.DISTILLATION_PLAN
FAMILIES = [family.of(name) for name in registry.list_models()]
GROUPS = [
    keys.ARCHITECTURE,
    keys.ADJUSTABLE,
    keys.DISTILLATION_PLAN,
    keys.MODEL_SPECIFIC,
    keys.INERT,
    keys.REFUSED,
    keys.COMMAND_KEYS,
]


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


def test_every_key_of_every_set_is_accounted_for():
    def declared(name):
        one = family.of(None, name)
        own = {*one.architecture, *one.adjustable, *one.inert, *one.refused}
        return own | keys.DISTILLATION_PLAN | keys.COMMAND_KEYS

    strays = {
        key: name
        for name in registry.list_hparams()
        for key in registry.hparams(name).values()
        if key not in declared(name)
    }
    assert strays == {}


def test_no_key_is_declared_twice():
    counts = collections.Counter(key for group in GROUPS for key in group)
    assert [key for key, count in counts.items() if count > 1] == []
    assert keys.CHOICES.keys() <= USED


def test_used_keys_are_read(read_keys):
    used = USED.union(*(one.architecture | one.adjustable for one in FAMILIES))
    assert used - read_keys <= {"compress_steps"}  # The base family keeps it for users' models.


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
