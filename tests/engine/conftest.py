import graphs
import pytest


@pytest.fixture(autouse=True)
def same_values_in_any_order():
    graphs.reseed()
