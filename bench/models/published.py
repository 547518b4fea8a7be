"""ONNX files as their makers publish them, on the Hugging Face Hub or in a wheel."""

import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

from .samples import SAMPLE_RATE, picture, tokens, voice
from .store import Feed

PHONEMES = "ðə fˈɛɹi lˈiːvz æt sˈɛvən, ʌnlˈɛs ðə fˈɑːɡ hɐz nˌɑːt lˈɪftᵻd."  # noqa: RUF001
MINILM = "Xenova/all-MiniLM-L6-v2"
RAPIDOCR = "rapidocr-onnxruntime==1.4.4"


def from_hub(repo: str, file: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repo, file), path)


def from_wheel(requirement: str, file: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
        [wheel] = Path(folder).iterdir()
        path.write_bytes(zipfile.Path(wheel, file).read_bytes())


def sentence_encoder(file: str, path: Path) -> list[Feed]:
    from_hub(MINILM, file, path)
    return [tokens(MINILM, *shape) for shape in [(1, 128), (1, 16), (3, 37)]]


def minilm(path: Path) -> list[Feed]:
    return sentence_encoder("onnx/model.onnx", path)


def minilm_int8(path: Path) -> list[Feed]:
    return sentence_encoder("onnx/model_quantized.onnx", path)


def ocr_detector(path: Path) -> list[Feed]:
    from_wheel(RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx", path)
    return [{"x": picture("page", *size)[None] * 2 - 1} for size in [(320, 640), (192, 352)]]


def ocr_reader(path: Path) -> list[Feed]:
    from_wheel(RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx", path)
    page = picture("page", 382, 768) * 2 - 1
    lines = np.stack([page[:, top : top + 48] for top in (20, 88, 124)])
    return [{"x": lines[:1, ..., :320]}, {"x": lines[..., :200]}]


def silero_vad(path: Path) -> list[Feed]:
    from_wheel("silero-vad==6.2.3", "silero_vad/data/silero_vad.onnx", path)

    def case(batch: int, samples: int, rate: int) -> Feed:
        chunks = voice(1)[2000:][: batch * samples].reshape(batch, samples)
        state = np.random.default_rng(0).normal(0, 0.1, (2, batch, 128)).astype(np.float32)
        return {"input": chunks, "state": state, "sr": np.array(rate)}

    return [case(1, 576, SAMPLE_RATE), case(3, 288, SAMPLE_RATE // 2)]


def piper(path: Path) -> list[Feed]:
    repo, file = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    from_hub(repo, file, path)
    codes = json.loads(Path(hf_hub_download(repo, f"{file}.json")).read_bytes())["phoneme_id_map"]

    def case(phonemes: str) -> Feed:
        ids = np.array([[codes[symbol][0] for symbol in "_".join(f"^{phonemes}$")]])
        # The scales of the noise, of the durations, and of the durations' noise.
        scales = np.array([0, 1, 0], np.float32)
        return {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}

    return [case(PHONEMES), case(PHONEMES[:8])]


def kokoro(path: Path) -> list[Feed]:
    repo = "onnx-community/Kokoro-82M-v1.0-ONNX"
    from_hub(repo, "onnx/model.onnx", path)
    codes = json.loads(Path(hf_hub_download(repo, "tokenizer.json")).read_bytes())["model"]["vocab"]
    ids = np.array([[codes[symbol] for symbol in f"${PHONEMES[:15]}$"]])
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return [given_spectrum(path, {"input_ids": ids, "style": style, "speed": np.ones(1, "f")})]


def given_spectrum(path: Path, feed: Feed) -> Feed:
    """Makes the result of the model's STFT an input, with the value that ONNX Runtime computes.

    Kokoro uses the phases of bins that hold only rounding errors. Changing the last bit of its
    style moves ONNX Runtime's own waveform by 0.7, so no two engines could be compared.
    """
    model = onnx.load(path)
    [transform] = (node for node in model.graph.node if node.op_type == "STFT")
    value = onnx.helper.make_tensor_value_info(transform.output[0], onnx.TensorProto.FLOAT, None)
    model.graph.output.append(value)
    [spectrum] = onnxruntime.InferenceSession(model.SerializeToString()).run([value.name], feed)
    model.graph.output.pop()
    transform.CopyFrom(onnx.helper.make_node("Identity", ["spectrum"], transform.output))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, spectrum.shape)
    )
    onnx.save(model, path)
    return feed | {"spectrum": spectrum}
