"""Repositories in buckets, on a store that can be made to fail. tests/fleet has the real ones."""

import hashlib
import os
import re
import subprocess
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import pytest
from local_services import Handler, service
from monitoring_tools import Scrape, stop
from serving_harness import added, adder, refusal, serve, wait_until

POLL = ["--model-control-mode=poll", "--repository-poll-secs=1"]
PAGE = 3


class Store(Handler):
    """The two calls of S3's that a reader needs, which Google's XML API has too."""

    def do_GET(self):
        url, store = urlsplit(self.path), self.server
        query, key = dict(parse_qsl(url.query)), unquote(url.path).removeprefix("/bucket/")
        objects = dict(store.objects)
        tags = {key: hashlib.md5(content).hexdigest() for key, content in objects.items()}
        if ("list" if "list-type" in query else key) in store.forbidden:
            return self.answer(
                403, b"<Error><Code>AccessDenied</Code><Token>sesame</Token></Error>"
            )
        if "list-type" not in query:
            store.read.append(key)
            headers = {"ETag": tags[key], "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
            return self.answer(200, objects[key], headers)
        store.listings += "continuation-token" not in query
        after = query.get("continuation-token", "")
        keys = sorted(k for k in objects if k.startswith(query.get("prefix", "")) and k > after)
        folders = set()
        if "delimiter" in query:
            folders, keys = {re.match(r".*?/.*?/", key)[0] for key in keys}, []
        text = "".join(f"<CommonPrefixes><Prefix>{f}</Prefix></CommonPrefixes>" for f in folders)
        text += "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{len(objects[key])}</Size>"
            f"<ETag>{tags[key]}</ETag><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[:PAGE]
        )
        if len(keys) > PAGE:
            text += f"<NextContinuationToken>{escape(keys[PAGE - 1])}</NextContinuationToken>"
        return self.answer(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())


@pytest.fixture
def store(tmp_path):
    with service(Store) as store:
        store.objects = {"models/m/1/model.onnx": adder(1), "models-old/m/9/model.onnx": b"?"}
        store.forbidden, store.read, store.listings = set(), [], 0
        store.url, store.copies = f"s3://{store.address}/bucket/models", tmp_path
        store.env = os.environ | {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "sesame"}
        store.env |= dict.fromkeys(["AWS_ENDPOINT", "GOOGLE_BASE_URL"], f"http://{store.address}")
        store.env["TMPDIR"] = str(tmp_path)
        yield store


@pytest.fixture
def start(despina_bin, store):
    return lambda *flags, url=store.url: serve(
        despina_bin, "--model-repository", url, *flags, env=store.env
    )


def wait_for_polls(store):
    enough = store.listings + 2
    wait_until(lambda: store.listings >= enough)


@pytest.mark.parametrize(
    "url", ["s3://{}/bucket/models", "s3://bucket/models/", "gs://bucket/models"]
)
def test_each_form_of_address(start, store, url):
    url = url.format(store.address)
    with start("--model-namespacing", url=url) as server:
        assert added(server) == 1
        assert Scrape(server).value("nv_inference_request_success", namespace=url) == 1
        stop(server)
    assert list(store.copies.iterdir()) == []


def test_a_bucket_as_consoles_and_people_fill_it(start, store):
    folders = ["", "m/", "m/1/", "m/warmup/", "empty/", "café & co/", "café & co/1/"]
    store.objects |= {f"models/{folder}": b"" for folder in folders}
    store.objects |= {"models/README.md": b"?", "models/.git/x": b"?", "models/m/.DS_Store": b"?"}
    store.objects["models/café & co/1/model.onnx"] = adder(2)
    store.objects["models/café & co/config.pbtxt"] = "max_batch_size: 2\r\n".encode("utf-8-sig")
    with start() as server:
        assert (added(server), added(server, "café & co")) == (1, 2)


def test_only_what_is_served_is_fetched_and_only_once(start, store):
    store.objects |= {"models/m/2/model.onnx": adder(2), "models/other/1/model.onnx": adder(3)}
    with start("--model-control-mode=explicit", "--load-model=m") as s, s.client("http") as client:
        assert [row["name"] for row in client.get_model_repository_index()] == ["m", "other"]
        client.load_model("m")
        assert (added(s), store.read) == (2, ["models/m/2/model.onnx"])
        client.load_model("m", config='{"version_policy": {"specific": {"versions": [1]}}}')
        client.load_model("other")
        assert (added(s), added(s, "other"), len(store.read)) == (1, 3, 3)
        client.unload_model("m")
        assert [file.parent.parent.name for file in store.copies.rglob("*.onnx")] == ["other"]


def test_a_poll_follows_the_bucket(start, store):
    with start(*POLL) as server:
        store.objects["models/m/1/model.onnx"] = adder(5)
        wait_until(lambda: added(server) == 5)
        store.objects["models/m/2/model.onnx"] = adder(6)
        wait_until(lambda: added(server) == 6)
        wait_for_polls(store)
        assert [file.parent.name for file in store.copies.rglob("*.onnx")] == ["2"]
        assert len(store.read) == server.log.count("loaded model") == 3
        del store.objects["models/m/2/model.onnx"]
        wait_until(lambda: added(server) == 5)
        store.objects = {"models/new/1/model.onnx": adder(7)}
        wait_until(lambda: server.request("/v2/models/m").status == 404)
        assert added(server, "new") == 7


@pytest.mark.parametrize(
    ("forbidden", "metric"),
    [("list", "repository_poll_failed"), ("models/m/2/model.onnx", "model_load_failed")],
)
def test_an_outage_changes_nothing_and_is_got_over(start, store, forbidden, metric):
    with start(*POLL) as server:
        store.forbidden.add(forbidden)
        store.objects["models/m/2/model.onnx"] = adder(2)
        wait_until(lambda: Scrape(server).value(f"despina_{metric}") == 1)
        assert added(server) == 1 and server.request("/v2/health/ready").status == 200
        store.forbidden.clear()
        wait_until(lambda: added(server) == 2)
        assert Scrape(server).value(f"despina_{metric}") == 0
        assert f"cannot read {store.url}" in server.log and "sesame" not in server.log


def test_an_odd_key_fails_only_its_own_model(start, store):
    store.objects["models/other//notes.txt"] = b"?"
    with start("--exit-on-error=0") as server:
        assert added(server) == 1
        assert re.search("cannot load model 'other'.*other//notes.txt", server.log)


def test_the_copy_of_a_killed_server_does_not_stay(start, store):
    for _ in range(2):
        with start():
            pass
    assert len(list(store.copies.iterdir())) == 1


def test_what_stops_the_start(despina_bin, store):
    def said(url=store.url, **changes):
        env = {name: value for name, value in (store.env | changes).items() if value}
        return refusal(despina_bin, "--model-repository", url, env=env)

    assert "nothing under that path" in said(f"{store.url}/else")
    assert "no credentials" in said(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    assert "as://ACCOUNT/CONTAINER/PATH" in said("as://account")
    assert "/absent" in said(TRITON_AWS_MOUNT_DIRECTORY="/absent")
    store.objects["models/m/../../../escaped"] = b"?"
    assert "escaped" in said() and store.read == []
    store.forbidden.add("list")
    assert "AccessDenied" in said()
    assert list(store.copies.iterdir()) == []


def test_check_reads_a_bucket_too(despina_bin, store):
    report = subprocess.check_output([despina_bin, "check", store.url], env=store.env, text=True)
    assert "m, version 1: will load" in report and store.read == ["models/m/1/model.onnx"]
