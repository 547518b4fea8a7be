"""Reads and writes dump files by the format's field numbers, and says what they should hold."""

import re
import struct
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

MODELS = Path(__file__).parent.parent / "crates/despina/tests/models"
NAME = re.compile(r"([^.]+)\.([^.]+)\.(\d+)\.(\d+)\.(\d{16})")
TYPES = dict(enumerate(["f4", "f2", "i1", "u1", "i2", "u2", "i4", "i8", "u4", "u8", "?", "f8"], 1))
# A star repeats a field.
MESSAGES = {
    "Shape": {1: "*uint64 dim"},
    "Original": {1: "string name", 2: "uint32 output_index"},
    "Attribute": {1: "string name", 2: "string value"},
    "Input": {1: "int32 data_type", 2: "int32 format", 3: "Shape shape", 5: "uint64 size"},
    "Output": {1: "int32 data_type", 2: "int32 format", 3: "Shape shape", 6: "uint64 size"}
    | {4: "Original original_op"},
    "DumpData": {1: "string version", 2: "uint64 dump_time", 3: "*Output output"}
    | {4: "*Input input", 6: "string op_name", 7: "*Attribute attr"},
}


def _header_class():
    file = descriptor_pb2.FileDescriptorProto(name="dump.proto", syntax="proto3")
    for message, fields in MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, text in fields.items():
            kind, name = text.lstrip("*").split()
            field = described.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if text[0] == "*" else field.LABEL_OPTIONAL
            if kind in MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("DumpData"))


DumpData = _header_class()


class File:
    """`inputs` and `outputs` are lists of arrays, and `tensors` has both by name."""

    def __init__(self, path):
        self.path, data = path, path.read_bytes()
        at = 8 + struct.unpack_from("<Q", data)[0]
        self.header = DumpData.FromString(data[8:at])
        self.attributes = {attribute.name: attribute.value for attribute in self.header.attr}
        self.inputs, self.outputs, self.tensors = [], [], {}
        for side, arrays in [("input", self.inputs), ("output", self.outputs)]:
            for index, entry in enumerate(getattr(self.header, side)):
                array = np.frombuffer(data[at : at + entry.size], TYPES[entry.data_type])
                arrays.append(array.reshape(entry.shape.dim))
                self.tensors[self.attributes[f"{side}.{index}"]] = arrays[-1]
                at += entry.size
        assert at == len(data)


def read_files(folder):
    """In the order in which they were made."""
    files = [File(path) for path in Path(folder).rglob("*") if NAME.fullmatch(path.name)]
    return sorted(files, key=lambda file: file.header.dump_time)


def write_npu_file(path, outputs, format=2):
    """As an NPU does, with no tensor's name."""
    header, codes = DumpData(version="2.0"), {np.dtype(t): code for code, t in TYPES.items()}
    for array in outputs:
        entry = header.output.add(data_type=codes[array.dtype], format=format, size=array.nbytes)
        entry.shape.dim.extend(array.shape)
    header = header.SerializeToString()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(header)) + header + b"".join(map(bytes, outputs)))


def stored_model(name):
    """A model of the Rust tests, and its inputs."""
    model = onnx.load(MODELS / f"{name}.onnx")
    return model, {i.name: np.load(MODELS / f"{name}.{i.name}.npy") for i in model.graph.input}


def every_tensor(model, feeds):
    """By name, as ONNX Runtime computes them without optimisations, with the inputs and weights."""
    opened = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for node in model.graph.node for name in node.output if name]
    del opened.graph.output[:]
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    computed = onnxruntime.InferenceSession(opened.SerializeToString(), options).run(names, feeds)
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in model.graph.initializer}
    return dict(zip(names, computed, strict=True)) | feeds | weights


def assert_close(found, expected, share=2e-5):
    """Both engines round in float32, in different orders, through a few dozen operators."""
    assert found.shape == expected.shape
    scale = np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=0)
    np.testing.assert_allclose(found.astype("f8"), expected.astype("f8"), 0, scale * share)


def assert_all_close(tensors, expected):
    assert tensors
    for name, found in tensors.items():
        assert found.dtype == expected[name].dtype, name
        assert_close(found, expected[name])
