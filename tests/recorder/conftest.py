from types import SimpleNamespace

import grpc
import pytest

from envwire.v1.recorder_pb2_grpc import RecorderServiceStub
from envwire_service.recorder import Recorder
from tests.counter import Counter
from tests.postgres import postgres_server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with postgres_server(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def db(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return "memory://" if request.param == "memory" else f"sqlite:///{tmp_path}/recorder.db"


@pytest.fixture
def host(stack, serve, connect):
    """Start a server with a recorder: `host(url, **settings)`."""

    def start(url, **settings):
        backend = Recorder(url, **settings)
        server = serve({"counter": Counter(blocking=False)}, recorder=backend)
        client = connect(server)
        channel = stack.enter_context(grpc.insecure_channel(server.address))

        def commit(episode):
            return backend.commit(episode, size=1)

        def store(*episodes):
            for future in [commit(episode) for episode in episodes]:
                future.result(60)

        return SimpleNamespace(
            address=server.address,
            backend=backend,
            commit=commit,
            store=store,
            client=client,
            recorder=client.recorder,
            stub=RecorderServiceStub(channel),
        )

    return start


@pytest.fixture
def hosted(host, db):
    return host(db)


@pytest.fixture
def recorder(hosted):
    """`client.recorder`."""
    return hosted.recorder


@pytest.fixture
def store(hosted):
    """Commit episodes as the server does when they end."""
    return hosted.store


@pytest.fixture
def replicas(host, db, hosted):
    """Servers that share a database: two, unless it cannot be shared."""
    return [hosted, host(db)] if hosted.backend.shareable else [hosted]
