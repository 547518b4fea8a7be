"""Despina's exceptions under ONNX Runtime's names."""

from .._errors import Fail, InvalidArgument, InvalidGraph, NoSuchFile, Unsupported

InvalidProtobuf = InvalidGraph
NotImplemented = Unsupported
RuntimeException = Fail

__all__ = [
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]
