import pytest

from t2t.compat.missing import NotPortedError
from t2t.compat.tf1 import gfile, python_io
from t2t.compat.tf1 import logging as tf_logging
from t2t.errors import UserError


@pytest.mark.parametrize(
    "statement",
    [
        "import tensorflow as tf",
        "import tensorflow.compat.v1 as tf",
        "from tensorflow.compat import v1 as tf",
        "import tensorflow.compat.v1; tf = tensorflow.compat.v1",
    ],
)
def test_each_way_to_import_tf(load, statement):
    from t2t.hparams import HParams

    tf = load(statement).tf
    assert tf.gfile.Open is tf.io.gfile.GFile is gfile.GFile
    assert tf.contrib.training.HParams is HParams
    assert tf.estimator.ModeKeys.PREDICT == "infer"
    assert tf.app.flags is tf.flags


def test_tensorflow_1_names_work_and_the_real_module_is_untouched(load):
    import tensorflow as real

    usr = load("""
        import tensorflow as tf
        from tensorflow import VarLenFeature, to_int32
        from tensorflow.python.ops import array_ops, no_longer_there
        tf.compat.v1.disable_v2_behavior()
    """)
    tf = usr.tf
    assert usr.VarLenFeature is real.io.VarLenFeature
    assert tf.FixedLenFeature is real.io.FixedLenFeature
    assert usr.to_int32(tf.constant(2.5)).numpy() == usr.array_ops.size([7, 7]).numpy() == 2
    assert tf.train.get_global_step is real.compat.v1.train.get_global_step
    assert tf.keras is real.keras and tf.__version__ == real.__version__
    assert real.executing_eagerly() and not hasattr(real, "gfile")
    assert not hasattr(tf, "no_such_name")
    for gone in (tf.get_variable, tf.layers.dense, tf.contrib.rnn.LSTMCell, usr.no_longer_there):
        with pytest.raises(NotPortedError, match=r"docs/migration\.md"):
            gone()


def test_only_modules_written_for_tensor2tensor_prefer_the_old_api(load):
    import tensorflow as real

    usr = load(
        "from . import old, new",
        old="import tensorflow as tf\nfrom tensor2tensor.utils import registry",
        new="import tensorflow as tf\nfrom t2t import registry",
    )
    assert usr.old.tf.nn.dropout is real.compat.v1.nn.dropout
    assert usr.new.tf.nn.dropout is real.nn.dropout


def test_gfile_reads_and_writes_as_tensorflows_does(tmp_path):
    import tensorflow as real

    path = str(tmp_path / "text")
    gfile.Open(path, "w").write("a\rb\r\n\r\né\u2028")
    with gfile.GFile(path, mode="a") as file:
        file.write(b"c")
    for mode in ("r", "rb"):
        for action in (list, lambda f: (f.readline(), f.tell(), f.read(), f.size(), f.name)):
            assert action(gfile.GFile(path, mode)) == action(real.io.gfile.GFile(path, mode))


def test_gfile_manages_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gfile.MakeDirs("a/b")
    gfile.MkDir("a")
    gfile.Open("a/x", "w").write("text")
    gfile.copy(src="a/x", dst="a/y")
    gfile.Rename("a/y", "a/b/z")
    assert gfile.Glob(["a/*/z", "a/x"]) == ["a/b/z", "a/x"]
    assert gfile.ListDirectory("a") == ["b", "x"]
    assert list(gfile.Walk("a")) == [("a", ["b"], ["x"]), ("a/b", [], ["z"])]
    assert gfile.Stat("a/b/z").length == 4 and gfile.IsDirectory("a/b")
    gfile.Remove("a/x")
    gfile.DeleteRecursively("a/b")
    assert gfile.listdir(path="a") == [] and not gfile.Exists("a/x")


def test_gfile_errors_are_both_tensorflows_and_the_users(tmp_path):
    import tensorflow as real

    with pytest.raises(real.errors.NotFoundError, match="absent: No such file") as caught:
        gfile.Open(tmp_path / "absent")
    assert isinstance(caught.value, UserError)
    (tmp_path / "kept").write_text("old")
    with pytest.raises(real.errors.AlreadyExistsError):
        gfile.Copy(__file__, tmp_path / "kept")
    assert (tmp_path / "kept").read_text() == "old"


def test_gfile_refuses_other_urls_than_buckets():
    with pytest.raises(UserError, match="ram://note"):
        gfile.Exists("ram://note")


@pytest.mark.parametrize("options", [None, "GZIP"])
def test_records_are_tensorflows(tmp_path, options):
    import tensorflow as real

    path, records = str(tmp_path / "records"), [b"one", b"", b"three"]
    with python_io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    assert list(real.data.TFRecordDataset(path, options).as_numpy_iterator()) == records
    assert list(python_io.tf_record_iterator(path, options)) == records


def test_logging(caplog):
    tf_logging.info("%d%% of %s", 5, "lines")
    tf_logging.warn("like", "print")
    for step in range(5):
        tf_logging.log_every_n(tf_logging.INFO, "step %d", 3, step)
        tf_logging.log_first_n(tf_logging.INFO, "first %d", 1, step)
    assert caplog.messages == ["5% of lines", "like print", "step 0", "first 0", "step 3"]
