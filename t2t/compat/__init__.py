"""What code written for Tensor2Tensor needs. The rest of t2t does not depend on it."""

import re
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext t2t.compat`: in later cells, `tensorflow` has the names of TensorFlow 1."""
    from t2t import runtime
    from t2t.compat import old_code
    from t2t.compat.tf1.namespace import tensorflow

    runtime.prepare_imports()
    shell.user_global_ns["__builtins__"] = old_code.old_builtins(prefers_v1=True)
    shell.user_global_ns["tf"] = tensorflow(prefers_v1=True)
    shell.input_transformers_cleanup.append(_with_clean_continuations)


def _with_clean_continuations(lines: list[str]) -> list[str]:
    """One of Tensor2Tensor's notebooks has a space after a backslash, which IPython rejects."""
    return [re.sub(r"^(\s*--\S+ \\) +$", r"\1", line) for line in lines]
