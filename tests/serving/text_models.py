"""Small tokenizers and networks, and their embeddings by Python's tokenizers and NumPy."""

import json

import numpy as np
import onnx
import onnx.parser
import openai
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

WIDTH = 6
TABLE_ROWS = 400
CORPUS = [
    "The ferry leaves at seven, and the bees find their way home by the angle of the sun.",
    "Où est la bibliothèque ? Große Straße. 渡轮七点出发。 query: passage: 0123456789",
]
TEXTS = [
    "the ferry",
    "",
    "  The Bees, at SEVEN!\r\n",
    "Où est la BIBLIOTHÈQUE ? İ e\u0301 ﬁ 渡轮 👩‍👩‍👧 \u200b\x00",
    "a [SEP] inside [PAD]",
    "the ferry",
    "their way home " * 50,
    "sun",
]
TABLES = {
    name: np.random.default_rng(seed).normal(size=(rows, WIDTH)).astype(np.float32)
    for seed, (name, rows) in enumerate([("words", TABLE_ROWS), ("segments", 2), ("places", 600)])
}
# Each token also sees the mean of its text's others, so that unmasked padding would show.
BODY = """
    ids = Cast<to = 7>(input_ids)
    word = Gather(words, ids)
    segment = Gather(segments, token_type_ids)
    place = Gather(places, position_ids)
    own = Sum(word, segment, place)
    last = Constant<value_ints = [2]>()
    along = Constant<value_ints = [1]>()
    flags = Cast<to = 1>(attention_mask)
    mask = Unsqueeze(flags, last)
    kept = Mul(own, mask)
    total = ReduceSum(kept, along)
    count = ReduceSum(mask, along)
    context = Div(total, count)
    mixed = Add(own, context)
    last_hidden_state = Tanh(mixed)
    sentence_embedding = Squeeze(context, along)
"""
INPUTS = ["input_ids", "attention_mask", "token_type_ids", "position_ids"]
POOLINGS = {
    "cls": lambda rows: rows[0],
    "max": lambda rows: rows.max(0),
    "mean": lambda rows: rows.mean(0),
    "mean_sqrt_len_tokens": lambda rows: rows.sum(0) / np.sqrt(len(rows)),
    "weightedmean": lambda rows: np.average(rows, 0, np.arange(1, len(rows) + 1)),
    "lasttoken": lambda rows: rows[-1],
}


def network(axes="N,L", integer="int64", pooled=False, masked=True, more_inputs=""):
    names = [name for name in INPUTS if masked or name != "attention_mask"]
    inputs = ", ".join(f"{integer}[{axes}] {name}" for name in names) + more_inputs
    outputs = f"float[{axes},{WIDTH}] last_hidden_state"
    if pooled:
        outputs += f", float[N,{WIDTH}] sentence_embedding"
    body = BODY if masked else "attention_mask = Equal(input_ids, input_ids)" + BODY
    header = '<ir_version: 8, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(t, n) for n, t in TABLES.items())
    return model.SerializeToString()


def make_tokenizer(kind="wordpiece"):
    """Saved with padding and truncation of its own, as real ones often are."""
    options = {"special_tokens": ["[PAD]", "[UNK]", "[CLS]", "[SEP]"], "show_progress": False}
    if kind == "bpe":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=TABLE_ROWS, initial_alphabet=alphabet, **options)
    elif kind == "unigram":
        tokenizer = Tokenizer(models.Unigram())
        tokenizer.normalizer = normalizers.NFKC()
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
        trainer = trainers.UnigramTrainer(vocab_size=100, unk_token="[UNK]", **options)
    else:
        tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=150, **options)
    tokenizer.train_from_iterator(CORPUS, trainer)
    specials = [(token, tokenizer.token_to_id(token)) for token in ["[CLS]", "[SEP]"]]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]:1", None, specials)
    tokenizer.enable_padding(length=12)
    tokenizer.enable_truncation(12)
    return tokenizer


TOKENIZER = make_tokenizer()


def modules(*classes):
    return [
        {"path": f"{index}_{name}" if index else "", "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(["Transformer", *classes])
    ]


# As in all-MiniLM-L6-v2, but for the pooling, which is not the default here.
USUAL_SETTINGS = {
    "modules.json": modules("Pooling", "Normalize"),
    "1_Pooling/config.json": {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": False},
    "sentence_bert_config.json": {"max_seq_length": 40, "do_lower_case": False},
    "tokenizer_config.json": {"model_max_length": 512},
}


def write_files(folder, files):
    """Bytes and text go as they are, and anything else as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, bytes | str) else json.dumps(content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def encode(text, length, tokenizer=TOKENIZER, direction="right"):
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.no_padding()
    copy.enable_truncation(length, direction=direction)
    return copy.encode(text)


def own_vectors(encoding):
    words, segments, places = (table.astype(np.float64) for table in TABLES.values())
    return words[encoding.ids] + segments[encoding.type_ids] + places[: len(encoding.ids)]


def token_vectors(text, length, **options):
    own = own_vectors(encode(text, length, **options))
    return np.tanh(own + own.mean(0))


def unit(vector):
    return vector / np.linalg.norm(vector)


def usual_vector(text):
    return unit(token_vectors(text, 40).max(0))


def client_of(server):
    return openai.OpenAI(base_url=f"http://{server.http}/v1", api_key="unused", max_retries=0)


def embed(server, model, texts, **options):
    with client_of(server) as client:
        reply = client.embeddings.create(model=model, input=texts, **options)
    assert [item.index for item in reply.data] == list(range(len(reply.data)))
    return np.array([item.embedding for item in reply.data])


def assert_close(found, expected):
    """Sums of up to 512 values of float32 below 1 in size, against float64."""
    np.testing.assert_allclose(found, np.array(expected), rtol=1e-5, atol=1e-5, strict=True)
