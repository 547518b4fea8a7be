"""OpenAI's `/v1/embeddings`, for models that come with a tokenizer."""

import base64
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import safetensors.numpy
from serving_harness import ECHO, PATIENCE, model_bytes, serve, wait_until
from text_models import (
    INPUTS,
    POOLINGS,
    TEXTS,
    TOKENIZER,
    USUAL_SETTINGS,
    WIDTH,
    assert_close,
    client_of,
    embed,
    encode,
    make_tokenizer,
    modules,
    network,
    own_vectors,
    token_vectors,
    unit,
    usual_vector,
    write_files,
)
from tokenizers import Tokenizer, normalizers

BPE, UNIGRAM = make_tokenizer("bpe"), make_tokenizer("unigram")
LOWER_BPE = Tokenizer.from_str(BPE.to_str())
LOWER_BPE.normalizer = normalizers.Lowercase()
WEIGHT = np.random.default_rng(7).normal(size=(4, 3 * WIDTH)).astype(np.float16)
BIAS = np.float32([0.5, -0.5, 0.25, 0])
LENGTH = {"sentence_bert_config.json": {"max_seq_length": 40}}
PROMPT = {"prompts": {"query": "query: ", "other": "passage: "}, "default_prompt_name": "query"}
DENSE = {
    "modules.json": modules("Pooling", "Dense"),
    "1_Pooling/config.json": {"pooling_mode": ["mean", "cls", "max"]},
    "2_Dense/config.json": {
        "in_features": 3 * WIDTH,
        "out_features": 4,
        "activation_function": "torch.nn.modules.activation.Tanh",
    },
}
DENSE_WEIGHTS = {
    "2_Dense/model.safetensors": safetensors.numpy.save(
        {"linear.weight": WEIGHT, "linear.bias": BIAS}
    )
}


def pooled(*modes, length=40, **options):
    def vector(text):
        rows = token_vectors(text, length, **options)
        return np.concatenate([POOLINGS[mode](rows) for mode in modes])

    return vector


def pooling(**config):
    return LENGTH | {"modules.json": modules("Pooling"), "1_Pooling/config.json": config}


def as_windows_saves(files, encoding):
    texts = {name: json.dumps(content, indent=2) for name, content in files.items()}
    texts["tokenizer.json"] = TOKENIZER.to_str(pretty=True)
    return {name: text.replace("\n", "\r\n").encode(encoding) for name, text in texts.items()}


