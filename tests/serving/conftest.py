"""The servers of the tests that only send requests."""

import pytest
from python_models import serve_python
from serving_harness import ADD_SUB, ECHO, ELEMENT_TYPES, LOOKUP, NETWORK, add_model, serve
from wire_models import Notes, add_wire_models


@pytest.fixture(scope="session")
def server(despina_bin, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    add_model(repository, "echo", ECHO)
    add_model(repository, "lookup", LOOKUP)
    add_model(repository, "network", NETWORK)
    for version in [1, 2]:
        add_model(
            repository, "add_sub", ADD_SUB, "max_batch_size: 8 version_policy { all {} }", version
        )
    for datatype, (onnx_type, _) in ELEMENT_TYPES.items():
        add_model(repository, datatype, ECHO.replace("float", onnx_type))
    with serve(despina_bin, "--model-repository", repository) as running:
        yield running


@pytest.fixture(scope="session")
def wire_repository(tmp_path_factory):
    repository = tmp_path_factory.mktemp("wire")
    add_wire_models(repository)
    return repository


@pytest.fixture(scope="session")
def wire(despina_bin, wire_repository):
    """Serves the models of wire_models.py, with the extensions that are off by default."""
    flags = [f"--{door}-header-forward-pattern=^X-|^timeout$" for door in ["http", "grpc"]]
    flags += ["--allow-client-shm=true", "--grpc-infer-response-compression-level=low"]
    with serve_python(despina_bin, wire_repository, *flags) as running:
        yield running


@pytest.fixture
def notes(wire_repository):
    return Notes(wire_repository)
