"""Models that have been through ONNX Runtime's optimiser, converter or quantisers."""

import tempfile
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.transformers import float16, optimizer

from .published import MINILM
from .samples import photos, tokens
from .store import Feed


def minilm() -> onnx.ModelProto:
    return onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))


def sentences() -> list[Feed]:
    return [tokens(MINILM, *shape) for shape in [(1, 128), (3, 37)]]


def optimized(path: Path) -> list[Feed]:
    model = optimizer.optimize_model(minilm(), "bert", num_heads=12, hidden_size=384, opt_level=0)
    model.save_model_to_file(str(path))
    return sentences()


def half(path: Path) -> list[Feed]:
    onnx.save(float16.convert_float_to_float16(minilm(), keep_io_types=True), path)
    return sentences()


def four_bits(path: Path) -> list[Feed]:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(minilm(), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
    return sentences()


class Photos(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.feeds = iter([{"image": photos(4)}])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def static_int8(form: object, path: Path) -> list[Feed]:
    from .vision import resnet18

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "float.onnx"
        cases = resnet18(source)
        # Weights of 7 bits, since ONNX Runtime's sums of 8 saturate on a CPU without VNNI.
        options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
        quantization.quantize_static(source, path, Photos(), form, per_channel=True, **options)
    return cases


def qdq(path: Path) -> list[Feed]:
    return static_int8(quantization.QuantFormat.QDQ, path)


def qoperator(path: Path) -> list[Feed]:
    return static_int8(quantization.QuantFormat.QOperator, path)
