"""Writes the small models among ONNX's own operator cases to a folder, to start a corpus."""

import sys
import warnings
from pathlib import Path

from onnx.backend.test.loader import load_model_tests

MAX_BYTES = 4096

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # The cases overflow on purpose.
    cases = load_model_tests(kind="node")
for case in cases:
    if case.model is not None and case.model.ByteSize() <= MAX_BYTES:
        Path(sys.argv[1], case.name).write_bytes(case.model.SerializeToString())
