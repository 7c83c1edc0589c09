"""Figures in a notebook's shell."""

import os
import subprocess
import sys

import pytest

# A fresh process, because the backend loads only once.
SESSION = """
from ipykernel.inprocess.manager import InProcessKernelManager

manager = InProcessKernelManager()
manager.start_kernel()
client = manager.client()
client.start_channels()
counts = []
for cell in [
    "import statreg as sr; fit = sr.lm('mpg ~ wt', sr.dataset('mtcars')); fit.plot('qq')",
    "figure = fit.plot('qq')",
    "import matplotlib.pyplot as plt; lines = plt.plot([1, 2])",
]:
    client.execute(cell)
    counts.append(sum("image/png" in sent["content"].get("data", {}) for sent in client.iopub_channel.get_msgs()))
print(counts)
"""


def test_each_figure_shows_once_and_the_users_own_still_show():
    pytest.importorskip("ipykernel")
    environment = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    result = subprocess.run([sys.executable, "-c", SESSION], env=environment, capture_output=True, text=True)
    assert result.stdout.strip().endswith("[1, 1, 1]"), result.stdout + result.stderr