# Each model's files, and the vector of a text.
RECIPES = {
    "usual": (USUAL_SETTINGS, usual_vector),
    "bom": (as_windows_saves(USUAL_SETTINGS, "utf-8-sig"), usual_vector),
    "utf16": (as_windows_saves(USUAL_SETTINGS, "utf-16"), usual_vector),
    "tokenizer_alone": ({}, pooled("mean", length=12)),
    **{mode: (pooling(pooling_mode=mode), pooled(mode)) for mode in POOLINGS},
    "old_switches": (
        pooling(pooling_mode_lasttoken=True, pooling_mode_cls_token=True),
        pooled("cls", "lasttoken"),
    ),
    "pooling_alone": (LENGTH | {"1_Pooling/config.json": {"pooling_mode": "cls"}}, pooled("cls")),
    "tokenizer_limit": (
        {
            "tokenizer_config.json": {"model_max_length": 20},
            "config.json": {"max_position_embeddings": 30},
        },
        pooled("mean", length=20),
    ),
    "position_limit": (
        {
            "tokenizer_config.json": {"model_max_length": 10**30},
            "config.json": {"max_position_embeddings": 30},
        },
        pooled("mean", length=30),
    ),
    "decoder": (
        LENGTH | {"config.json": {"architectures": ["Qwen3ForCausalLM"]}},
        pooled("lasttoken"),
    ),
    "left": (
        LENGTH | {"tokenizer_config.json": {"truncation_side": "left"}},
        pooled("mean", direction="left"),
    ),
    "bpe": (LENGTH | {"tokenizer.json": BPE.to_str()}, pooled("mean", tokenizer=BPE)),
    "unigram": (LENGTH | {"tokenizer.json": UNIGRAM.to_str()}, pooled("mean", tokenizer=UNIGRAM)),
    "lowercase": (
        {
            "tokenizer.json": BPE.to_str(),
            "sentence_bert_config.json": {"max_seq_length": 40, "do_lower_case": True},
        },
        pooled("mean", tokenizer=LOWER_BPE),
    ),
    "prompt": (
        LENGTH | {"config_sentence_transformers.json": PROMPT},
        lambda text: pooled("mean")("query: " + text),
    ),
    "prompt_left_out": (
        pooling(pooling_mode="mean", include_prompt=False)
        | {"config_sentence_transformers.json": PROMPT},
        lambda text: token_vectors("query: " + text, 40)[len(encode("query: ", 40)) - 1 :].mean(0),
    ),
    "truncate_dim": (
        USUAL_SETTINGS | {"config_sentence_transformers.json": {"truncate_dim": 3}},
        lambda text: usual_vector(text)[:3],
    ),
    "dense": (
        LENGTH | DENSE | DENSE_WEIGHTS,
        lambda text: np.tanh(WEIGHT @ pooled("mean", "cls", "max")(text) + BIAS),
    ),
    "pools_itself": (
        USUAL_SETTINGS | {"1/model.onnx": network(pooled=True)},
        lambda text: unit(own_vectors(encode(text, 40)).mean(0)),
    ),
    "long": ({"sentence_bert_config.json": {"max_seq_length": 600}}, pooled("mean", length=600)),
    "int32": (USUAL_SETTINGS | {"1/model.onnx": network(integer="int32")}, usual_vector),
    "no_mask": (USUAL_SETTINGS | {"1/model.onnx": network(masked=False)}, usual_vector),
    "empty_cache": (
        USUAL_SETTINGS | {"1/model.onnx": network(more_inputs=", float[N,2,P,4] past_key_values")},
        usual_vector,
    ),
    "offset_positions": (
        {"config.json": {"max_position_embeddings": 30, "model_type": "xlm-roberta"}},
        pooled("mean", length=28),
    ),
    "fixed_shape": (LENGTH | {"1/model.onnx": network("3,16")}, pooled("mean", length=16)),
    "version_first": (
        USUAL_SETTINGS | {"1/tokenizer.json": TOKENIZER.to_str(), "tokenizer.json": BPE.to_str()},
        usual_vector,
    ),
}

# Each model's files, and why it makes no embeddings.
UNUSABLE = {
    "cut_short": ({"tokenizer.json": TOKENIZER.to_str()[:100]}, "tokenizer.json: EOF"),
    "not_a_tokenizer": ({"tokenizer.json": {"version": "1.0"}}, "tokenizer.json: "),
    "lfs": ({"tokenizer.json": "version https://git-lfs.github.com/spec/v1\n"}, "git lfs pull"),
    "no_room": ({"sentence_bert_config.json": {"max_seq_length": 2}}, "no room for text"),
    "unknown_mode": (pooling(pooling_mode="median"), '"median" is not one of cls, max'),
    "misspelt": (pooling(pooling_mode_cls_tokens=True), "'pooling_mode_cls_tokens' is not a"),
    "no_pooling_file": ({"modules.json": modules("Pooling")}, "cannot read 1_Pooling/config.json"),
    "unknown_module": (pooling() | {"modules.json": modules("Pooling", "LSTM")}, "models.LSTM"),
    "pickled_dense": (DENSE, "has no model.safetensors"),
    "narrow_dense": (DENSE | DENSE_WEIGHTS | {"1_Pooling/config.json": {}}, "takes 18 numbers"),
    "outside": ({"modules.json": [{"path": "../usual", "type": "x"}]}, "leaves its folder"),
    "unknown_prompt": (
        {"config_sentence_transformers.json": {"default_prompt_name": "q"}},
        "has no prompt 'q'",
    ),
}
SCHEDULES = {
    "pairs": "max_batch_size: 2",
    "short_queue": """max_batch_size: 1 instance_group { count: 1 }
        dynamic_batching { default_queue_policy { max_queue_size: 1 } }""",
    "gathers": """max_batch_size: 4
        dynamic_batching { max_queue_delay_microseconds: 600000000 }""",
}
CLASSIFIER = (
    """g (int64[N,L] input_ids) => (float[N,L] logits) { logits = Cast<to = 1>(input_ids) }"""
)


