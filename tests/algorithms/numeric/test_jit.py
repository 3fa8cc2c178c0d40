"""Kernels are kept where neither the package nor the user's cache folder can be written, and only in a safe place."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from sihd.algorithms.numeric.jit import kernel
from sihd.pipelines.__main__ import _announce_compiling

def double(x):
    return 2 * x

double.__module__ = __name__ = "sihd.double"
import sys; sys.modules[__name__] = sys.modules["__main__"]
_announce_compiling()
kernel(double)(1)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs user ids")
def test_a_read_only_install(tmp_path):
    (tmp_path / "double.py").write_text(KERNEL)
    (blocked := tmp_path / "__pycache__").touch()  # permissions do not bind root, but a file in the way does
    places = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "TMPDIR": tmp_path, "NUMBA_CACHE_DIR": ""}

    def said():
        command = [sys.executable, tmp_path / "double.py"]
        return subprocess.run(command, env=os.environ | places, capture_output=True, text=True, check=True).stderr

    assert "they are kept" in said()
    assert said() == ""
    (folder,) = tmp_path.glob("sihd-kernels-*")
    folder.chmod(0o777)
    assert "cannot be kept" in said()
