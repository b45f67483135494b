from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import envwire
from benchmarks.growth import Call, Work
from envwire_envs.git import Git
from envwire_service import Server
from tests.envs.git.repositories import Repository, git, submit, write_tasks


@contextmanager
def play_files(count: int, folder: Path) -> Iterator[Call]:
    repository = Repository(folder / "app")
    repository.commit({f"part{n // 50}/{n}.txt": "text\n" for n in range(count)})
    task = {"id": "t", "repo": "app", "commit": "main", "check": "test ! -e part0"}
    environment = Git(write_tasks(folder / "tasks", task), repos=repository.path)

    def play() -> None:
        (fork,) = client.reset("git", task="t").fork(1)
        git(fork, "rm -r part0")
        if submit(fork) != 1:
            raise RuntimeError("the task was not solved")

    with Server({"git": environment}, port=0) as server, envwire.connect(server.address) as client:
        yield play


@contextmanager
def load_tasks(count: int, folder: Path) -> Iterator[Call]:
    repository = Repository(folder / "app")
    repository.commit({"a": "a"})
    tasks = ({"id": str(n), "repo": "app", "commit": "main"} for n in range(count))
    path = write_tasks(folder / "tasks", *tasks)
    yield lambda: Git(path, repos=repository.path).close()


WORKS = [
    Work("files checked out, forked and graded", 200, play_files),
    Work("git tasks loaded", 1_000, load_tasks),
]