@pytest.fixture(scope="module")
def server(despina_bin, tmp_path_factory):
    repository = tmp_path_factory.mktemp("text")
    folders = {name: files for name, (files, _) in (RECIPES | UNUSABLE).items()}
    folders |= {name: USUAL_SETTINGS | {"config.pbtxt": text} for name, text in SCHEDULES.items()}
    folders["classifier"] = {"1/model.onnx": model_bytes(CLASSIFIER)}
    for name, files in folders.items():
        defaults = {"1/model.onnx": network(), "tokenizer.json": TOKENIZER.to_str()}
        write_files(repository / name, defaults | files)
    write_files(repository / "echo", {"1/model.onnx": model_bytes(ECHO)})
    with serve(despina_bin, "--model-repository", repository) as running:
        yield running


def post(server, body):
    return server.request("/v1/embeddings", body)


@pytest.mark.parametrize("model", RECIPES)
def test_the_vectors_follow_the_repositorys_files(server, model):
    assert_close(embed(server, model, TEXTS), [RECIPES[model][1](text) for text in TEXTS])


def test_the_reply_has_openais_form(server):
    request = {"model": "usual", "input": "the ferry", "user": "me", "dimensions": None}
    reply = post(server, request).json
    vector = reply["data"][0].pop("embedding")
    assert_close(vector, usual_vector("the ferry"))
    tokens = len(encode("the ferry", 40))
    assert reply == {
        "object": "list",
        "data": [{"object": "embedding", "index": 0}],
        "model": "usual",
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }
    packed = post(server, request | {"encoding_format": "base64"}).json["data"][0]["embedding"]
    assert base64.b64decode(packed) == np.array(vector, "<f4").tobytes()
    usage = post(server, {"model": "usual", "input": TEXTS}).json["usage"]
    assert usage["prompt_tokens"] == sum(len(encode(text, 40)) for text in TEXTS)


def test_a_shortened_vector_has_length_one_if_the_whole_does(server):
    assert_close(embed(server, "usual", "sun", dimensions=4), [unit(usual_vector("sun")[:4])])
    assert_close(embed(server, "mean", "sun", dimensions=4), [pooled("mean")("sun")[:4]])


@pytest.mark.parametrize("model", ["usual", "left", "bpe", "unigram"])
def test_a_long_text_gives_what_tokenising_all_of_it_would(server, model):
    texts = [
        "the ferry, " * 3000 + "Straße at seven",
        " " * 20000 + "bees at home" + " " * 20000,
        "e" * 20000 + " sun " + "e" * 20000,
        "渡轮七点出发" * 3000,
    ]
    assert_close(embed(server, model, texts), [RECIPES[model][1](text) for text in texts])


def test_only_the_start_of_a_huge_text_is_read(server):
    texts = ["the sun " * 500_000, " " * 4_000_000 + "sun"]
    assert_close(embed(server, "usual", texts), [usual_vector("the sun " * 50), usual_vector("")])


