import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.full
def test_two_logical_devices(tmp_path):
    cases = Path(__file__).with_name("on_two_cpus.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={tmp_path}", cases]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
