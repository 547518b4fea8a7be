"""Small models whose timing is known, and readers of the metrics and the trace files."""

import json
from collections import defaultdict

import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from serving_harness import PATIENCE, http_request

TENSORS = """max_batch_size: 8
input { name: "INPUT0" data_type: %(type)s dims: -1 }
output { name: "OUTPUT0" data_type: %(type)s dims: -1 }
"""
FEEDS = {"INPUT0": np.float32([[1.5, -2]])}


def add_config(repository, name, config):
    (repository / name / "1").mkdir(parents=True, exist_ok=True)
    (repository / name / "config.pbtxt").write_text(config, encoding="utf-8")


def add_identity(repository, name, more="", delay_ms=0, datatype="TYPE_FP32"):
    delay = f'parameters {{ key: "execute_delay_ms" value {{ string_value: "{delay_ms}" }} }}'
    tensors = TENSORS % {"type": datatype}
    add_config(repository, name, f'backend: "identity" {tensors} {delay} {more}')


def add_chain(repository, name, first, second):
    """An ensemble of two identity models."""
    step = """step { model_name: "%s" model_version: -1
        input_map { key: "INPUT0" value: "%s" } output_map { key: "OUTPUT0" value: "%s" } }"""
    steps = step % (first, "INPUT0", "middle") + step % (second, "middle", "OUTPUT0")
    tensors = TENSORS % {"type": "TYPE_FP32"}
    add_config(repository, name, f'platform: "ensemble" {tensors} ensemble_scheduling {{{steps}}}')


def stop(server):
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0


class Scrape:
    """The metrics at one moment, as Prometheus's own client reads them."""

    def __init__(self, server):
        self.text = http_request(server.metrics, "/metrics").body.decode()
        families = list(text_string_to_metric_families(self.text))
        self.kinds = {family.name: family.type for family in families}
        # The parser gives every counter's samples this suffix.
        self.samples = [
            sample._replace(name=family.name) if family.type == "counter" else sample
            for family in families
            for sample in family.samples
        ]
        # Prometheus refuses a page that repeats a family or a series.
        assert len(self.kinds) == len(families)
        assert len({(s.name, *s.labels.items()) for s in self.samples}) == len(self.samples)

    def all(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        (sample,) = self.all(name, **labels)
        return sample.value


def read_traces(file):
    """The objects of a trace file, merged by trace and in the order of their ids."""
    traces = defaultdict(lambda: {"times": {}, "tensors": []})
    for entry in json.loads(file.read_text(encoding="utf-8")):
        trace = traces[entry["id"]]
        trace["times"] |= {stamp["name"]: stamp["ns"] for stamp in entry.pop("timestamps", [])}
        if "tensor" in entry:
            trace["tensors"].append((entry.pop("activity"), entry.pop("tensor")))
        trace |= entry
    return [traces[number] for number in sorted(traces)]
