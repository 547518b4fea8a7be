"""`InferenceSession`."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._binding import IOBinding, OrtValue
from ._dump import Dump, Target
from ._environment import CPU, Providers, default_seed, warn_of_unavailable
from ._errors import InvalidArgument, NoSuchFile
from ._metadata import ModelMetadata, NodeArg, numpy_type, onnx_type
from ._options import GraphOptimizationLevel, RunOptions, SessionOptions

_UserData = TypeVar("_UserData")

# Values with no element type of their own, which take that of the model's input.
_LITERALS = (list, tuple, bool, int, float)


class InferenceSession:
    """A loaded model. Any number of threads may run it at once, and so may a forked child."""

    def __init__(
        self,
        path_or_bytes: str | bytes | bytearray | memoryview | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        threads: int | None = None,
        precision: str | None = None,
        skip_padding: bool = False,
        check: str | None = None,
        disabled_optimizers: object = None,
        enable_fallback: bool = True,
    ) -> None:
        """Loads an `.onnx` or `.om` model from a path, or from the bytes of such a file.

        `threads` wins over `sess_options.intra_op_num_threads`, and that over DESPINA_THREADS.
        `precision` is "f32" or "bf16"; by default an `.om` file's own, and otherwise "f32".
        `check` is "off", "watch" or "verify"; by default DESPINA_CHECK, and otherwise "off".
        With `skip_padding`, the outputs' rows for padded tokens are not computed, and mean nothing.
        `provider_options`, `disabled_optimizers` and `enable_fallback` have no effect.
        """
        options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(options, SessionOptions):
            raise TypeError(f"sess_options must be a despina.SessionOptions, not {type(options)}")
        if threads is not None and threads < 0:
            raise InvalidArgument(f"threads cannot be {threads}")
        warn_of_unavailable(providers)
        if options.optimized_model_filepath:
            advice = "optimized_model_filepath writes no file in Despina; use `despina compile`"
            warnings.warn(advice, stacklevel=2)
        self._dumps: list[Dump] = []
        self._timeline = _native.Timeline() if options.enable_profiling else None
        self._options = options
        self._native = _native.Session(
            _source(path_or_bytes),
            threads=max(options.intra_op_num_threads, 0) if threads is None else threads,
            precision=precision,
            check=check,
            fusion=options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
            skip_padding=bool(skip_padding),
            axis_sizes=options._axis_sizes,
            seed=default_seed(),
        )
        if warning := self._native.precision_warning():
            warnings.warn(warning, stacklevel=2)
        self._number_types = {
            name: dtype
            for name, holder, dtype, _ in self._native.inputs()
            if holder == "{}" and dtype != "string"
        }

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them for None. Other threads run meanwhile.

        An input is an array of the model's type, anything else that `numpy.asarray` turns into
        one, or a list of numbers or strings. A sequence is a list, a map is a dict, and an optional
        that holds nothing is None.
        """
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list, as in [{output_names!r}], or None")
        if not hasattr(input_feed, "items"):
            raise TypeError(f"input_feed must map names to arrays; it is a {type(input_feed)}")
        inputs = [
            (name, self._from_literal(name, value) if self._is_literal(name, value) else value)
            for name, value in input_feed.items()
        ]
        return self._native.run(
            () if output_names is None else output_names,
            inputs,
            None if run_options is None else run_options._terminate,
            [dump._native for dump in self._dumps] if self._dumps else (),
            self._timeline,
        )

    def dump(
        self,
        to: Target,
        *,
        content: str = "tensors",
        mode: str = "output",
        layers: Iterable[str] | None = None,
        all_nodes: bool = False,
        steps: str | int | Iterable[int] | None = None,
        every: int = 1,
        md5: bool = False,
    ) -> Dump:
        """Records the operators of the runs from now on, until the result is closed.

        `to` is a folder, or a function that is given each `DumpRecord` on a thread of the dump's.
        `content` is "tensors", "statistics", "overflow" or "failures", and `mode` is "input",
        "output" or "all". `layers` are names of nodes or tensors. `steps` and `every` choose among
        the runs, which are counted from 0. No setting changes a bit of an answer.
        """
        return Dump(
            self._dumps,
            to,
            content=content,
            mode=mode,
            layers=layers,
            all_nodes=bool(all_nodes),
            steps=steps,
            every=every,
            md5=bool(md5),
        )

    def _is_literal(self, name: str, value: object) -> bool:
        return type(value) in _LITERALS and name in self._number_types

    def _from_literal(self, name: str, value: Any) -> NDArray[Any]:
        try:
            given = np.asarray(value)
        except ValueError as error:
            raise InvalidArgument(f"input {name!r}: {error}") from None
        if given.dtype.kind not in "biuf":
            return given  # The native half says what is wrong with it.
        with np.errstate(invalid="ignore"):
            array = given.astype(numpy_type(self._number_types[name]))
        if array.dtype.kind in "biu" and (changed := given[array != given]).size:
            raise InvalidArgument(f"input {name!r} is {array.dtype}, and cannot hold {changed[0]}")
        return array

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], _UserData, str], object],
        user_data: _UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error)`.

        The error is an empty string after a success.
        """
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, with an `OrtValue` for each array."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        """An empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs on the bound inputs, and leaves the bound outputs in the binding."""
        if not iobinding._targets:
            raise InvalidArgument("no output is bound; call bind_output first")
        iobinding._store(self.run(list(iobinding._targets), iobinding._inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that a run needs."""
        return [_node_arg(*described) for described in self._native.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run(None, ...)` returns them."""
        return [_node_arg(*described) for described in self._native.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Always empty: Despina treats every initializer as a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, description and custom metadata."""
        return ModelMetadata(**self._native.metadata())

    def get_session_options(self) -> SessionOptions:
        """The options that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """The execution providers in use."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of each provider in use."""
        return {CPU: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Warns of each provider but the CPU, where the session stays."""
        warn_of_unavailable(providers)

    def enable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    def disable_fallback(self) -> None:
        """Has no effect, like `enable_fallback`."""

    def end_profiling(self) -> str:
        """Writes the trace that `enable_profiling` has asked for, and returns its file's name.

        Later runs are not timed. With no trace to write, the name is empty.
        """
        if self._timeline is None:
            return ""
        stamp = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{time.time_ns() // 1000 % 10**6:06}"
        path = f"{self._options.profile_file_prefix}_{stamp}.json"
        if dropped := self._timeline.write(path):
            warnings.warn(f"the trace was full, and lacks the last {dropped} runs", stacklevel=2)
        self._timeline = None
        return path


def _node_arg(name: str, holder: str, dtype: str, shape: list[int | str | None]) -> NodeArg:
    return NodeArg(name, holder.format(onnx_type(dtype)), shape)


def _source(path_or_bytes: object) -> str | bytes:
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        return bytes(path_or_bytes)
    if not isinstance(path_or_bytes, str | os.PathLike):
        raise TypeError(
            f"cannot load a model from a {type(path_or_bytes)}; "
            "give a path, or bytes such as model.SerializeToString()"
        )
    path = os.fsdecode(path_or_bytes)
    if not Path(path).exists():
        raise NoSuchFile(f"there is no file {path!r}")
    return path
