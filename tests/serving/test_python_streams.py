"""Python models that give any number of responses, or that run a request more than once."""

import grpc
import numpy as np
import pytest
from python_models import DECOUPLED, add_python_model, serve_python, stream, tensors
from serving_harness import PATIENCE, wait_until
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException
from wire_models import request

# Sends each element from a thread, after `execute` has returned. A negative one is an error.
SPREAD = """
    def execute(self, requests):
        for request in requests:
            arguments = x_of(request), request.get_response_sender()
            threading.Thread(target=self.spread, args=arguments).start()

    def spread(self, x, sender):
        for value in x:
            error = pb_utils.TritonError("a negative element") if value < 0 else None
            sender.send(answer([value], error=error))
        sender.send(flags=FINAL)
"""
# Sends x[0] responses of 2 MiB from a thread. With none, it says how many have gone.
TORRENT = """
    sent = 0

    def execute(self, requests):
        (count,), sender = x_of(requests[0]), requests[0].get_response_sender()
        if count:
            threading.Thread(target=self.pour, args=[count, sender]).start()
        else:
            sender.send(answer([self.sent]), FINAL)

    def pour(self, count, sender):
        for index in range(count):
            sender.send(answer(np.full(1 << 18, index)))
            self.sent += 1
        sender.send(flags=FINAL)
"""
# Answers nothing until two requests are under way in one instance.
RENDEZVOUS = """
    def initialize(self, args):
        self.arrived = 0

    async def execute(self, requests):
        self.arrived += 1
        while self.arrived < 2:
            await asyncio.sleep(0.005)
        requests[0].get_response_sender().send(answer(x_of(requests[0])), FINAL)
"""
ENDLESS = """
    def run(self, request):
        sender = request.get_response_sender()
        sender.send(answer([1]))
        wait_for(sender.is_cancelled)
        note(f"cancelled-{x_of(request)[0]}").touch()
        sender.send(flags=FINAL)

    def execute(self, requests):
        self.run(requests[0])
"""
PATIENT = """
    def run(self, request):
        note("begun").touch()
        wait_for(request.is_cancelled)
        note("cancelled").touch()
        error = pb_utils.TritonError("given up", pb_utils.TritonError.CANCELLED)
        return pb_utils.InferenceResponse(error=error)
"""
CARELESS = """
    def execute(self, requests):
        requests[0].get_response_sender().send(answer([1]))
        how = x_of(requests[0])[0]
        if how == 1:
            raise RuntimeError("halfway")
        if how == 2:
            os._exit(3)
"""
# Counts down from x, one step in each batch, and says how many requests shared the step.
COUNTDOWN = """
    def initialize(self, args):
        self.left = {}

    def execute(self, requests):
        for request in requests:
            key = request.correlation_id()
            if request.flags() & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START:
                self.left[key] = x_of(request)[0, 0]
            self.left[key] -= 1
            is_last = self.left[key] == 0
            if not is_last:
                request.set_release_flags(pb_utils.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
            response = answer([[self.left[key], len(requests)]])
            request.get_response_sender().send(response, FINAL if is_last else 0)
"""
ITERATIVE = f"""max_batch_size: 2 {DECOUPLED} {tensors()}
    sequence_batching {{ iterative_sequence: true oldest {{
        max_candidate_sequences: 2 max_queue_delay_microseconds: 3600000000
    }} }}"""
