"""Models that the engine refuses, and ONNX Runtime's library."""

from pathlib import Path

import onnx.parser
import onnxruntime
from serving_harness import ECHO, add_model

LIBRARY = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so*"))
FALLBACK = ["--fallback", "onnxruntime", "--onnxruntime-library", LIBRARY]

HEADER = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1, "acme": 1]>'
INVERSE = "g (float[N,3,3] x) => (float[N,3,3] y) { y = com.microsoft.Inverse(x) }"
UNKNOWN = "g (float[N] x) => (float[N] y) { y = acme.Guess(x) }"


def add_refused(repository, name, graph, config=None):
    model = onnx.parser.parse_model(HEADER + graph)
    add_model(repository, name, ECHO, config).write_bytes(model.SerializeToString())
