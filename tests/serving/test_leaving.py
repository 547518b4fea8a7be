"""`--exit-delay-secs`: the time in which balancers learn that a server is going."""

import contextlib
import http.client

from monitoring_tools import FEEDS, Scrape, add_identity
from raw_clients import DATA, END_STREAM, GOAWAY, Http2
from serving_harness import PATIENCE, assert_same, serve, wait_until


def test_a_leaving_server_answers_but_sends_its_clients_elsewhere(despina_bin, tmp_path):
    add_identity(tmp_path, "m")
    with (
        serve(despina_bin, "--model-repository", tmp_path, "--exit-delay-secs=600") as server,
        contextlib.closing(http.client.HTTPConnection(server.http, timeout=PATIENCE)) as kept,
        Http2(server.grpc) as channel,
    ):

        def is_kept():
            kept.request("GET", "/v2")
            with kept.getresponse() as reply:
                assert reply.status == 200 and reply.read()
                return not reply.will_close

        channel.call(1, "ServerLive")
        channel.send(DATA, END_STREAM, 1, bytes(5))
        assert channel.reply() and is_kept()
        server.process.terminate()
        wait_until(lambda: "no longer ready" in server.log)

        assert not is_kept()
        assert any(kind == GOAWAY for kind, _, _ in channel.frames())
        assert [server.request(f"/v2/health/{p}").status for p in ["live", "ready"]] == [200, 503]
        assert Scrape(server).value("despina_ready") == 0
        for door in ["http", "grpc"]:
            assert_same(server.infer(door, "m", FEEDS), {"OUTPUT0": FEEDS["INPUT0"]})
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 1


def test_it_stops_after_the_delay(despina_bin, tmp_path):
    add_identity(tmp_path, "m")
    with serve(despina_bin, "--model-repository", tmp_path, "--exit-delay-secs=1") as server:
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        assert server.log.index("no longer ready") < server.log.index("stopping")
