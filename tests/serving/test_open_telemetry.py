"""Traces for an OpenTelemetry collector, as OpenTelemetry's own schema reads them."""

import json
import os
import sys
import time

import numpy as np
import pytest
from local_services import Handler, service
from monitoring_tools import FEEDS, add_chain, add_identity, stop
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from python_models import add_python_model, tensors
from serving_harness import serve, wait_until
from wire_models import PROTOCOLS, refused

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": "vendor=1"}
INSIDE = """
    def run(self, request):
        assert x_of(request)[0]
        return answer_json(json.loads(request.trace().get_context()))
"""


class Collector(Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for part in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.resource = attributes(part.resource)
            self.server.spans += [span for scope in part.scope_spans for span in scope.spans]
        self.server.last_call = self.path, self.headers
        self.answer(self.server.status)


def attributes(owner):
    return {pair.key: pair.value.ListFields()[0][1] for pair in owner.attributes}


def tree(spans, parent):
    children = [span for span in spans if span.parent_span_id == parent]
    children.sort(key=lambda span: span.start_time_unix_nano)
    return {span.name: tree(spans, span.span_id) for span in children}


@pytest.fixture
def collector():
    with service(Collector) as running:
        running.spans, running.status = [], 200
        yield running


@pytest.fixture
def start(despina_bin, tmp_path, collector):
    for name in "ab":
        add_identity(tmp_path, name)
    add_chain(tmp_path, "chain", "a", "b")

    def start(*settings, url=f"{collector.address}/v1/traces", **variables):
        usual = ["mode=opentelemetry", "level=TIMESTAMPS", "rate=0", f"opentelemetry,url={url}"]
        flags = [f"--trace-config={setting}" for setting in [*usual, *settings]]
        flags += ["--model-repository", tmp_path, "--python", sys.executable]
        return serve(despina_bin, *flags, env=os.environ | variables)

    return start


@PROTOCOLS
def test_a_request_joins_its_callers_trace(start, collector, protocol):
    with start("opentelemetry,resource=team=café") as server:
        before = time.time_ns()
        server.infer(protocol, "chain", FEEDS, headers=dict(HEADERS), request_id="r1")
        assert server.request("/v2/trace/setting").json["trace_mode"] == "opentelemetry"
        stop(server)
    spans, step = collector.spans, {"compute": {}}
    assert tree(spans, bytes.fromhex(CALLER)) == {"InferRequest": {"chain": {"a": step, "b": step}}}
    assert {(s.trace_id.hex(), s.trace_state, s.status.code) for s in spans} == {
        (TRACE, "vendor=1", 0)
    }
    (top,) = (span for span in spans if span.kind == Span.SPAN_KIND_SERVER)
    assert attributes(top) == {
        "triton.model_name": "chain",
        "triton.model_version": 1,
        "triton.request_id": "r1",
    }
    assert top.events[-1].name == f"{protocol.upper()}_SEND_END"
    assert before <= top.start_time_unix_nano < top.end_time_unix_nano <= time.time_ns()
    for span in spans:
        assert top.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= top.end_time_unix_nano
    assert {"service.name": "despina", "team": "café"}.items() <= collector.resource.items()


def test_the_caller_decides_and_otherwise_the_rate(start, collector):
    unsampled, damaged = f"00-{TRACE}-{CALLER}-00", f"00-{'0' * 32}-{CALLER}-01"
    with start("rate=2") as server:
        for number, parent in enumerate([None, unsampled, unsampled, damaged, None, None]):
            headers = {"traceparent": parent} if parent else {}
            server.infer("http", "a", FEEDS, headers=headers, request_id=str(number))
        stop(server)
    tops = [span for span in collector.spans if not span.parent_span_id]
    assert sorted(attributes(span)["triton.request_id"] for span in tops) == ["3", "5"]
    assert len({span.trace_id.hex() for span in collector.spans} - {TRACE, "0" * 32}) == 2


def test_a_python_model_gets_the_context_and_its_failure_shows(start, collector, tmp_path):
    add_python_model(tmp_path, "inside", INSIDE, tensors(y="STRING"))
    with start("opentelemetry,bsp_schedule_delay=10") as server:
        (seen,) = server.infer("grpc", "inside", {"x": np.int64([1])}, headers=dict(HEADERS))["y"]
        with refused("http", 500):
            server.infer("http", "inside", {"x": np.int64([0])}, headers=dict(HEADERS))
        wait_until(lambda: len(collector.spans) == 6)
    good, bad = (span for span in collector.spans if span.name == "inside")
    assert json.loads(seen) == HEADERS | {"traceparent": f"00-{TRACE}-{good.span_id.hex()}-01"}
    assert (good.status.code, bad.status.code) == (0, Status.STATUS_CODE_ERROR)


def test_the_standard_variables_apply(start, collector):
    variables = {"OTEL_SERVICE_NAME": "ranker", "OTEL_EXPORTER_OTLP_HEADERS": "token=sesame"}
    variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{collector.address}"
    with start(url="", **variables) as server:
        server.infer("http", "a", FEEDS, headers=dict(HEADERS))
        stop(server)
    path, headers = collector.last_call
    assert (path, headers["token"]) == ("/v1/traces", "sesame")
    assert collector.resource["service.name"] == "ranker"


def test_a_failing_collector_is_logged_once_and_fails_no_request(start, collector):
    collector.status = 400
    with start("opentelemetry,bsp_max_export_batch_size=1") as server:
        server.infer("http", "a", FEEDS, headers=dict(HEADERS))
        wait_until(lambda: len(collector.spans) == 3)
        collector.status = 200
        server.infer("http", "a", FEEDS, headers=dict(HEADERS))
        wait_until(lambda: "traces are exported again" in server.log)
        assert server.log.count("cannot export traces") == 1
