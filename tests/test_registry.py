import subprocess
import sys

import pytest

from t2t import registry, registry_index
from t2t.errors import MissingExtraError, T2TError, UserError
from t2t.hparams import HParams
from t2t.registry import Registries, Registry


@pytest.fixture(autouse=True)
def forget_registrations():
    yield
    for each in (Registries.problems, Registries.hparams, Registries.models):
        for name in [name for name, value in each._entries.items() if value.__module__ == __name__]:
            del each._entries[name]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("TranslateEndeWmt32k", "translate_ende_wmt32k"),
        ("Text2textTmpdir", "text2text_tmpdir"),
        ("Text2TextProblem", "text2_text_problem"),
        ("SentimentIMDBCharacters", "sentiment_imdb_characters"),
        ("LSTMSeq2seq", "lstm_seq2seq"),
        ("AgePAN", "age_pan"),
        ("My_Problem", "my__problem"),
        ("ABC1", "ab_c1"),
        ("transformer_base_v1", "transformer_base_v1"),
    ],
)
def test_names_follow_the_originals_rule(name, expected):
    assert registry.snake_case(name) == expected


def test_decorator_forms():
    things = Registry("thing")
    assert things.register(len) is len
    things.register()(min)
    things.register("largest")(max)
    assert {name: things[name] for name in things} == {"largest": max, "len": len, "min": min}


@pytest.mark.parametrize("suffix", ["", "_rev", "_copy", "_rev_copy", "_copy_rev"])
def test_problem_suffixes(suffix):
    @registry.register_problem
    class MyPairs(dict):
        pass

    problem = registry.problem("my_pairs" + suffix)
    assert problem.name == "my_pairs"
    assert problem == {"was_reversed": "rev" in suffix, "was_copy": "copy" in suffix}


def test_misused_suffixes():
    with pytest.raises(UserError, match="_rev twice"):
        registry.problem("a_rev_copy_rev")
    with pytest.raises(UserError, match="reserved"):
        registry.register_problem("a_copy")(dict)


def test_unknown_name_offers_the_nearest():
    with pytest.raises(UserError, match=r"^Unknown hparams set.*Did you mean transformer_tiny\b"):
        registry.hparams("transformer_tinny")
    with pytest.raises(KeyError):
        registry.model("nothing_like_it")


def test_a_set_that_returns_nothing_is_named():
    @registry.register_hparams("forgetful")
    def my_function():
        HParams()

    with pytest.raises(UserError, match=r"my_function.*returned nothing"):
        registry.hparams("forgetful")


def test_the_second_registration_replaces_the_first():
    for size in (1, 2):
        registry.register_hparams("cell")(lambda size=size: HParams(size=size))
    assert registry.hparams("cell").size == 2


def test_a_set_is_fresh_even_if_its_function_returns_one_object():
    single = HParams(size=1)
    registry.register_hparams("single")(lambda: single)
    registry.hparams("single").size = 2
    assert registry.hparams("single").size == 1


@pytest.mark.parametrize("user_first", [True, False])
def test_a_users_name_wins_over_a_built_in_one(user_first):
    def users():
        pass

    things = Registry("thing")
    for value in [users, registry.hparams][:: 1 if user_first else -1]:
        things.register("name")(value)
    assert things["name"] is users


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("import t2t.errors as e; e.import_extra('gone', 'gym')", MissingExtraError, r"\[gym\]"),
        ("import not_installed_anywhere", T2TError, "exists, but.*not_installed_anywhere"),
        ("{}['key']", T2TError, "failed to import"),
        ("", T2TError, "update_registry_index"),
    ],
)
def test_a_failed_import_is_no_unknown_name(tmp_path, monkeypatch, source, error, message):
    (tmp_path / "holds_a_thing.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(error, match=message):
        Registry("thing", {"a": "holds_a_thing"})["a"]
    sys.modules.pop("holds_a_thing", None)


def test_a_range_takes_one_argument():
    with pytest.raises(UserError, match="one argument"):
        registry.register_ranged_hparams("bad")(lambda: None)


def test_listing_imports_nothing_and_a_look_up_only_its_module():
    script = """
import sys
from t2t import registry
assert "* transformer_base\\n" in registry.help_string()
assert "basic_1" in registry.list_hparams("basic") and "lmx_base" not in registry.list_hparams("b")
print(*sorted(name for name in sys.modules if name.startswith(("t2t.", "tensorflow", "numpy"))))
before = set(sys.modules)
registry.hparams("basic_1")
print(*sorted(set(sys.modules) - before))
"""
    listing, look_up = subprocess.check_output([sys.executable, "-c", script], text=True).split(
        "\n"
    )[:2]
    packages = {".".join(name.split(".")[:2]) for name in listing.split()}
    assert packages == {"t2t.errors", "t2t.hparams", "t2t.registry", "t2t.registry_index"}
    assert look_up == "t2t.models t2t.models.common_hparams"


@pytest.mark.parametrize("kind", ["problems", "models", "hparams", "ranged_hparams"])
def test_the_index_equals_what_importing_registers(kind):
    index, live = getattr(registry_index, kind.upper()), getattr(Registries, kind)
    assert {name: live[name].__module__ for name in index} == index
    assert {name for name in live._entries if registry.is_built_in(live._entries[name])} == set(
        index
    )