PIPELINE = """ensemble_scheduling { step [
    { model_name: "spread" model_version: -1
      input_map { key: "x" value: "x" } output_map { key: "y" value: "element" } },
    { model_name: "double" model_version: -1
      input_map { key: "x" value: "element" } output_map { key: "y" value: "y" } }
] }"""
SENDER = """
    def execute(self, requests):
        for request in requests:
            request.get_response_sender().send(answer(2 * x_of(request)), FINAL)
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("streams")
    models = {"spread": SPREAD, "rendezvous": RENDEZVOUS, "endless": ENDLESS, "careless": CARELESS}
    for name, methods in models.items():
        add_python_model(root, name, methods, DECOUPLED + tensors())
    add_python_model(root, "torrent", TORRENT, DECOUPLED + tensors())
    add_python_model(root, "countdown", COUNTDOWN, ITERATIVE)
    add_python_model(root, "double", SENDER)
    add_python_model(root, "patient", PATIENT)
    (root / "pipeline" / "1").mkdir(parents=True)
    (root / "pipeline" / "config.pbtxt").write_text(f'platform: "ensemble" {tensors()} {PIPELINE}')
    return root


@pytest.fixture(scope="module")
def server(despina_bin, repository):
    with serve_python(despina_bin, repository) as running:
        yield running


def test_each_request_gets_its_own_responses_in_order(server):
    inputs = {"none": [], "one": [7], "many": list(range(300))}
    with stream(server) as talk:
        for name, x in inputs.items():
            talk.send("spread", np.int64(x), request_id=name)
        assert talk.rest(3) == {name: [[value] for value in x] for name, x in inputs.items()}


def test_a_reader_that_is_behind_holds_back_only_its_own_responses(server):
    def sent():
        talk.send("torrent", np.int64([0]))
        return talk.rest()[""][0][0]

    # With the probe on, gRPC would widen its window and take the data in for the client.
    options = [("grpc.http2.bdp_probe", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(server.grpc, options) as channel, stream(server) as talk:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        call = stub.ModelStreamInfer(iter([request("torrent", np.int64([100]))]), timeout=PATIENCE)
        # The next passes the 128 MiB that may wait.
        wait_until(lambda: sent() >= 63)
        assert max(sent() for _ in range(50)) < 80
        firsts = [np.frombuffer(r.infer_response.raw_output_contents[0], np.int64)[0] for r in call]
    assert firsts == list(range(100))


def test_responses_go_on_after_an_error(server):
    with stream(server) as talk:
        talk.send("spread", np.int64([-1, 5]))
        with pytest.raises(InferenceServerException, match="a negative element"):
            talk.receive()
        assert talk.rest() == {"": [[5]]}


def test_a_decoupled_model_needs_a_stream(server):
    with pytest.raises(InferenceServerException, match="decoupled"):
        server.infer("http", "spread", {"x": np.int64([1])})


def test_a_model_that_is_not_decoupled_may_use_the_sender(server):
    assert server.infer("http", "double", {"x": np.int64([4])})["y"].tolist() == [8]


def test_async_executes_of_a_decoupled_model_overlap(server):
    with stream(server) as talk:
        talk.send("rendezvous", np.int64([1]), request_id="a")
        talk.send("rendezvous", np.int64([2]), request_id="b")
        assert talk.rest(2) == {"a": [[1]], "b": [[2]]}


def test_a_model_sees_that_its_client_hung_up(server, repository):
    """triton-inference-server/server#6576"""
    for number in range(3):
        with stream(server) as talk:
            talk.send("endless", np.int64([number]))
            assert talk.receive().as_numpy("y").tolist() == [1]
        wait_until((repository / "endless" / f"cancelled-{number}").exists)


def test_a_model_sees_that_a_call_was_cancelled(server, repository):
    x = {"name": "x", "datatype": "INT64", "shape": [1], "contents": {"int64_contents": [1]}}
    with server.stub() as stub:
        call = stub.ModelInfer.future(
            service_pb2.ModelInferRequest(model_name="patient", inputs=[x])
        )
        wait_until((repository / "patient" / "begun").exists)
        call.cancel()
        wait_until((repository / "patient" / "cancelled").exists)
    wait_until(lambda: server.metric("request_failure", "patient", "CANCELED") == 1)


def test_a_stream_ends_when_the_model_lets_go_of_its_sender(server):
    with stream(server) as talk:
        talk.send("careless", np.int64([0]))
        assert talk.rest() == {"": [[1]]}


@pytest.mark.parametrize(("how", "message"), [(1, "RuntimeError: halfway"), (2, "exit status: 3")])
def test_a_failure_comes_after_what_was_sent(server, how, message):
    with stream(server) as talk:
        talk.send("careless", np.int64([how]))
        assert talk.receive().as_numpy("y").tolist() == [1]
        with pytest.raises(InferenceServerException, match=message):
            talk.receive()


def test_iterative_requests_share_each_step(server):
    steps = [[[left, 2]] for left in [2, 1, 0]]
    with stream(server) as talk:
        for name in "ab":
            talk.send("countdown", np.int64([[3]]), request_id=name)
        assert talk.rest(2) == {"a": steps, "b": steps}


def test_an_iterative_request_stops_when_its_client_hangs_up(server):
    with stream(server) as talk:
        for _ in range(2):
            talk.send("countdown", np.int64([[2**62]]))
        talk.receive()
    wait_until(lambda: server.metric("request_failure", "countdown", "CANCELED") == 2)


def test_an_ensemble_runs_its_later_steps_for_each_response(server):
    with stream(server) as talk:
        talk.send("pipeline", np.int64([1, 2, 3]), request_id="three")
        talk.send("pipeline", np.int64([]), request_id="none")
        assert talk.rest(2) == {"three": [[2], [4], [6]], "none": []}
