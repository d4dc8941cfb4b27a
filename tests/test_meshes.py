import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.thorough
def test_transforms_over_a_mesh_of_two_devices():
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("on_a_mesh.py")]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout
