"""TLS and mutual TLS, on both ports."""

import json
import os
import shutil
import ssl
import subprocess

import gevent.ssl
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from geventhttpclient.response import HTTPParseError
from serving_harness import ECHO, PATIENCE, add_model, http_request, refusal, serve, wait_until
from tritonclient.utils import InferenceServerException
from wire_models import PROTOCOLS, inputs


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, a server and a client that it signed, and a stranger."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        command += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
    make("authority")
    make("stranger", *leaf)
    for name in ["server", "client"]:
        make(name, *leaf, "-CA", "authority.crt", "-CAkey", "authority.key")
    return folder


def tls_flags(protocol, keys, certificate="server.crt", key="server.key"):
    files = {"server-cert": certificate, "server-key": key, "root-cert": "authority.crt"}
    return [f"--{protocol}-{flag}={keys / file}" for flag, file in files.items()]


def client_of(server, protocol, keys, name):
    """A "plain" one has no TLS, and a "nameless" one no certificate."""
    if name == "plain":
        return server.client(protocol)
    own = [] if name == "nameless" else [keys / f"{name}.crt", keys / f"{name}.key"]
    if protocol == "grpc":
        files = dict(zip(["certificate_chain", "private_key"], own, strict=False))
        files["root_certificates"] = keys / "authority.crt"
        return tritonclient.grpc.InferenceServerClient(server.grpc, ssl=True, **files)
    context = gevent.ssl.create_default_context(cafile=keys / "authority.crt")
    if own:
        context.load_cert_chain(*own)
    return tritonclient.http.InferenceServerClient(
        server.http, ssl=True, ssl_context_factory=lambda **_: context, network_timeout=PATIENCE
    )


@PROTOCOLS
@pytest.mark.parametrize(
    ("flag", "admitted"),
    [("use-ssl", ["nameless", "client", "stranger"]), ("use-ssl-mutual", ["client"])],
)
def test_who_is_admitted(despina_bin, tmp_path, keys, protocol, flag, admitted):
    x, flags = np.ones((1, 100_000), np.float32), [f"--{protocol}-{flag}=1"]
    with serve(
        despina_bin, add_model(tmp_path, "m", ECHO), *flags, *tls_flags(protocol, keys)
    ) as s:
        for name in ["plain", "nameless", "client", "stranger"]:
            with client_of(s, protocol, keys, name) as client:
                if name in admitted:
                    y = client.infer("model", inputs(protocol, x=x)).as_numpy("y")
                    np.testing.assert_array_equal(y, x)
                else:
                    with pytest.raises((InferenceServerException, OSError, HTTPParseError)):
                        client.is_server_live()
        # A kubelet has no certificate.
        for probe in ["live", "ready"]:
            assert http_request(s.metrics, f"/v2/health/{probe}").json == {probe: True}


def test_the_printed_command_speaks_mutual_tls_and_http2(despina_bin, tmp_path, keys):
    flags = ["--http-use-ssl-mutual=1", *tls_flags("http", keys)]
    files = {"CA_FILE": "authority.crt", "CERT_FILE": "client.crt", "KEY_FILE": "client.key"}
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), *flags) as server:
        command = server.command.strip() + r" -w '\n%{http_version}'"
        said = subprocess.check_output(command, shell=True, cwd=keys, env=os.environ | files)
    reply, version = said.splitlines()
    assert (json.loads(reply)["model_name"], version) == ("model", b"2")


def test_a_certificate_is_renewed_without_a_restart(despina_bin, tmp_path, keys):
    own = shutil.copytree(keys, tmp_path / "keys")
    flags = ["--http-use-ssl=1", *tls_flags("http", own)]
    with serve(despina_bin, add_model(tmp_path, "m", ECHO), *flags) as server:

        def shows(name):
            shown = ssl.get_server_certificate(tuple(server.http.split(":")))
            return shown == (keys / f"{name}.crt").read_text()

        shutil.copy(keys / "client.crt", own / "server.crt")
        wait_until(lambda: "the files for TLS stay as they were" in server.log)
        assert shows("server")
        # As Notepad saves it.
        key = (keys / "client.key").read_text().replace("\n", "\r\n")
        (own / "server.key").write_bytes(key.encode("utf-8-sig"))
        wait_until(lambda: shows("client"))


@PROTOCOLS
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"certificate": "absent.crt"}, "absent.crt"),
        ({"certificate": "server.key"}, "no certificate in PEM format"),
        ({"key": "server.crt"}, "no unencrypted private key"),
        ({"key": "client.key"}, "client.key"),
    ],
)
def test_unusable_tls_files_stop_the_start(despina_bin, tmp_path, keys, protocol, files, cause):
    flags = [f"--{protocol}-use-ssl=1", *tls_flags(protocol, keys, **files)]
    assert cause in refusal(despina_bin, add_model(tmp_path, "m", ECHO), *flags)
