"""A real S3 server."""

import io
import os

import minio
import pytest
from programs import answers, running
from served.servers import free_ports

USER, PASSWORD = "despina", "only-on-loopback"


class Bucket:
    def __init__(self, address, name):
        self.client, self.name = (
            minio.Minio(address, access_key=USER, secret_key=PASSWORD, secure=False),
            name,
        )
        self.client.make_bucket(bucket_name=name)
        self.address, self.url = address, f"s3://{address}/{name}/models"
        self.env = os.environ | {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD}

    def put(self, path, content):
        place = {"bucket_name": self.name, "object_name": f"models/{path}"}
        self.client.put_object(**place, data=io.BytesIO(content), length=len(content))


@pytest.fixture
def bucket(tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    env = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
    env |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    command = ["minio", "server", "--quiet", f"--address={address}", "--certs-dir=certs", "data"]
    with running(
        tmp_path, command, lambda: answers(address, "/minio/health/cluster"), env=os.environ | env
    ):
        yield Bucket(address, "fleet")
