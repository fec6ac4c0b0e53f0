import inspect
import pydoc
from pathlib import Path

import numpy as np
import pytest

import t2t
from t2t.api.keywords import to_arguments
from t2t.bin import flag, trainer
from t2t.bin.command import Command
from t2t.errors import UserError
from t2t.hparams import parse_assignments

FLAGS = [one for one in trainer.COMMAND.flags if one.name != "columns"]
FLAGS += [flag.repeated("tag", ""), flag.repeated("columns", ""), flag.string("other_options", "")]
COMMAND = Command("t2t-test", "", FLAGS, print)


def parsed(**keywords):
    return COMMAND.parse(to_arguments(COMMAND, keywords))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("output_dir", Path("a b/c=d"), "a b/c=d"),
        ("train_steps", 1e5, 100_000),
        ("train_steps", np.int64(3), 3),
        ("train_minutes", 2, 2.0),
        ("pack_examples", False, False),
        ("xla_compile", np.True_, True),
        ("tag", "to German, please: ", ["to German, please: "]),
        ("tag", (Path("a"), "--flagfile=b", ""), ["a", "--flagfile=b", ""]),
        ("tag", [], []),
        ("columns", ["en", 2], ["en,2"]),
        ("columns", [("en", "de"), "1,2"], ["en,de", "1,2"]),
        ("gpu_order", range(2), "0,1"),
        ("hparams", "a=1,b=[2,3]", "a=1,b=[2,3]"),
        ("decode_hparams", {"beam_size": 2, "alpha": 0.5}, "beam_size=2,alpha=0.5"),
        ("env_kwargs", {"is_slippery": False}, '{"is_slippery": false}'),
        ("other_options", ["--a=b c", "--d=1,2"], "'--a=b c' --d=1,2"),
    ],
)
def test_a_python_value_means_what_the_flag_does(name, value, expected):
    assert parsed(**{name: value})[name].value == expected


def test_a_dict_of_hparams_arrives_unchanged():
    given = {"a": 1e-9, "b": [2, 3], "c": "linear_warmup * rsqrt_decay", "d": True, "e": ""}
    found = parsed(hparams=given | {"f": np.float32(0.5)}, hp_g=(1, 2)).hparams
    assert parse_assignments(found) == given | {"f": 0.5, "g": [1, 2]}


def test_none_gives_no_flag_and_a_default_does():
    values = parsed(keep_checkpoint_max=20, train_steps=None)  # A run remembers only the second.
    assert (values["keep_checkpoint_max"].present, values["train_steps"].present) == (1, 0)


def test_keywords_override_a_flagfile(tmp_path):
    (tmp_path / "flags").write_text("--train_steps=5\n--eval_steps=7\n")
    values = parsed(train_steps=6, flagfile=tmp_path / "flags")
    assert (values.train_steps, values.eval_steps) == (6, 7)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"train_step": None}, "Unknown keyword 'train_step'. Did you mean train_steps"),
        ({"zzz": 1}, "See help(t2t.train)."),
        ({"vocab_type": "subword"}, "not 'subword'. Did you mean subwords?"),
        ({"schedule": "trian"}, "Did you mean train?"),
        ({"train_steps": 2.5}, "train_steps takes a whole number, not 2.5."),
        ({"train_steps": float("inf")}, "a whole number"),
        ({"train_steps": True}, "a whole number"),
        ({"train_steps": -1}, "train_steps=-1"),
        ({"train_minutes": [1]}, "a number"),
        ({"profile": 1}, "True or False"),
        ({"data_dir": ["a", "b"]}, "data_dir takes a path"),
        ({"model": object}, "model takes a string"),
        ({"gin_param": {"a", "b"}}, "gin_param takes a string"),
        ({"gpu_order": ["0,1", 2]}, "comma"),
        ({"hparams": {"optimizer": "a,hidden_size=2"}}, "Use gin_param"),
        ({"hparams": {"optimizer": print}}, "Use gin_param"),
        ({"hparams": {"a=1,b": 2}}, "not the name of an hparam"),
        ({"cloud_mlengine": True}, "not supported"),
        ({"output_dir": None}, "Give --output_dir. See help(t2t.train)."),
    ],
)
def test_a_mistake_is_named(tmp_path, keywords, message):
    with pytest.raises(UserError) as raised:
        t2t.train(**{"output_dir": tmp_path} | keywords)
    assert message in str(raised.value)


def test_help_and_completion_show_the_keywords():
    assert {"datagen", "train", "evaluate", "export", "load"} <= set(dir(t2t))
    parameters = inspect.signature(t2t.train).parameters
    assert parameters["keep_checkpoint_max"].default == 20
    assert "cloud_mlengine" not in parameters
    assert "The step at which training ends." in pydoc.render_doc(t2t.train)