@pytest.mark.parametrize(
    ("fields", "status", "param", "cause"),
    [
        ({"input": [1, 2]}, 400, "input", "check_embedding_ctx_length=False"),
        ({"input": [[1, 2], [3]]}, 400, "input", "another tokeniser"),
        ({"input": []}, 400, "input", "empty"),
        ({"input": None}, 400, "input", "a string or an array of strings"),
        ({"input": ["a", None]}, 400, "input", "a string or an array of strings"),
        ({"input": {"text": "a"}}, 400, "input", "a string or an array of strings"),
        ({"input": ["a"] * 2049}, 400, "input", "2048"),
        ({"encoding_format": "int8"}, 400, "encoding_format", "float or base64"),
        ({"dimensions": 0}, 400, "dimensions", "positive"),
        ({"dimensions": 1.5}, 400, "dimensions", "positive"),
        ({"dimensions": WIDTH + 1}, 400, None, f"vectors have {WIDTH}"),
        ({"model": 3}, 400, "model", "a string"),
        ({"model": None}, 400, "model", "'bom'"),
        ({"model": "text-embedding-3-small"}, 404, "model", "'bom'"),
        ({"model": "echo"}, 400, "model", "no tokenizer.json"),
        ({"model": "classifier"}, 400, "model", "no output"),
    ],
)
def test_a_mistake_gets_openais_error(server, fields, status, param, cause):
    reply = post(server, {"model": "usual", "input": "a"} | fields)
    error = reply.json["error"]
    assert (reply.status, error["type"], error["param"]) == (status, "invalid_request_error", param)
    assert cause in error["message"]


@pytest.mark.parametrize("body", [b"", b"{", b'["usual", "a"]', b'{"input": "\xff"}'])
def test_a_body_that_is_not_a_request_is_refused(server, body):
    reply = post(server, body)
    assert (reply.status, reply.json["error"]["type"]) == (400, "invalid_request_error")


def test_the_doors_own_refusals_have_openais_form_too(server):
    for path, body, status in [("/v1/embeddings", None, 405), ("/v1/chat/completions", b"{}", 404)]:
        reply = server.request(path, body)
        assert reply.status == status and path in reply.json["error"]["message"]


def test_half_of_a_surrogate_pair_is_refused_by_position(server):
    reply = post(server, {"model": "usual", "input": ["whole", "cut \ud83d"]})
    assert reply.status == 400 and "item 1 is not Unicode" in reply.json["error"]["message"]


def test_a_call_with_too_many_tokens_is_refused(server):
    reply = post(server, {"model": "long", "input": ["a " * 520] * 2048})
    assert reply.status == 400 and "1048576 tokens" in reply.json["error"]["message"]


def test_a_model_may_be_named_with_its_owner(server):
    assert_close(embed(server, "acme/usual", "sun"), [usual_vector("sun")])


@pytest.mark.parametrize("model", UNUSABLE)
def test_a_model_with_unusable_files_says_why_and_still_takes_tensors(server, model):
    cause = UNUSABLE[model][1]
    with pytest.raises(openai.BadRequestError) as refusal:
        embed(server, model, "sun")
    assert cause in refusal.value.body["message"]
    assert any(model in line and cause in line for line in server.log.splitlines())
    outputs = server.infer("grpc", model, {name: np.ones((1, 3), np.int64) for name in INPUTS})
    assert outputs["last_hidden_state"].shape == (1, 3, WIDTH)


def test_the_models_that_make_embeddings_are_listed(server):
    with client_of(server) as client:
        assert [model.id for model in client.models.list()] == sorted(RECIPES | SCHEDULES)
        assert client.models.retrieve("usual").object == "model"
        with pytest.raises(openai.NotFoundError) as refusal:
            client.models.retrieve("absent")
    assert refusal.value.code == "model_not_found"


def test_the_log_says_what_applies(server):
    [line] = [line for line in server.log.splitlines() if "'usual'" in line and "pooling" in line]
    for fact in ["max pooling", "normalised", "modules.json", "40 tokens", "max_seq_length"]:
        assert fact in line


@pytest.mark.parametrize("model", ["pairs", "short_queue"])
def test_the_largest_call_fits_the_batch_size_and_the_queue(server, model):
    vectors = [usual_vector(text) for text in TEXTS]
    assert_close(embed(server, model, TEXTS * 256), vectors * 256)
    assert server.metric("count", model) == 2048


