"""The metrics, the alert rules, the dashboard's queries and the autoscaler's, in Prometheus."""

import json
import math
import re
from urllib.parse import urlencode

import pytest
import yaml
from monitoring_tools import FEEDS, add_config, add_identity
from programs import CHART, ROOT, answers, running
from served.servers import free_ports
from serving_harness import http_request, serve, wait_until
from weight_faults import X, damage, scaling

ALERTS = CHART / "monitoring/alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def ask(despina_bin, tmp_path_factory):
    """Prometheus's API. Its server has had traffic, a failed load and damaged weights."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_ports(1)[0]}"
    add_identity(folder / "models", "m", delay_ms=5)
    add_config(folder / "models", "broken", "wrong")
    add_config(folder / "models", "checked", 'backend: "onnxruntime"')
    (folder / "models/checked/1/model.onnx").write_bytes(scaling())

    def ask(path, **query):
        reply = http_request(address, f"/api/v1/{path}?{urlencode(query)}").json
        assert reply["status"] == "success", reply
        return reply["data"]

    flags = ["--model-repository", folder / "models", "--exit-on-error=0", "--check=verify"]
    with serve(despina_bin, *flags) as server:
        target = {"targets": [server.metrics], "labels": {"namespace": "n", "pod": "p"}}
        config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
        config["scrape_configs"] = [{"job_name": "despina", "static_configs": [target]}]
        (folder / "prometheus.yml").write_text(json.dumps(config | {"rule_files": [str(ALERTS)]}))
        command = ["prometheus", f"--web.listen-address={address}"]
        with running(folder, command, lambda: answers(address, "/-/ready")):
            damage(server.process)
            server.infer("http", "checked", {"x0": X})

            def has_a_rate():
                server.infer("http", "m", FEEDS)
                query = 'count_over_time(nv_inference_count{model="m"}[1m]) > 3'
                return ask("query", query=query)["result"]

            wait_until(has_a_rate)
            yield ask


def test_the_page_is_scraped(ask):
    (target,) = ask("targets")["activeTargets"]
    assert (target["health"], target["lastError"]) == ("up", "")


def test_the_rules_load_and_the_right_ones_wake(ask):
    rules = ask("rules")["groups"][0]["rules"]
    assert [(rule["name"], rule["health"]) for rule in rules] == [(r["alert"], "ok") for r in RULES]
    assert {rule["name"]: rule["state"] for rule in rules if rule["alerts"]} == {
        "DespinaNotReady": "pending",
        "DespinaLoadFailed": "pending",
        "DespinaCorruption": "firing",
    }
    named = {name for rule in RULES for name in re.findall(r"(?:despina|nv)_\w+", rule["expr"])}
    # That one needs a faulty core.
    assert named - set(ask("label/__name__/values")) == {"despina_core_retired"}


def values(ask, query):
    return [float(series["value"][1]) for series in ask("query", query=query)["result"]]


def test_every_panel_of_the_dashboard_has_data(ask):
    for panel in json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$(job|model)", ".*", target["expr"]).replace("$__rate_interval", "1m")
            assert any(map(math.isfinite, values(ask, query))), query


def test_the_autoscalers_metric(ask):
    (rule,) = yaml.safe_load((ROOT / "deploy/prometheus-adapter.yaml").read_text())["rules"][
        "custom"
    ]
    assert values(ask, rule["seriesQuery"])
    assert f"name: {rule['name']['as']}}}" in (CHART / "templates/autoscaler.yaml").read_text()
    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    (busy,), (idle,) = (
        values(ask, query.replace("<<.LabelMatchers>>", f'pod="p",model="{model}"'))
        for model in ["m", "checked"]
    )
    assert busy > 0 and math.isfinite(idle)
