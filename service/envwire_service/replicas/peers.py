"""Which replicas there are, found by asking each configured address who is there.

An address is only ever taken from the settings or from DNS, never from a session id.
"""

import logging
import math
import socket
import threading
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import grpc

from envwire._channels import Dialer, Tls, explain, join_address, probe
from envwire._errors import EnvwireError, Reason, error_for
from envwire._wire import REPLICA_HEADER
from envwire_service.access.tokens import Role
from envwire_service.replicas.relay import Relay
from envwire_service.scheduling.promise import Promise
from envwire_service.sessions.table import lost
from envwire_service.settings import Settings, split_address

MAX_ADDRESSES = 256
MAX_REMEMBERED_IDS = 4096
# A replica that neither answers nor refuses, as when its machine is gone, is lost after this.
SILENCE_SECONDS = 30.0

_POLL_SECONDS = 1.0
_LEAST_PAUSE_SECONDS = 0.02
_HEARD_SECONDS = 5.0
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Peer:
    """One run of another server process."""

    id: str
    host: str
    port: int
    relays: dict[Role, Relay]
    ready: bool = False


class _Address:
    """Somewhere that a replica may be, and what was last found there."""

    def __init__(self, name: str, host: str, port: int, settings: Settings) -> None:
        self.host, self.port = host, port
        self.peer: Peer | None = None
        self.is_own = False
        self.silent_since: float | None = None
        self._name = name
        self._settings = settings
        self._channel: grpc.Channel | None = None
        self._complaint = ""

    @property
    def is_in_doubt(self) -> bool:
        since = self.silent_since
        return since is not None and time.monotonic() - since < SILENCE_SECONDS

    def visit(self, own_id: str) -> None:
        try:
            self._channel = self._channel or self._dial()
            found, ready = probe(self._channel, ((REPLICA_HEADER, own_id),))
        except (grpc.RpcError, EnvwireError) as error:
            self._on_failure(error)
            return
        self.silent_since, self._complaint = None, ""
        self.is_own = found == own_id
        if not self.peer or self.peer.id != found:
            self._forget()
            if found and not self.is_own:
                relays = {role: Relay(self._dial) for role in Role}
                self.peer = Peer(found, self.host, self.port, relays)
                _log.info("replica %s is at %s", found, self)
        if self.peer:
            self.peer.ready = ready

    def close(self) -> None:
        self._forget()
        self._hang_up()

    def __str__(self) -> str:
        return join_address(self.host, self.port)

    def _on_failure(self, error: Exception) -> None:
        # A channel that has failed goes on failing for a while, even once the replica is back.
        self._hang_up()
        if self._is_refusing():
            self.silent_since = None
            self._forget()
            return
        self.silent_since = self.silent_since or time.monotonic()
        if self.peer:
            self.peer.ready = False
        if not self.is_in_doubt:
            self._forget()
        problem = str(explain(error, str(self)) if isinstance(error, grpc.RpcError) else error)
        if not self._complaint:
            _log.warning("a peer does not answer: %s", problem)
        self._complaint = problem

    def _is_refusing(self) -> bool:
        with suppress(OSError):
            try:
                socket.create_connection((self.host, self.port), timeout=1).close()
            except ConnectionRefusedError:
                return True
        return False

    def _dial(self) -> grpc.Channel:
        """Read the files each time, since they may have been renewed."""
        own = self._settings
        tls = own.tls_cert and Tls(own.tls_ca, own.tls_cert, own.tls_key, own.tls_server_name)
        return Dialer(join_address(self._name, self.port), "", tls or False).channel(str(self))

    def _hang_up(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _forget(self) -> None:
        peer, self.peer = self.peer, None
        if peer:
            _log.info("replica %s at %s is gone", peer.id, self)
            for relay in peer.relays.values():
                relay.close()


class Peers:
    """Polls from `start` until `close`."""

    def __init__(self, settings: Settings, own_id: str) -> None:
        self.by_id: dict[str, Peer] = {}
        self.own_address: tuple[str, int] | None = None
        self._settings = settings
        self._own_id = own_id
        self._resolved: dict[str, list[str]] = {}
        self._unresolved_since: dict[str, float] = {}
        self._addresses: dict[tuple[str, int], _Address] = {}
        self._lock = threading.Lock()
        self._asked: dict[str, Promise[Peer]] = {}
        self._heard: OrderedDict[str, float] = OrderedDict()
        self._gone: OrderedDict[str, float] = OrderedDict()
        self._woken = threading.Event()
        self._closed = False
        self._visitors = ThreadPoolExecutor(32, "envwire-probe")
        self._thread = threading.Thread(target=self._run, name="envwire-peers", daemon=True)

    def start(self) -> None:
        """Return once every address has been tried, so that the peers have heard of this one."""
        self._poll()
        self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join()
        self._visitors.shutdown()
        for address in self._addresses.values():
            address.close()

    def hear(self, replica_id: str) -> None:
        """Note that a replica is alive, which DNS may not show yet."""
        with self._lock:
            _remember(self._heard, replica_id[:64])
        if replica_id not in self.by_id and replica_id != self._own_id:
            self._woken.set()

    def locate(self, replica_id: str) -> Promise[Peer]:
        """Look for a replica afresh. Fails as lost, or as unreachable while there is doubt."""
        with self._lock:
            if replica_id in self._gone:
                raise lost()
            if self._closed or len(self._asked) >= MAX_REMEMBERED_IDS:
                raise _unreachable()
            self._woken.set()
            return self._asked.setdefault(replica_id, Promise())

    def _run(self) -> None:
        while True:
            self._woken.wait(_POLL_SECONDS)
            self._woken.clear()
            with self._lock:
                asked, self._asked, closed = self._asked, {}, self._closed
            if not closed:
                self._poll()
            for replica_id, promise in asked.items():
                if peer := self.by_id.get(replica_id):
                    promise.set_result(peer)
                else:
                    is_lost = not closed and self._is_lost(replica_id)
                    promise.set_exception(lost() if is_lost else _unreachable())
            if closed:
                return
            time.sleep(_LEAST_PAUSE_SECONDS)

    def _poll(self) -> None:
        listed = self._resolve()
        for key, name in listed.items():
            if key not in self._addresses and len(self._addresses) < MAX_ADDRESSES:
                self._addresses[key] = _Address(name, *key, self._settings)
        before = {key: address.peer for key, address in self._addresses.items()}
        list(self._visitors.map(lambda each: each.visit(self._own_id), self._addresses.values()))
        for key, address in list(self._addresses.items()):
            # A replica that has left DNS may still be serving its last sessions.
            if key not in listed and (not address.peer or address.silent_since):
                self._addresses.pop(key).close()
            # Only a refusal or a successor is final: a silent replica may yet come back.
            if (
                (earlier := before[key])
                and earlier is not address.peer
                and not address.silent_since
            ):
                with self._lock:
                    _remember(self._gone, earlier.id)
        self.by_id = {a.peer.id: a.peer for a in self._addresses.values() if a.peer}
        self.own_address = next((key for key, a in self._addresses.items() if a.is_own), None)

    def _resolve(self) -> dict[tuple[str, int], str]:
        """Map addresses to their names. A name that fails to resolve keeps its last addresses."""
        listed: dict[tuple[str, int], str] = {}
        for peer in self._settings.peers:
            name, port = split_address(peer)
            try:
                found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
                self._resolved[name] = [str(address[0]) for *_, address in found]
                self._unresolved_since.pop(name, None)
            except (OSError, UnicodeError) as error:
                if name not in self._unresolved_since:
                    self._unresolved_since[name] = time.monotonic()
                    _log.warning("cannot resolve the peer %s: %s", name, error)
            listed |= {(host, port): name for host in self._resolved.setdefault(name, [])}
        return listed

    def _is_lost(self, replica_id: str) -> bool:
        if replica_id in self._gone:
            return True
        now = time.monotonic()
        if now - self._heard.get(replica_id, -math.inf) < _HEARD_SECONDS:
            return False
        if any(now - since < SILENCE_SECONDS for since in self._unresolved_since.values()):
            return False
        return not any(each.is_in_doubt and not each.peer for each in self._addresses.values())


def _remember(ids: OrderedDict[str, float], replica_id: str) -> None:
    ids[replica_id] = time.monotonic()
    ids.move_to_end(replica_id)
    if len(ids) > MAX_REMEMBERED_IDS:
        ids.popitem(last=False)


def _unreachable() -> EnvwireError:
    return error_for(Reason.UNREACHABLE, "the replica that holds this session does not answer")
