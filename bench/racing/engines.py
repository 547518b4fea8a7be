"""The three engines behind one interface. Each imports its library only when it is opened."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from models.store import Feed

# An engine goes by the name of its package.
OURS, REFERENCE = "despina", "onnxruntime"
TITLES = {OURS: "Despina", REFERENCE: "ONNX Runtime", "openvino": "OpenVINO"}
PEERS = [engine for engine in TITLES if engine != OURS]


@dataclass(frozen=True)
class Settings:
    model: Path
    threads: int
    precision: str


@dataclass(frozen=True)
class Runner:
    """A model that is ready to run on one feed."""

    run: Callable[[], list[Any]]
    precision: str
    """What the engine uses, which need not be what was asked for."""


def open_despina(settings: Settings) -> Callable[[Feed], Runner]:
    import despina

    precision = settings.precision
    session = despina.InferenceSession(
        settings.model, threads=settings.threads, precision=precision
    )
    return lambda feed: Runner(partial(session.run, None, feed), precision)


def open_onnxruntime(settings: Settings) -> Callable[[Feed], Runner]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = settings.threads, 3
    session = onnxruntime.InferenceSession(str(settings.model), options, ["CPUExecutionProvider"])
    return lambda feed: Runner(partial(session.run, None, feed), "f32")


def open_openvino(settings: Settings) -> Callable[[Feed], Runner]:
    # Importing openvino reports usage through this package, wherever it can be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    options = {
        # Left to itself it takes bf16 on a CPU that has it.
        "INFERENCE_PRECISION_HINT": settings.precision,
        "INFERENCE_NUM_THREADS": settings.threads,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,
    }

    def compile_for(feed: Feed) -> Runner:
        graph = core.read_model(settings.model)
        # Static shapes are its fastest.
        graph.reshape({name: list(array.shape) for name, array in feed.items()})
        compiled = core.compile_model(graph, "CPU", options)
        request = compiled.create_infer_request()
        return Runner(
            lambda: list(request.infer(feed, share_inputs=True, share_outputs=True).values()),
            compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
        )

    return compile_for


OPENERS = {OURS: open_despina, REFERENCE: open_onnxruntime, "openvino": open_openvino}
