"""The clients that the other tests do not use: tritonclient's concurrent ones, and KServe's."""

import asyncio
import json
import queue
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc.aio
import tritonclient.http
import tritonclient.http.aio
from serving_harness import PATIENCE
from tritonclient.utils import InferenceServerException
from wire_models import PROTOCOLS, inputs

ROWS = [np.float32([[number, -number]]) for number in range(40)]


def assert_echoed(results):
    np.testing.assert_array_equal([result.as_numpy("y") for result in results], ROWS)


@PROTOCOLS
def test_asyncio(wire, protocol):
    async def exercise():
        module = getattr(tritonclient, protocol).aio
        async with module.InferenceServerClient(getattr(wire, protocol)) as client:
            assert await client.is_server_live() and await client.is_server_ready()
            assert await client.is_model_ready("echo") and not await client.is_model_ready("absent")
            for ask in [client.get_model_metadata, client.get_model_config]:
                assert "FP32" in str(await ask("echo"))
            assert "add_sub" in str(await client.get_model_repository_index())
            calls = [client.infer("echo", inputs(protocol, x=x)) for x in ROWS]
            assert_echoed(await asyncio.gather(*calls))
            assert "compute_infer" in str(await client.get_inference_statistics("echo"))
            with pytest.raises(InferenceServerException, match="unknown model: 'absent'"):
                await client.infer("absent", inputs(protocol, x=ROWS[0]))

    asyncio.run(exercise())


def test_an_asyncio_stream(wire):
    async def requests():
        yield {"model_name": "spread", "inputs": inputs("grpc", x=np.int64([1, -2, 3]))}

    async def exercise():
        async with tritonclient.grpc.aio.InferenceServerClient(wire.grpc) as client:
            return [
                error.message() if error else result.as_numpy("y").tolist()
                async for result, error in client.stream_infer(requests())
            ]

    assert asyncio.run(exercise()) == [[1], "-2 is negative", [3]]


def test_concurrent_http_calls(wire):
    with tritonclient.http.InferenceServerClient(wire.http, concurrency=8) as client:
        calls = [client.async_infer("echo", inputs("http", x=x)) for x in ROWS]
        assert_echoed([call.get_result(timeout=PATIENCE) for call in calls])


def test_a_grpc_call_with_a_callback_can_be_cancelled(wire, notes):
    outcomes = queue.Queue()
    with wire.client("grpc") as client:
        given = inputs("grpc", x=np.int64([notes.key]))
        call = client.async_infer("gate", given, lambda result, error: outcomes.put(error))
        notes.wait_for("gate", "begun")
        call.cancel()
        assert outcomes.get(timeout=PATIENCE).status() == "StatusCode.CANCELLED"
        notes.wait_for("gate", "ended")


def test_kserve(wire):
    command = [sys.executable, Path(__file__).with_name("kserve_caller.py"), wire.http, wire.grpc]
    printed = subprocess.check_output(command, timeout=PATIENCE)
    outputs = [["7", [[1.5, -2]]]] * 2 + [["7", ["one", "é"]]] * 2
    expected = {"live": True, "ready": True, "models": [True, False], "outputs": outputs}
    assert json.loads(printed) == [expected, expected]
