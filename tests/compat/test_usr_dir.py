import sys

import pytest

from t2t import registry
from t2t.compat.usr_dir import import_usr_dir
from t2t.errors import UserError
from t2t.io import example, tfrecord

SET = """
    from tensor2tensor.utils import hparam, registry
    registry.register_hparams("mine")(lambda: hparam.HParams(size={}))
"""


def test_the_reference_usr_dir_gives_the_originals_data_without_tensorflow(
    shared, python, tmp_path
):
    script = """
        import sys
        from t2t.bin.datagen import COMMAND
        assert COMMAND.main() == 0
        assert "tensorflow" not in sys.modules
    """
    python(
        *("script.py", "--problem=captions_ende", f"--t2t_usr_dir={shared}/reference/usr_dir"),
        *(f"--tmp_dir={shared}/data/multi30k", "--data_dir=data"),
        script=script,
    )
    ours, theirs = tmp_path / "data", shared / "reference/data/captions"
    for path in theirs.iterdir():
        if path.name.startswith("vocab"):
            assert (ours / path.name).read_bytes() == path.read_bytes()
        else:
            assert examples(ours / path.name) == examples(path)


def examples(path):
    return sorted(sorted(example.parse(record).items()) for record in tfrecord.read_records(path))


def test_no_usr_dir_and_an_empty_one_are_fine(tmp_path):
    before = set(sys.modules)
    import_usr_dir(tmp_path)
    import_usr_dir(None)
    import_usr_dir("")
    assert set(sys.modules) == before


def test_what_is_no_package(tmp_path):
    (tmp_path / "poetry.py").touch()
    for path, message in [
        (tmp_path / "absent", "absent does not exist"),
        (tmp_path / "poetry.py", "is a file"),
        (tmp_path, r"no __init__.py.*from \. import poetry"),
    ]:
        with pytest.raises(UserError, match=message):
            import_usr_dir(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nx['a']", r"part.py, line 2: x\['a'\]\nTypeError: 'int' object"),
        ("import not_installed", "line 1: import not_installed\nModuleNotFoundError"),
        ("print 'python 2'", r'(?s)part.py", line 1.*SyntaxError'),
        ("from t2t import registry\nregistry.hparams('nil')", "line 2.*\nUnknown hparams set"),
    ],
)
def test_an_error_in_users_code_is_shown_with_its_line(load, source, message):
    path = list(sys.path)
    with pytest.raises(UserError, match=message):
        load("from . import part", part=source)
    assert sys.path == path
    assert load("from . import part", part="is_mended = True").part.is_mended


@pytest.mark.parametrize("name", ["with-dash", "v1.2", "with space", "json", "t2t", "pytest"])
def test_any_folder_name_works_and_hides_nothing(write_usr_dir, name):
    holder = sys.modules.get(name)
    folder = write_usr_dir("from . import sets", name, sets=SET.format(3))
    import_usr_dir(f"{folder}/")
    assert registry.hparams("mine").size == 3
    assert holder is None or sys.modules[name] is holder


def test_the_current_folder(write_usr_dir, monkeypatch):
    monkeypatch.chdir(write_usr_dir("from my_usr_dir import sets", sets=SET.format(4)))
    import_usr_dir(".")
    assert registry.hparams("mine").size == 4


def test_a_folder_is_imported_once_and_a_namesake_replaces_it(write_usr_dir):
    first = write_usr_dir("from . import sets", "a/same", sets=SET.format(1))
    import_usr_dir(first)
    module = sys.modules["same"]
    import_usr_dir(first)
    assert sys.modules["same"] is module
    import_usr_dir(write_usr_dir("from . import sets", "b/same", sets=SET.format(2)))
    assert registry.hparams("mine").size == 2


def test_only_the_folders_modules_get_the_old_tf(write_usr_dir, python, tmp_path):
    source = """
        import os, sys
        sys.path.append(os.path.dirname(__file__))
        import loose, outside
        from . import inside
        def later():
            from tensorflow import gfile
            return gfile.Exists(".")
    """
    old = "import tensorflow as tf\ntf.gfile.Exists('.')"
    write_usr_dir(source, loose=old, inside=old)
    (tmp_path / "outside.py").write_text("def tf():\n  import tensorflow\n  return tensorflow")
    # An empty module stands for the real one, which takes seconds to import.
    (tmp_path / "tensorflow.py").touch()
    script = """
        import builtins, sys
        before = builtins.__import__
        from tensor2tensor.utils import usr_dir
        usr_dir.import_usr_dir("my_usr_dir")
        import my_usr_dir
        assert my_usr_dir.later() and "tensorflow" not in sys.modules
        import tensorflow
        assert my_usr_dir.outside.tf() is tensorflow and not hasattr(tensorflow, "gfile")
        assert builtins.__import__ is before
    """
    python("script.py", script=script)


def test_libraries_inside_the_folder_are_not_old_code(monkeypatch):
    from t2t.compat import old_code

    monkeypatch.setattr(old_code, "_folders", {"/project"})
    monkeypatch.setattr(old_code, "_LIBRARIES", ["/project/.venv/site-packages"])
    assert old_code.contains("/project/lib/mine.py")
    assert not old_code.contains("/project/.venv/site-packages/keras/x.py")
    assert not old_code.contains("/project2/x.py")


@pytest.mark.slow
def test_a_usr_dir_that_imports_keras_gets_a_quiet_tensorflow(write_usr_dir, python, monkeypatch):
    folder = write_usr_dir("import keras\nprint(keras.backend.backend())")
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    code = "import sys, t2t.compat.usr_dir as usr_dir; usr_dir.import_usr_dir(sys.argv[1])"
    result = python("-c", code, folder)
    assert result.stdout == "tensorflow\n"
    assert "cpu_feature_guard" not in result.stderr
