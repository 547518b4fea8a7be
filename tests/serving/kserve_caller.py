"""Calls a server through KServe's clients, and prints what they return as JSON.

It is a program of its own because KServe and tritonclient define the same protobuf messages, and
cannot be imported together. Its arguments are the HTTP and the gRPC address.
"""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig

CASES = [
    ("echo", "x", "FP32", np.float32([[1.5, -2]])),
    ("text", "INPUT0", "BYTES", np.array([b"one", "é".encode()], object)),
]


async def exercise(client, is_rest, *base):
    found = {
        "live": await client.is_server_live(*base),
        "ready": await client.is_server_ready(*base),
        "models": [await client.is_model_ready(*base, name) for name in ["echo", "absent"]],
        "outputs": [],
    }
    for model, name, datatype, array in CASES:
        for is_binary in [False, True]:
            tensor = InferInput(name, list(array.shape), datatype)
            tensor.set_data_from_numpy(array, binary_data=is_binary)
            parameters = {"binary_data_output": is_binary} if is_rest else {}
            request = InferRequest(model, [tensor], request_id="7", parameters=parameters)
            reply = await client.infer(*base, request, **({"model_name": model} if is_rest else {}))
            found["outputs"].append([reply.id, reply.outputs[0].as_numpy().tolist()])
    return found


async def main(http, grpc):
    async with (
        InferenceRESTClient(RESTConfig(protocol="v2")) as rest,
        InferenceGRPCClient(grpc) as rpc,
    ):
        found = [await exercise(rest, True, f"http://{http}"), await exercise(rpc, False)]
    print(json.dumps(found, default=bytes.decode))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
