"""Exceptions. Each is also the built-in one that code for ONNX Runtime is likely to catch."""


class Error(Exception):
    """The base of Despina's exceptions."""


class Fail(Error, RuntimeError):
    """A file could not be read, a run was terminated, or Despina has a defect."""


class InvalidArgument(Error, ValueError):
    """An input, a name, a shape or an option is wrong."""


class InvalidGraph(Error, ValueError):
    """The model is damaged, foreign or inconsistent."""


class NoSuchFile(Error, FileNotFoundError):
    """There is no model at the path."""


class Unsupported(Error, NotImplementedError):
    """The request is valid, but needs something that Despina lacks."""


class OutOfMemory(Fail, MemoryError):
    """A size overflows, exceeds the memory limit, or could not be allocated."""


class Corrupted(Fail):
    """An integrity check has found a fault from which the run could not recover."""
