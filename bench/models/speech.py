"""Speech recognisers, exported from PyTorch."""

from pathlib import Path
from typing import Any

import torch
import transformers

from .exporting import BATCH, export
from .samples import SAMPLE_RATE, tokens, voice
from .store import Array, Feed

WHISPER = "openai/whisper-tiny"


def spectrograms(batch: int) -> Array:
    extract = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    clips = [voice(8 / (row + 1)) for row in range(batch)]
    features: Array = extract(clips, sampling_rate=SAMPLE_RATE, return_tensors="np").input_features
    return features


def wav2vec2(path: Path) -> list[Feed]:
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    clips = [voice(5)[None], voice(2).reshape(2, -1)]
    cases = [{"audio": (clip - clip.mean()) / clip.std()} for clip in clips]
    axes = {0: "batch", 1: "samples"}
    export("torchscript", model, path, cases[1], [axes], lambda audio: model(audio)[0])
    return cases


def whisper_encoder(path: Path) -> list[Feed]:
    model = transformers.WhisperModel.from_pretrained(WHISPER).encoder
    export("dynamo", model, path, {"mel": spectrograms(2)}, [BATCH], lambda mel: model(mel)[0])
    return [{"mel": spectrograms(1)}]


def whisper_decoder(path: Path) -> list[Feed]:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER).eval()
    with torch.no_grad():
        audio = model.model.encoder(torch.from_numpy(spectrograms(1)))[0].numpy()

    def decode(ids: Any, audio: Any) -> Any:
        return model(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False)[0]

    cases = [{"ids": tokens(WHISPER, 1, length)["input_ids"], "audio": audio} for length in (24, 5)]
    export("dynamo", model, path, cases[1], [{1: "sequence"}, {}], decode)
    return cases
