"""What deploy/ and .github/ hold, before the programs that read it."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from programs import CHART, ROOT, answers, output, running
from served.servers import free_ports

EVERYTHING = "autoscaling.enabled=true,apiKeysSecret=keys,tls.secret=tls,tls.mutual=true"
EVERYTHING += ",monitoring.operator=true,monitoring.dashboard=true,monitoring.labels.release=a"
EVERYTHING += ",service.sessionAffinity=ClientIP,env[0].name=A,env[0].value=b,args[0]=--id=é: x"
EVERYTHING += ",volumes[0].name=v,volumes[0].configMap.name=m"
EVERYTHING += ",volumeMounts[0].name=v,volumeMounts[0].mountPath=/models"


def any_resource(group, version, kind):
    """Stands in for another project's definition, and checks nothing of its fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = f"{kind.lower()}s"
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}


class Cluster:
    def __init__(self, folder, port):
        server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
        config = {"clusters": [{"name": "c", "cluster": server}], "current-context": "c"}
        config["users"] = [{"name": "c", "user": {"token": "only-on-loopback"}}]
        config["contexts"] = [{"name": "c", "context": {"cluster": "c", "user": "c"}}]
        (folder / "config").write_text(json.dumps(config))
        self.env = os.environ | {"KUBECONFIG": str(folder / "config"), "HOME": str(folder)}

    def run(self, *command, given=None):
        return output(*command, env=self.env, input=given and json.dumps(given))

    def is_up(self):
        command = ["kubectl", "get", "namespace", "default"]
        return subprocess.run(command, env=self.env, capture_output=True).returncode == 0

    def admits(self, pod, namespace):
        """As a controller would make it, under the strictest of the Pod Security Standards."""
        head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}}
        command = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-n", namespace]
        return "created" in self.run(*command, "-f-", given=head | {"spec": pod})

    def add_namespace(self, name):
        self.run("kubectl", "create", "namespace", name)
        self.run("kubectl", "label", "ns", name, "pod-security.kubernetes.io/enforce=restricted")
        self.run("kubectl", "create", "serviceaccount", "default", "-n", name)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An API server and its store. It has no nodes, so no pod runs."""
    folder, (client, peer, port) = tmp_path_factory.mktemp("cluster"), free_ports(3)
    store, cluster = f"http://127.0.0.1:{client}", Cluster(folder, port)
    etcd = ["etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    output("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    (folder / "tokens.csv").write_text("only-on-loopback,admin,1,system:masters\n")
    api = ["kube-apiserver", f"--etcd-servers={store}", "--bind-address=127.0.0.1", "--cert-dir=."]
    api += [f"--secure-port={port}", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC"]
    api += ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    api += ["--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=https://localhost"]
    api += [f"--service-account-{name}-file=accounts.key" for name in ["key", "signing-key"]]
    with (
        running(folder, etcd, lambda: answers(f"127.0.0.1:{client}", "/health")),
        running(folder, api, cluster.is_up),
    ):
        for kind in ["PodMonitor", "PrometheusRule"]:
            definition = any_resource("monitoring.coreos.com", "v1", kind)
            cluster.run("kubectl", "apply", "-f-", given=definition)
        cluster.run("kubectl", "wait", "crd", "--all", "--for=condition=established")
        yield cluster


@pytest.mark.parametrize(
    ("name", "values", "more"),
    [
        ("plain", "pollSeconds=0", []),
        (
            "full",
            EVERYTHING,
            ["HorizontalPodAutoscaler", "ConfigMap", "PodMonitor", "PrometheusRule"],
        ),
    ],
)
def test_the_chart_is_accepted(cluster, name, values, more):
    flags = [CHART, "--set=modelRepository=s3://bucket/models", f"--set={values}", "-n", name]
    cluster.add_namespace(name)
    cluster.run("helm", "lint", "--strict", *flags)
    cluster.run("helm", "install", name, *flags)
    cluster.run("helm", "upgrade", name, *flags, "--set=image.tag=next")
    kinds = ["Deployment", "Service", "ServiceAccount", "PodDisruptionBudget", *more]
    selector = f"--selector=app.kubernetes.io/instance={name}"
    found = cluster.run("kubectl", "get", ",".join(kinds), selector, "-n", name, "-ojson")
    found = {item["kind"]: item for item in json.loads(found)["items"]}
    assert set(found) == set(kinds)
    assert cluster.admits(found["Deployment"]["spec"]["template"]["spec"], name)
    if more:
        assert json.loads(found["ConfigMap"]["data"]["despina.json"])["title"] == "Despina"


def test_the_kserve_runtime_makes_a_pod_that_serves(cluster, dist):
    runtime = yaml.safe_load((ROOT / "deploy/kserve/runtime.yaml").read_text())["spec"]
    cluster.add_namespace("kserve")
    assert cluster.admits({"containers": runtime["containers"]}, "kserve")

    # As in the image: the arguments are the command, with a bare environment and a stranger's uid.
    ports = dict(zip(["http", "grpc", "metrics"], free_ports(3), strict=True))
    user = {"user": 54321, "group": 54321, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as root:
        root = Path(root)
        root.chmod(0o755)
        shutil.copytree(dist / "bin", root / "bin", symlinks=True)
        shutil.copytree(ROOT / "examples/models", root / "mnt/models")
        command = [
            word.replace("=/mnt", f"={root}/mnt") for word in runtime["containers"][0]["args"]
        ]
        for door, port in ports.items():
            command += [f"--{door}-address=127.0.0.1", f"--{door}-port={port}"]
        address, env = f"127.0.0.1:{ports['http']}", {"PATH": str(root / "bin"), "HOME": "/tmp"}
        with running(root, command, lambda: answers(address, "/v2/health/ready"), env=env, **user):
            assert answers(address, "/v2/models/colors/ready")


def test_the_workflow():
    assert output("actionlint", cwd=ROOT) == ""
