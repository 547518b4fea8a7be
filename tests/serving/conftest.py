"""One server, for the tests that only send requests."""

import pytest
from serving_harness import ADD_SUB, ECHO, ELEMENT_TYPES, LOOKUP, NETWORK, add_model, serve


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
