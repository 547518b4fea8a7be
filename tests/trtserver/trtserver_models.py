"""The models that the programs in `programs/` use."""

from serving_harness import ADD_SUB, ECHO, LOOKUP, add_model


def tensors(role, *declarations):
    """Each is "name TYPE [dims]", and may go on with other settings."""
    parts = (declaration.split(" ", 2) for declaration in declarations)
    return "".join(f'{role} {{ name: "{n}" data_type: TYPE_{t} dims: {d} }}\n' for n, t, d in parts)


def onnx_config(max_batch_size, inputs, outputs, rest=""):
    head = f'platform: "onnxruntime_onnx" max_batch_size: {max_batch_size}\n'
    one_thread = "instance_group { kind: KIND_CPU count: 1 }\n"
    return head + one_thread + tensors("input", *inputs) + tensors("output", *outputs) + rest


def queued_echo(policy):
    batching = f"dynamic_batching {{ default_queue_policy {{ {policy} }} }}"
    return onnx_config(8, ["x FP32 [-1]"], ["y FP32 [-1]"], batching)


CASTS = {"int8": 3, "uint64": 13, "double": 11, "bool": 9, "float16": 10, "string": 8}
CAST_TYPES = ["INT8", "UINT64", "FP64", "BOOL", "FP16", "STRING"]
STATE = """sequence_batching {
    max_sequence_idle_microseconds: 600000000
    state { input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: [1]
            initial_state { name: "zero" data_type: TYPE_FP32 dims: [1] zero_data: true } } }"""
ONNX_MODELS = {
    "add_sub": (
        ADD_SUB,
        onnx_config(
            8,
            ["a FP32 [4]", "b FP32 [4]"],
            ['sum FP32 [4] label_filename: "labels.txt"', "difference FP32 [4]"],
            "version_policy { latest { num_versions: 2 } }",
        ),
    ),
    "echo": (ECHO, onnx_config(8, ["x FP32 [-1]"], ["y FP32 [-1]"])),
    "text": (ECHO.replace("float", "string"), onnx_config(8, ["x STRING [-1]"], ["y STRING [-1]"])),
    "lookup": (LOOKUP, onnx_config(0, ["index INT64 [-1]"], ["value FP32 [-1]"])),
    "unbatched": (
        "g (float[2,3] x) => (float[3,2] y) { y = Transpose(x) }",
        onnx_config(0, ["x FP32 [2, 3]"], ["y FP32 [3, 2]"]),
    ),
    "reshaped": (
        """g (float[N,2,3] x, float[N] scale) => (float[N,3,2] y) <int64[2] axes = {1, 2}> {
            turned = Transpose<perm = [0, 2, 1]>(x)
            factor = Unsqueeze(scale, axes)
            y = Mul(turned, factor)
        }""",
        onnx_config(
            8,
            ["x FP32 [6] reshape { shape: [2, 3] }", "scale FP32 [1] reshape {}"],
            ["y FP32 [6] reshape { shape: [3, 2] }"],
        ),
    ),
    "casts": (
        f"g (float[N,4] x) => ({', '.join(f'{name}[N,4] as_{name}' for name in CASTS)}) {{"
        + " ".join(f"as_{name} = Cast<to = {to}>(x)" for name, to in CASTS.items())
        + "}",
        onnx_config(
            8, ["x FP32 [4]"], [f"as_{n} {t} [4]" for n, t in zip(CASTS, CAST_TYPES, strict=True)]
        ),
    ),
    "impatient": (ECHO, queued_echo("default_timeout_microseconds: 200000")),
    "narrow": (ECHO, queued_echo("max_queue_size: 1")),
    "doubling": (
        "g (float[N,4] x) => (float[M,4] y) { y = Concat<axis = 0>(x, x) }",
        onnx_config(8, ["x FP32 [4]"], ["y FP32 [4]"]),
    ),
    "scalar": (
        "g (float x) => (float y) { y = Neg(x) }",
        onnx_config(0, ["x FP32 [1] reshape {}"], ["y FP32 [1] reshape {}"]),
    ),
    "total": (
        """g (float[N,1] x, float[N,1] before) => (float[N,1] y, float[N,1] after) {
            y = Add(x, before)
            after = Identity(y)
        }""",
        onnx_config(2, ["x FP32 [1]"], ["y FP32 [1]"], STATE),
    ),
}
PYTHON = (
    'backend: "python" max_batch_size: 8\n'
    + tensors("input", "x FP32 [-1]")
    + tensors("output", "y FP32 [-1]")
)
OTHER_CONFIGS = {
    "pipeline": 'platform: "ensemble" max_batch_size: 8\n'
    + tensors("input", "a FP32 [4]", "b FP32 [4]")
    + tensors("output", "total FP32 [4]")
    + """ensemble_scheduling { step [
        { model_name: "echo" model_version: -1
          input_map { key: "x" value: "a" } output_map { key: "y" value: "copy" } },
        { model_name: "add_sub" model_version: 1
          input_map { key: "a" value: "copy" } input_map { key: "b" value: "b" }
          output_map { key: "sum" value: "total" } } ] }""",
    "negate": PYTHON,
    "relay": PYTHON,
    "decoupled": PYTHON + "model_transaction_policy { decoupled: true }",
}
# It ends its process when an input starts with 0.
NEGATE = """import os, time
from pathlib import Path
import triton_python_backend_utils as pb

class TritonPythonModel:
    def initialize(self, args):
        Path("worker").write_text(str(os.getpid()))
        while Path("hold").exists():
            time.sleep(0.01)

    def execute(self, requests):
        arrays = [pb.get_input_tensor_by_name(request, "x").as_numpy() for request in requests]
        if any(x[0, 0] == 0 for x in arrays):
            os._exit(3)
        return [pb.InferenceResponse([pb.Tensor("y", -x)]) for x in arrays]
"""
RELAY = """import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        calls = [
            pb.InferenceRequest(model_name="negate", inputs=r.inputs(),
                                requested_output_names=["y"], trace=r.trace())
            for r in requests
        ]
        return [pb.InferenceResponse(call.exec().output_tensors()) for call in calls]
"""
PROGRAMS = {"negate": NEGATE, "decoupled": NEGATE, "relay": RELAY}


def add_models(repository, *names):
    for name in names:
        folder = repository / name
        if name in ONNX_MODELS:
            graph, config = ONNX_MODELS[name]
            add_model(repository, name, graph, f'name: "{name}" {config}')
        else:
            (folder / "1").mkdir(parents=True)
            (folder / "config.pbtxt").write_text(f'name: "{name}" {OTHER_CONFIGS[name]}')
        if name == "add_sub":
            add_model(repository, name, ADD_SUB, version=2)
            (folder / "labels.txt").write_text("zero\none\ntwo\n")
        elif name in PROGRAMS:
            (folder / "1/model.py").write_text(PROGRAMS[name])
