"""Every model by name. Makers are named and not imported, so that a full cache needs no PyTorch."""

from dataclasses import dataclass

# Tolerances are relative L2 distances from ONNX Runtime's outputs.
# Sums in another order, through a hundred layers.
SINGLE = 1e-4
# The engines round to 11 bits after different steps.
HALF = 5e-3
# A sum near a boundary rounds to the next of 256 levels, and later layers amplify that.
QUANTIZED = 5e-2
# The levels themselves follow each tensor's range, so one rounding can move them all.
DYNAMICALLY_QUANTIZED = 0.2
# Products of operands that keep 8 bits.
BF16 = 5e-2


@dataclass(frozen=True)
class Model:
    maker: str
    about: str
    tolerance: float = SINGLE
    timed_cases: int = 1
    """How many of its cases are raced. The answers to all are checked."""


HEADLINE = {
    "minilm": Model("published.minilm", "Sentence encoder", timed_cases=2),
    "minilm-int8": Model("published.minilm_int8", "Dynamic int8", DYNAMICALLY_QUANTIZED, 2),
    "resnet18": Model("vision.resnet18", "Image classifier; TorchScript"),
    "resnet50": Model("vision.resnet50", "Image classifier; TorchScript"),
    "distilbert-sst2": Model("text.distilbert", "Text classifier; TorchScript"),
    "vit-base": Model("vision.vit", "Vision transformer; TorchScript"),
    "wav2vec2": Model("speech.wav2vec2", "Speech recognition; TorchScript"),
    "distilgpt2": Model("text.distilgpt2", "Decoder without a cache; TorchScript"),
}

FURTHER = {
    "mobilenet-v3": Model("vision.mobilenet_v3", "Depthwise network; dynamo, seeded"),
    "efficientnet": Model("vision.efficientnet", "Depthwise network; TorchScript, seeded"),
    "e5-long": Model("text.e5_long", "BERT on a long sequence; dynamo"),
    "t5-long": Model("text.t5_long", "T5's encoder on a long sequence; TorchScript"),
    "tcn": Model("signals.tcn", "Dilated causal 1-D convolutions; TorchScript, seeded"),
    "quartznet": Model("signals.quartznet", "Separable 1-D convolutions; dynamo, seeded"),
}

OTHERS = {
    "ssdlite": Model("vision.ssdlite", "Detector with NonMaxSuppression; TorchScript, seeded"),
    "faster-rcnn": Model("vision.faster_rcnn", "Detector with RoiAlign; TorchScript, seeded"),
    "detr": Model("vision.detr", "Transformer detector; TorchScript"),
    "mobilenet-v2": Model("vision.mobilenet_v2", "Depthwise network; TorchScript"),
    "convnext": Model("vision.convnext", "7 by 7 depthwise network; dynamo, seeded"),
    "swin": Model("vision.swin", "Attention in shifted windows; TorchScript, seeded"),
    "deeplab": Model("vision.deeplab", "Segmentation, dilated; dynamo, seeded"),
    "dinov2": Model("vision.dinov2", "Vision transformer at any image size; dynamo"),
    "ocr-detector": Model("published.ocr_detector", "PP-OCR's text detector; Paddle2ONNX"),
    "ocr-reader": Model("published.ocr_reader", "PP-OCR's text recogniser; Paddle2ONNX"),
    "gpt2-cache": Model("text.gpt2", "Decoder with a key-value cache; TorchScript"),
    "smollm2-cache": Model("text.smollm2", "Llama-like decoder with a key-value cache; dynamo"),
    "t5-encoder": Model("text.t5_encoder", "Relative positions and RMS norms; dynamo"),
    "reranker": Model("text.reranker", "BERT cross-encoder; dynamo"),
    "lstm": Model("text.lstm", "Bidirectional LSTM tagger; TorchScript, seeded"),
    "gru": Model("text.gru", "GRU tagger; dynamo, seeded"),
    "whisper-encoder": Model("speech.whisper_encoder", "Speech recognition; dynamo"),
    "whisper-decoder": Model("speech.whisper_decoder", "Speech recognition; dynamo"),
    "silero-vad": Model("published.silero_vad", "Voice detection: an LSTM inside If"),
    "piper": Model("published.piper", "VITS speech synthesiser, without its noise"),
    "kokoro": Model("published.kokoro", "StyleTTS 2 speech synthesiser, given its source's STFT"),
    "minilm-optimized": Model("converted.optimized", "After ONNX Runtime's transformer optimiser"),
    "minilm-f16": Model("converted.half", "Converted to float16", HALF),
    "minilm-4bit": Model("converted.four_bits", "Weights in MatMulNBits"),
    "resnet18-qdq": Model("converted.qdq", "Static int8, in the QDQ form", QUANTIZED),
    "resnet18-qoperator": Model("converted.qoperator", "Static int8, QLinear operators", QUANTIZED),
    "lightgbm": Model("tabular.lightgbm_classifier", "Boosted trees, with ZipMap"),
    "xgboost": Model("tabular.xgboost_regressor", "Boosted trees"),
    "sklearn-forest": Model("tabular.forest", "Imputer, scaler, one-hot strings, random forest"),
    "sklearn-svm": Model("tabular.svm", "Scaler, PCA and an SVM with probabilities"),
    "sklearn-tfidf": Model("tabular.tfidf", "TF-IDF of raw text, and logistic regression"),
}

SETS = {"headline": HEADLINE, "further": FURTHER, "others": OTHERS}
MODELS = HEADLINE | FURTHER | OTHERS
