"""`despina serve hf://...`, against a Hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest
from serving_harness import LOOKUP, assert_same, expected_outputs, model_bytes, refusal, serve
from text_models import (
    TOKENIZER,
    USUAL_SETTINGS,
    assert_close,
    embed,
    network,
    usual_vector,
    write_files,
)

COMMIT = "5" * 40


@pytest.fixture
def hub(tmp_path):
    """The folder of `acme/net`, with `acme/base` beside it, and an environment for their Hub."""
    files = tmp_path / "repository"
    files.mkdir()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if self.headers["Authorization"] != "Bearer letmein":
                return self.send_error(401)
            folder = files.with_name("base") if "/acme/base/" in self.path else files
            if self.path.startswith("/api/models/") and self.path.endswith("/revision/main"):
                if not folder.exists():
                    return self.send_error(404)
                found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
                siblings = [{"rfilename": str(file)} for file in found]
                body = json.dumps({"sha": COMMIT, "siblings": siblings}).encode()
            else:
                body = (folder / self.path.partition(f"/resolve/{COMMIT}/")[2]).read_bytes()
            self.send_response(200)
            # Like some mirrors, this one gives the tag to HEAD alone.
            if self.command == "HEAD":
                self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        endpoint = f"http://127.0.0.1:{mock.server_port}"
        yield files, {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HF_TOKEN": "letmein"}
        mock.shutdown()


def test_a_model_with_external_data_is_served_and_then_served_offline(despina_bin, hub):
    files, env = hub
    model = onnx.load_from_string(model_bytes(LOOKUP))
    table = model.graph.initializer[0]
    table.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(table), table.name))
    external = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(model, files / "model.onnx", **external)
    assert (files / "model.onnx_data").stat().st_size == 12
    feeds = {"index": np.int64([2, 0])}
    for variables in [env, env | {"HF_HUB_OFFLINE": "1", "HF_TOKEN": "would be refused"}]:
        with serve(despina_bin, "hf://acme/net", env=variables) as server:
            assert_same(server.infer("grpc", "net", feeds), expected_outputs(LOOKUP, feeds))
            assert "letmein" not in server.log


def test_an_export_embeds_with_the_settings_of_its_base_model(despina_bin, hub):
    files, env = hub
    card = "---\nbase_model: acme/base\n---\n"
    export = {"onnx/model.onnx": network(), "tokenizer.json": TOKENIZER.to_str(), "README.md": card}
    write_files(files, export)
    with serve(despina_bin, "hf://acme/net", env=env) as server:
        reply = server.request("/v1/embeddings", {"model": "net", "input": "sun"})
        assert reply.status == 400 and "acme/base" in reply.json["error"]["message"]
    write_files(files.with_name("base"), USUAL_SETTINGS)
    text = "their way home " * 50
    for variables in [env, env | {"HF_HUB_OFFLINE": "1"}]:
        with serve(despina_bin, "hf://acme/net", env=variables) as server:
            assert_close(embed(server, "acme/net", text), [usual_vector(text)])


def test_refusals_say_what_to_do(despina_bin, hub):
    files, env = hub
    (files / "model.safetensors").touch()
    message = refusal(despina_bin, "hf://acme/net", env=env)
    assert "\n  optimum-cli export onnx --model acme/net " in message
    assert "HF_TOKEN" in refusal(despina_bin, "hf://acme/net", env=env | {"HF_TOKEN": ""})
    assert "hf://owner/name" in refusal(despina_bin, "hf://net", env=env)
