"""The public surface, held to its snapshots.

A line that is gone breaks a promise. A line that is new makes one: `UPDATE_SURFACE=1` adds it, and
never removes any.
"""

import functools
import importlib
import inspect
import os
import re
import subprocess
from pathlib import Path

import grpc
import pytest
from monitoring_tools import FEEDS, Scrape, add_config, add_identity
from raw_clients import call_once
from serving_harness import http_request, serve
from system_tools import exported_symbols
from weight_faults import X, damage, scaling

HERE = Path(__file__).parent
MODULES = ["despina", "despina.torch", "despina.silent_check", "despina.silent_check.torch"]
MODULES += ["acl", "acl.mdl", "acl.op", "acl.rt", "acl.util"]


@functools.cache
def snapshot(name):
    file = HERE / f"{name}.txt"
    return set(file.read_text(encoding="utf-8").splitlines()) if file.exists() else set()


def compare(name, found):
    promised = snapshot(name)
    assert found and not promised - found, "these were promised"
    if os.environ.get("UPDATE_SURFACE"):
        (HERE / f"{name}.txt").write_text("\n".join(sorted(found)) + "\n", encoding="utf-8")
    else:
        assert not found - promised, "these are new; if they are to stay, set UPDATE_SURFACE=1"


def test_c_symbols(dist):
    names = ["libascendcl.so", "libtrtserver.so"]
    compare("c_symbols", {f"{n} {s}" for n in names for s in exported_symbols(dist / "lib64" / n)})


def test_flags(dist):
    found, pending = set(), [["despina"], ["atc"], ["tritonserver"]]
    for program, *words in pending:
        text = subprocess.check_output([dist / "bin" / program, *words, "--help"], text=True)
        listed = "".join(re.findall(r"(?m)^Commands:\n((?: .*\n)+)", text))
        commands = set(re.findall(r"(?m)^  (\w+)", listed)) - {"help"}
        pending += [[program, *words, command] for command in commands]
        lines = re.findall(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)", text)
        found |= {" ".join([program, *words, flag]) for line in lines for flag in line if flag}
    compare("flags", found)


@pytest.fixture(scope="module")
def server(despina_bin, tmp_path_factory):
    """It has every series but those of a faulty core."""
    models = tmp_path_factory.mktemp("models")
    add_identity(models, "m", "response_cache { enable: true }")
    add_config(models, "checked", 'backend: "onnxruntime"')
    (models / "checked/1/model.onnx").write_bytes(scaling())
    flags = [f"--metrics-config={kind}_latencies=true" for kind in ["summary", "histogram"]]
    flags += ["--cache-config=local,size=1MiB", "--check=verify"]
    with serve(despina_bin, "--model-repository", models, *flags) as running:
        running.infer("http", "m", FEEDS)
        damage(running.process)
        running.infer("http", "checked", {"x0": X})
        yield running


def test_metrics(server):
    scrape = Scrape(server)
    series = {f"{s.name}{{{','.join(sorted(s.labels))}}}" for s in scrape.samples}
    compare("metrics", series | {f"{name} {kind}" for name, kind in scrape.kinds.items()})


def test_routes(server):
    """No program lists them, so this file is written by hand."""
    assert len(snapshot("routes")) > 50
    for port, method, path in map(str.split, snapshot("routes")):
        if port == "grpc":
            with grpc.insecure_channel(server.grpc) as channel:
                assert "no method" not in (call_once(channel, path, []).details() or ""), path
        else:
            reply = http_request(getattr(server, port), path, method=method)
            assert reply.status != 405 and b"no route" not in reply.body, (method, path)


def describe(name, thing):
    """A line for the name, and one for each way in which each argument can be given."""
    yield name
    if inspect.isclass(thing):
        is_ours = {base: base.__module__.startswith(("despina", "acl")) for base in thing.__mro__}
        for member in {member for base in is_ours if is_ours[base] for member in vars(base)}:
            if not member.startswith("_") or member == "__init__":
                yield from describe(f"{name}.{member}", getattr(thing, member))
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        for place, given in enumerate(inspect.signature(thing).parameters.values()):
            is_optional = given.default is not given.empty or "VAR" in given.kind.name
            default = given.default if isinstance(given.default, int | float | str | None) else ...
            where = place if "POSITIONAL" in given.kind.name else "keyword"
            yield f"{name} {where} {given.name}"
            if is_optional:
                yield f"{name} {where} {given.name} = {default!r}"
            elif name in snapshot("python"):
                assert f"{name} {where} {given.name}" in snapshot("python"), "it needs a default"


def test_python(dist, monkeypatch):
    monkeypatch.syspath_prepend(dist / "python/site-packages")
    found = set()
    for module in map(importlib.import_module, MODULES):
        public = [
            name
            for name, thing in vars(module).items()
            if not name.startswith("_")
            and not inspect.ismodule(thing)
            and (getattr(thing, "__module__", None) or "acl").startswith(("despina", "acl"))
        ]
        for name in getattr(module, "__all__", public):
            found.update(describe(f"{module.__name__}.{name}", getattr(module, name)))
    compare("python", found)
