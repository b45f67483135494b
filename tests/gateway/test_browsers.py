import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.expect import optional_module

exceptions = optional_module("websockets.exceptions")


@pytest.fixture
def url(gateway_for, server):
    return gateway_for(server, allow_host=["Gateway.test"])


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:8000", None, 200),
        ("[::1]:8000", None, 200),
        ("192.0.2.1", None, 200),
        ("gateway.TEST.:80", None, 200),
        ("localhost:8000", "http://localhost:8000", 200),
        ("localhost:8000", "http://localhost:3000", 403),
        ("localhost:8000", "https://other.test", 403),
        ("localhost:8000", "null", 403),
        ("rebound.test:8000", "http://rebound.test:8000", 403),
        ("rebound.test:8000", None, 403),
        ("127.0.0.1.rebound.test", None, 403),
        ("localhost@rebound.test", None, 403),
    ],
)
def test_only_a_known_host_and_its_own_origin_are_served(url, http, counter, host, origin, status):
    response = http.post(f"{url}/envs/counter/reset", headers={"Host": host, "Origin": origin})
    assert response.status_code == status
    assert counter.open == (status == 200)


PIECES = st.sampled_from([*".:[]@/%1 \xff", "localhost", "::1", "127.0.0.1", "Bearer "])
HEADERS = st.lists(PIECES, max_size=5).map("".join).map(str.strip)


@settings(suppress_health_check=list(HealthCheck), max_examples=50)
@given(HEADERS, HEADERS, st.none() | HEADERS)
def test_a_strangers_name_is_refused_however_it_is_wrapped(url, http, before, after, token):
    def status(host):
        return http.get(f"{url}/envs", headers={"Host": host, "Authorization": token}).status_code

    assert status(f"{before}rebound.test{after}") == 403
    assert status(before + after) in (200, 401, 403)


@pytest.mark.parametrize("path", ["ws", "mcp"])
def test_a_foreign_page_cannot_open_a_socket(url, dial, path):
    dial(f"{url}/envs/counter/{path}", origin=url)
    with pytest.raises(exceptions.InvalidStatus, match="403"):
        dial(f"{url}/envs/counter/{path}", origin="https://other.test")
