#!/usr/bin/env bash
# Builds the environment that --use_tpu_estimator needs: TensorFlow 2.15, Keras 3 and this checkout.
# Usage: [PYTHON=python3.11] tools/make_estimator_env.sh FOLDER [MORE_PACKAGES...]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:?Give the folder of the new environment.}
shift
python=${PYTHON:-python3.11}
if ! "$python" -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))'; then
    echo "TensorFlow 2.15 and t2t share only Python 3.11. Name one with PYTHON=..." >&2
    exit 2
fi
test -x "$folder/bin/python" || "$python" -m venv "$folder"
install() { "$folder/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "$@"; }

# t2t's dependencies, less those whose versions TensorFlow 2.15 decides.
"$python" - "$checkout/pyproject.toml" > "$folder/requirements.txt" <<'END'
import re, sys, tomllib
with open(sys.argv[1], "rb") as file:
    for line in tomllib.load(file)["project"]["dependencies"]:
        if not re.match(r"(keras|numpy|protobuf|py3langid|tensorboard|tensorflow)[<>=]", line):
            print(line)
END

# TensorFlow 2.15 asks for Keras 2, yet runs with Keras 3. pip cannot be told so, hence two steps.
install "tensorflow==2.15.1" namex optree --requirement "$folder/requirements.txt" "$@"
# Keras is held at a release that is known to work on these old versions. py3langid asks for NumPy 2.
install --no-deps "keras==3.16.*" "py3langid==0.4.*" --editable "$checkout"
