import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from t2t.errors import UserError
from t2t.hparams import HParams, RangedHParams, parse_assignments


def sample():
    return HParams(size=4, rate=0.1, on=True, mode="a", dims=[1, 2], limit=None, top={})


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("", {}),
        (" ", {}),
        ("size=-8,rate=1e-3,on=false,mode=b", {"size": -8, "rate": 1e-3, "on": False, "mode": "b"}),
        (" size = 8 , on=0,", {"size": 8, "on": False}),
        ("rate=1", {"rate": 1.0}),
        ("mode=", {"mode": ""}),
        ("mode=12", {"mode": "12"}),
        ("mode=constant*linear_warmup", {"mode": "constant*linear_warmup"}),
        ("dims=[3, 4 5],size=1", {"dims": [3, 4, 5], "size": 1}),
        ("dims=[]", {"dims": []}),
        ("dims[1]=7", {"dims": [1, 7]}),
        ("limit=8", {"limit": 8}),
        ("limit=1e-4", {"limit": 1e-4}),
        ("limit=True", {"limit": True}),
        ("limit=none", {"limit": "none"}),
        ("limit=nan", {"limit": "nan"}),
        ("limit=None", {}),
        ("limit=[1,2]", {"limit": [1, 2]}),
    ],
)
def test_parse(text, changes):
    assert repr(sample().parse(text).values()) == repr(sample().values() | changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("siez=8", "Unknown hparam siez. Did you mean size?"),
        ("size=big", "size must be a whole number, not 'big'"),
        ("size=1.5", "size must be a whole number"),
        ("size=[1]", "size must be a whole number"),
        ("rate=", "rate must be a number"),
        ("on=yes", "on must be true or false"),
        ("dims=3", "dims must be a list"),
        ("dims=[1,x]", "dims must be a whole number"),
        ("dims[2]=1", r"no dims\[2\]"),
        ("dims[0]=[1]", "takes one value"),
        ("size[0]=1", "size is not a list"),
        ("size=1,size=2", "size is given twice"),
        ("dims=[1],dims[0]=2", "dims is given twice"),
        ("dims[0]=2,dims=[1]", "dims is given twice"),
        ("top=x", "top holds a dict"),
        ("mode=0,1", "Cannot read the hparams from '1'"),
        ("dims=[1", "Cannot read"),
    ],
)
def test_bad_text_names_the_rule_and_changes_nothing(text, message):
    hparams = sample()
    with pytest.raises(UserError, match=message):
        hparams.parse(f"limit=1,{text}")
    assert hparams.values() == sample().values()


PIECES = [*sample().values(), *"==,,[] \n-.01", "true", "e9", "٣", "9" * 5000]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text_parses_to_the_declared_types_or_is_a_user_error(text):
    try:
        values = sample().parse(text).values()
    except UserError:
        return
    del values["limit"]
    assert all(type(value) is type(sample().get(key)) for key, value in values.items())


@given(
    st.fixed_dictionaries(
        {
            "size": st.integers(),
            "rate": st.floats(allow_nan=False),
            "on": st.booleans(),
            "mode": st.text("ab*_=/]é1"),
            "dims": st.lists(st.integers()),
        }
    )
)
def test_printed_values_parse_back(values):
    text = ",".join(f"{key}={value}" for key, value in values.items())
    assert sample().parse(text).values() == sample().values() | values


def test_assignments_without_types():
    assert parse_assignments("a=1,b=[2,3.5],c[0]=x") == {"a": 1, "b": [2, 3.5], "c": {0: "x"}}


def test_set_hparam_checks_types():
    hparams = sample()
    hparams.set_hparam("size", np.int64(3))
    assert type(hparams.size) is int
    for name, value in [("size", 1.0), ("size", True), ("on", 1), ("mode", 1), ("rate", "1")]:
        with pytest.raises(ValueError, match=name):
            hparams.set_hparam(name, value)
    with pytest.raises(KeyError):
        hparams.set_hparam("other", 1)


def test_assigning_attributes_keeps_keys_overridable():
    hparams = sample()
    hparams.rate, hparams.limit, hparams.mode, hparams.extra = 0, 1, None, 2
    hparams.parse("rate=0.5,limit=0.5,mode=timing,extra=3")
    assert (hparams.rate, hparams.limit, hparams.mode, hparams.extra) == (0.5, 0.5, "timing", 3)


def test_add_and_delete():
    hparams = sample()
    hparams.add_hparam("limit", 3)
    for taken in ("size", "parse"):
        with pytest.raises(UserError, match=taken):
            hparams.add_hparam(taken, 1)
    hparams.del_hparam("size")
    hparams.del_hparam("size")
    assert "size" not in hparams and not hasattr(hparams, "size")
    assert (hparams.get("size", 7), hparams.get("limit", 7)) == (7, 3)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, HParams.replace, lambda h: pickle.loads(pickle.dumps(h))]
)
def test_copies_are_independent(clone):
    original = sample()
    duplicate = clone(original)
    assert duplicate.values() == original.values()
    duplicate.parse("dims[0]=9,size=9").add_hparam("new", 1)
    assert original.values() == sample().values()


def test_json_leaves_out_objects_and_reads_back():
    changed = sample().replace(size=np.int32(5), top={"targets": len}, problem=object())
    assert json.loads(changed.to_json()) == sample().values() | {"size": 5}
    assert sample().parse_json(changed.to_json()).size == 5
    for bad in ("{", "[]", "[" * 100_000):
        with pytest.raises(UserError, match="JSON"):
            sample().parse_json(bad)


def test_a_range_can_be_replaced_but_keeps_its_kind():
    space = RangedHParams()
    space.set_int("size", 1, 4)
    space.set_int("size", 1, 8, scale=space.LOG_SCALE)
    assert space.ranges["size"].values == (1, 8)
    with pytest.raises(UserError, match="size is int"):
        space.set_float("size", 1, 2)
