import pytest

from tests.deploy.cluster import api_server
from tests.deploy.network import private_network
from tests.postgres import postgres_server


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, require):
    with api_server(tmp_path_factory.mktemp("cluster"), require) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    return cluster.new_namespace()


@pytest.fixture
def new_network(stack, require):
    require("bwrap")
    return lambda: stack.enter_context(private_network(require))


@pytest.fixture
def network(new_network):
    return new_network()


@pytest.fixture
def database(network, stack, tmp_path):
    """PostgreSQL, on the loopback of `network`."""
    with network.entered():
        return stack.enter_context(postgres_server(tmp_path))