def test_concurrent_calls_share_a_batch(server):
    """The batcher waits for four texts, so none is answered unless they run together."""
    texts = ["a", "a a", "", "a"]
    with ThreadPoolExecutor(4) as pool:
        vectors = list(pool.map(lambda text: embed(server, "gathers", text)[0], texts))
    assert_close(vectors, [usual_vector(text) for text in texts])
    assert (server.metric("exec_count", "gathers"), server.metric("count", "gathers")) == (1, 4)


def test_a_call_under_way_at_sigterm_is_finished(despina_bin, tmp_path):
    """triton-inference-server/server#6230, for a call that is many requests to the model."""
    files = {"1/model.onnx": network(), "tokenizer.json": TOKENIZER.to_str()}
    waits = "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 600000000 %s }"
    config = waits % "default_queue_policy { max_queue_size: 1 }"
    write_files(tmp_path / "waits", USUAL_SETTINGS | files | {"config.pbtxt": config})
    with serve(despina_bin, "--model-repository", tmp_path) as server, ThreadPoolExecutor() as pool:
        # The longest text goes first and alone, so it waits for others until the signal.
        texts = ["their way home " * 50, *["sun"] * 200]
        call = pool.submit(embed, server, "waits", texts)
        wait_until(lambda: server.metric("pending_request_count", "waits") == 1)
        server.process.send_signal(signal.SIGTERM)
        assert_close(call.result(), [usual_vector(texts[0]), *[usual_vector("sun")] * 200])
        assert server.process.wait(PATIENCE) == 0


def test_the_routes_are_restricted_with_their_apis(despina_bin, tmp_path):
    files = {"1/model.onnx": network(), "tokenizer.json": TOKENIZER.to_str()}
    write_files(tmp_path / "m", USUAL_SETTINGS | files)
    flags = ["inference:authorization=Bearer embeds", "metadata:authorization=Bearer lists"]
    calls = [
        ("embeds", lambda client: client.embeddings.create(model="m", input="sun").model),
        ("lists", lambda client: client.models.list().data[0].id),
        ("lists", lambda client: client.models.retrieve("m").id),
    ]
    flags = [f"--http-restricted-api={flag}" for flag in flags]
    with (
        serve(despina_bin, "--model-repository", tmp_path, *flags) as server,
        client_of(server) as client,
    ):
        for key, call in calls:
            assert call(client.with_options(api_key=key)) == "m"
            for other in {"embeds", "lists", "wrong"} - {key}:
                with pytest.raises(openai.PermissionDeniedError) as caught:
                    call(client.with_options(api_key=other))
                assert caught.value.type == "invalid_request_error"


def test_a_call_is_traced_once(despina_bin, tmp_path):
    write_files(tmp_path, {"net.onnx": network(), "tokenizer.json": TOKENIZER.to_str()})
    trace = tmp_path / "trace.json"
    settings = [f"triton,file={trace}", "level=TIMESTAMPS", "rate=1"]
    with serve(
        despina_bin, tmp_path / "net.onnx", *(f"--trace-config={s}" for s in settings)
    ) as server:
        embed(server, "net", TEXTS)
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    assert [e["model_name"] for e in json.loads(trace.read_text()) if "model_name" in e] == ["net"]


@pytest.mark.parametrize("file", ["net.onnx", "onnx/net.onnx"])
def test_a_single_file_prints_a_command_that_embeds(despina_bin, tmp_path, file):
    write_files(tmp_path, USUAL_SETTINGS | {file: network(), "tokenizer.json": TOKENIZER.to_str()})
    with serve(despina_bin, tmp_path / file) as server:
        printed = subprocess.run(server.command, shell=True, capture_output=True, check=True)
        text = json.loads(server.command.split("'")[-2])["input"]
        assert_close(json.loads(printed.stdout)["data"][0]["embedding"], usual_vector(text))
        assert post(server, {"input": "the only model needs no name"}).json["model"] == "net"
