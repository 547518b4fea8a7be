"""Each cloud's client against a server that checks what it sends."""

import base64
import json
import os
import socket

from azure.storage.blob import ContainerClient
from programs import running
from served.servers import free_ports
from serving_harness import added, adder, refusal, serve, wait_until

POLL = ["--model-control-mode=poll", "--repository-poll-secs=1"]
NAME = "café + 100%"


def follows(despina_bin, url, env, put):
    put(f"{NAME}/1/model.onnx", adder(1))
    put(f"{NAME}/1/large", os.urandom(20 << 20))
    with serve(despina_bin, "--model-repository", url, *POLL, env=env) as server:
        assert added(server, NAME) == 1
        put(f"{NAME}/1/model.onnx", adder(2))
        wait_until(lambda: added(server, NAME) == 2)


def test_s3(despina_bin, bucket):
    bucket.put(f"{NAME}/warmup/", b"")
    follows(despina_bin, bucket.url, bucket.env, bucket.put)
    env = bucket.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "SignatureDoesNotMatch" in refusal(
        despina_bin, "--model-repository", bucket.url, env=env
    )


def test_googles_xml_api_on_a_public_bucket(despina_bin, bucket):
    """No emulator of Google's own is at hand, but reading is the same as from S3."""
    rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:ListBucket", "s3:GetObject"]}
    policy = {"Version": "2012-10-17", "Statement": [rule | {"Resource": ["arn:aws:s3:::fleet*"]}]}
    bucket.client.set_bucket_policy(bucket_name=bucket.name, policy=json.dumps(policy))
    env = os.environ | {"GOOGLE_BASE_URL": f"http://{bucket.address}"}
    follows(despina_bin, "gs://fleet/models", env, bucket.put)


def test_azure(despina_bin, tmp_path):
    (port,), key = free_ports(1), base64.b64encode(b"only on loopback").decode()
    endpoint, url = f"http://127.0.0.1:{port}/account", "as://account/fleet/models"
    command = ["azurite-blob", "--blobHost=127.0.0.1", f"--blobPort={port}", "--disableTelemetry"]
    command += ["--skipApiVersionCheck", "--inMemoryPersistence"]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(tmp_path, command, is_up, env=os.environ | {"AZURITE_ACCOUNTS": f"account:{key}"}):
        client = ContainerClient(endpoint, "fleet", {"account_name": "account", "account_key": key})
        client.create_container()

        def put(path, content):
            client.upload_blob(f"models/{path}", content, overwrite=True)

        env = os.environ | {"AZURE_STORAGE_ENDPOINT": endpoint, "AZURE_STORAGE_KEY": key}
        follows(despina_bin, url, env, put)
        env["AZURE_STORAGE_KEY"] = base64.b64encode(b"wrong").decode()
        assert "403" in refusal(despina_bin, "--model-repository", url, env=env)
