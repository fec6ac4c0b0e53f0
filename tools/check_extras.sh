#!/usr/bin/env bash
# Resolves each given extra together with `all`, for Linux and each supported Python, and checks
# that the accelerator's library is in the result. It installs nothing. UV names uv's program.
set -euo pipefail
cd "$(dirname "$0")/.."

for extra in "$@"; do
  case $extra in
    cuda) wanted=(jax-cuda12-plugin nvidia-cudnn-cu12 nvidia-cublas-cu12) ;;
    tpu) wanted=(libtpu) ;;
    *) echo "Give cuda or tpu, not $extra." >&2 && exit 2 ;;
  esac
  for python in 3.11 3.12 3.13; do
    pins=$("${UV:-uv}" pip compile pyproject.toml --quiet --no-header --no-annotate \
      --extra all --extra "$extra" --python-version $python --python-platform x86_64-manylinux_2_35)
    for package in "${wanted[@]}"; do
      grep "^$package==" <<< "$pins" | sed "s/^/$extra on Python $python: /" ||
        { echo "$extra on Python $python lacks $package." >&2 && exit 1; }
    done
  done
done
