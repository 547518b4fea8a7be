"""examples/sentences, run as its manual says. It downloads MiniLM."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from python_models import serve_python

EXAMPLE = Path(__file__).parents[2] / "examples" / "sentences"
SENTENCES = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
# What sentence-transformers gives for all-MiniLM-L6-v2, to four places.
COSINES = [[1, 0.6660, 0.1046], [0.6660, 1, 0.1411], [0.1046, 0.1411, 1]]


def test_the_ensemble_agrees_with_sentence_transformers(despina_bin, tmp_path):
    example = shutil.copytree(EXAMPLE, tmp_path / "example")
    subprocess.run([sys.executable, example / "download.py"], check=True)
    with serve_python(despina_bin, example / "models") as server:
        command = [sys.executable, example / "client.py", "--url", server.http, *SENTENCES]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert server.warnings == []
    # Both are rounded, so they may differ by one in the last place.
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), COSINES, rtol=0, atol=1.5e-4)
