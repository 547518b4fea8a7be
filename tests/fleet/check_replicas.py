"""Three replicas behind Traefik, on the chart's command line, reading from MinIO.

Nobody tells the proxy of a restart: it has only the readiness probe to go by.
"""

import contextlib
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
import yaml
from monitoring_tools import Scrape
from programs import CHART, answers, output, running
from served.servers import free_ports
from serving_harness import PATIENCE, adder, http_request, serve, wait_until
from tritonclient.utils import InferenceServerException
from wire_models import inputs

CLIENTS = ["http", "grpc"] * 4
# Batches wait to grow, so that requests are in flight whenever something happens.
CONFIG = b"max_batch_size: 64 dynamic_batching { max_queue_delay_microseconds: 20000 }"


class Call(NamedTuple):
    start: float
    end: float
    protocol: str
    # The edition that answered, or the error.
    outcome: float | str


class Fleet:
    def __init__(self, despina_bin, bucket, folder, stack):
        self.program, self.bucket, self.stack = despina_bin, bucket, stack
        values = [f"--set=modelRepository={bucket.url}", "--set=pollSeconds=1,drain.delaySeconds=3"]
        text = output("helm", "template", CHART, "--show-only=templates/deployment.yaml", *values)
        _, *self.flags = yaml.safe_load(text)["spec"]["template"]["spec"]["containers"][0]["args"]
        *ports, front, api = free_ports(8)
        self.ports = [dict(zip(["http", "grpc"], ports[n::3], strict=True)) for n in range(3)]
        self.front, self.api = f"127.0.0.1:{front}", f"127.0.0.1:{api}"
        self.replicas = [self.start(number) for number in range(3)]
        self.calls = []
        (folder / "routes.yaml").write_text(yaml.safe_dump(self.routes()))
        command = ["traefik", f"--entrypoints.front.address={self.front}", "--api.insecure"]
        command += [f"--entrypoints.traefik.address={self.api}", "--global.checknewversion=false"]
        command += ["--global.sendanonymoususage=false", "--providers.file.filename=routes.yaml"]
        stack.enter_context(running(folder, command, lambda: answers(self.front, "/v2")))

    def start(self, number):
        ports = [f"--{door}-port={port}" for door, port in self.ports[number].items()]
        return self.stack.enter_context(
            serve(self.program, *self.flags, *ports, env=self.bucket.env)
        )

    def routes(self):
        def service(door, scheme, check):
            servers = [{"url": f"{scheme}://127.0.0.1:{ports[door]}"} for ports in self.ports]
            check |= {"interval": "500ms", "timeout": "5s"}
            return {"loadBalancer": {"servers": servers, "healthCheck": check}}

        services = {"http": service("http", "http", {"path": "/v2/health/ready"})}
        services["grpc"] = service("grpc", "h2c", {"mode": "grpc"})
        rules = {"http": "PathPrefix(`/v2`)", "grpc": "PathPrefix(`/inference.`)"}
        options = {"entryPoints": ["front"], "middlewares": ["retry"]}
        routers = {door: {"rule": rule, "service": door} | options for door, rule in rules.items()}
        # It tries another replica only if nothing has been sent, as when a connection is refused.
        middlewares = {"retry": {"retry": {"attempts": 3}}}
        return {"http": {"services": services, "routers": routers, "middlewares": middlewares}}

    def routed(self):
        """To how many replicas each protocol goes."""
        found = [http_request(self.api, f"/api/http/services/{door}@file") for door in CLIENTS[:2]]
        return [list(reply.json["serverStatus"].values()).count("UP") for reply in found]

    def ask_until(self, protocol, is_over):
        with getattr(tritonclient, protocol).InferenceServerClient(self.front) as client:
            for x in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
                start = time.monotonic()
                try:
                    reply = client.infer("m", inputs(protocol, x=np.float32([[x]])))
                    outcome = reply.as_numpy("y").item() - x
                except (InferenceServerException, OSError) as error:
                    outcome = str(error)
                self.calls.append(Call(start, time.monotonic(), protocol, outcome))

    @contextlib.contextmanager
    def under_load(self):
        is_over = threading.Event()
        with ThreadPoolExecutor(len(CLIENTS)) as pool:
            clients = [pool.submit(self.ask_until, protocol, is_over) for protocol in CLIENTS]
            try:
                self.wait_for_calls()
                yield
                self.wait_for_calls()
            finally:
                is_over.set()
        for client in clients:
            client.result()

    def wait_for_calls(self):
        enough = len(self.calls) + 300
        wait_until(lambda: len(self.calls) >= enough)

    def failures(self):
        return [call for call in self.calls if isinstance(call.outcome, str)]


@pytest.fixture
def fleet(despina_bin, bucket, tmp_path):
    bucket.put("m/config.pbtxt", CONFIG)
    bucket.put("m/1/model.onnx", adder(1))
    with contextlib.ExitStack() as stack:
        yield Fleet(despina_bin, bucket, tmp_path, stack)


def answered(replica, version):
    found = Scrape(replica).all("nv_inference_request_success", version=version)
    return sum(sample.value for sample in found)


def test_an_update_and_a_rolling_restart_fail_no_request(fleet):
    with fleet.under_load():
        fleet.bucket.put("m/2/model.onnx", adder(2))
        wait_until(lambda: all(answered(replica, "2") for replica in fleet.replicas))
        updated = time.monotonic()
        for number, old in enumerate(fleet.replicas):
            old.process.terminate()
            assert old.process.wait(PATIENCE) == 0
            assert {json.loads(line)["level"] for line in old.log.splitlines()} == {"info"}
            new = fleet.start(number)
            wait_until(lambda new=new: fleet.routed() == [3, 3] and answered(new, "2"))
    print(f"{len(fleet.calls)} requests, of which {len(fleet.failures())} failed")
    assert fleet.failures() == []
    assert {(call.protocol, call.outcome) for call in fleet.calls} == {
        (protocol, edition) for protocol in CLIENTS for edition in [1, 2]
    }
    assert {call.outcome for call in fleet.calls if call.start > updated} == {2}


def test_a_killed_replica_fails_only_its_requests_in_flight(fleet):
    with fleet.under_load():
        before = time.monotonic()
        fleet.replicas[0].process.kill()
        fleet.replicas[0].process.wait()
        after = time.monotonic()
        wait_until(lambda: fleet.routed() == [2, 2])
    print(f"{len(fleet.calls)} requests, of which {len(fleet.failures())} failed")
    assert all(call.start < after and call.end > before for call in fleet.failures())
    assert {call.outcome for call in fleet.calls if call.start > after} == {1}
