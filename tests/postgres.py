"""A real PostgreSQL on loopback, for as long as a test needs it."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.expect import eventually, give_up, optional_module
from tests.ports import free_ports

PASSWORD = "not-for-logs"


class Postgres:
    """`url` names an empty database. `stop` and `start` keep the data and the port."""

    def __init__(self, programs, folder, as_owner):
        self._psycopg = optional_module("psycopg")
        self._programs = programs
        self._folder = folder
        self._as_owner = as_owner
        self._names = (f"test_{number}" for number in itertools.count())
        self._process = None
        (self._port,) = free_ports(1)
        self.url = self._url_of("postgres")

        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        flags = "-D data -U envwire -A password --pwfile password -E UTF8 --no-locale --no-sync"
        command = [*as_owner, programs / "initdb", *flags.split()]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=folder)

    def start(self):
        if self._process:
            return
        # No fsync (-F): tests kill processes, never the machine.
        command = [self._programs / "postgres", "-F", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*self._as_owner, *command, "-p", str(self._port)], stderr=log, cwd=self._folder
            )
        eventually(self._is_ready, 60)

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait(60)
            self._process = None

    def new_database(self):
        """Make another empty database, and return its URL."""
        name = next(self._names)
        with self._psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url_of(name)

    def _url_of(self, database):
        return f"postgresql://envwire:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            self._psycopg.connect(self.url).close()
        except self._psycopg.OperationalError:
            return False
        return True


@contextmanager
def postgres_server(tmp_dir):
    """Yield a running `Postgres`. Without the program or its driver, skip, or fail in CI."""
    programs = _find_programs()
    with ExitStack() as stack:
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and no other account can enter pytest's folders.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="postgres-")))
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            # Popen's own `user` makes a real fork, at which gRPC restarts its threads.
            as_owner = f"setpriv --reuid {nobody.pw_uid} --regid {nobody.pw_gid} --clear-groups"
        else:
            folder, as_owner = Path(tempfile.mkdtemp(prefix="postgres-", dir=tmp_dir)), ""
        server = Postgres(programs, folder, as_owner.split())
        stack.callback(server.stop)
        server.start()
        yield server


def _find_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    if not (initdb := shutil.which("initdb") or next(iter(debian), None)):
        give_up("PostgreSQL is not installed")
    return Path(initdb).resolve().parent
