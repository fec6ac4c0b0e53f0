import pytest

from t2t import registry_index
from tools import update_registry_index as tool


def test_the_index_is_up_to_date():
    written = (tool.PACKAGE / "registry_index.py").read_text()
    assert written == tool.render(tool.scan(tool.PACKAGE)), "run tools/update_registry_index.py"


def test_decorator_forms_are_found():
    source = """
@registry.register_problem
class MyProblem2Go: ...
@register_model()
class Net: ...
@functools.cache
@registry.register_hparams("other")
def function(): ...
"""
    assert list(tool.registrations(source)) == [
        ("PROBLEMS", "my_problem2_go"),
        ("MODELS", "net"),
        ("HPARAMS", "other"),
    ]


@pytest.fixture
def sets(tmp_path):
    (tmp_path / "t2t/models").mkdir(parents=True)
    return tmp_path / "t2t/models"


def test_a_module_that_does_not_parse_keeps_its_names(sets, capsys):
    (sets / "common_hparams.py").write_text("def half(")
    assert tool.scan(sets.parent)["HPARAMS"] == {"basic_1": registry_index.HPARAMS["basic_1"]}
    assert "common_hparams.py" in capsys.readouterr().err


def test_a_name_in_two_modules_is_refused(sets):
    for name in ("a.py", "b.py"):
        (sets / name).write_text("@register_hparams\ndef same(): ...")
    with pytest.raises(SystemExit, match="same is registered in both"):
        tool.scan(sets.parent)
