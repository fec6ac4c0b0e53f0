import subprocess
import sys


def test_the_last_words_of_a_crash_in_tensorflows_import_are_shown(tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "import os\nos.write(2, b'CUDA driver mismatch')\nos._exit(134)\n"
    )
    program = "from t2t import runtime; runtime.import_tensorflow()"
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (ended.returncode, ended.stderr) == (134, b"CUDA driver mismatch")
