"""A user's tasks, joined to their repositories."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import msgspec

from envwire_envs.failures import DataError
from envwire_envs.git.catalogue import Catalogue, Repository, UnknownRepository
from envwire_envs.git.command_line import split_check
from envwire_envs.git.inspection import Inspector, require
from envwire_envs.git.problems import Problem
from envwire_envs.git.sources import Folder
from envwire_envs.git.task_file import Entry, read_entries
from envwire_envs.git.trusted import TrustedRepository

_FULL_ID = re.compile(r"[0-9a-f]{40}")

_THREADS = 4
_Placed = tuple[str, Entry]

_log = logging.getLogger(__name__)


class OwnTasks:
    """Revisions in a local folder are looked up at once, and those on Gitea when first played.

    Either way, a task then keeps its commits for the life of the server.
    """

    def __init__(
        self,
        path: Path,
        taken: set[str],
        can_run: Callable[[str], bool],
        catalogue: Catalogue,
        folder: Folder | None,
        has_gitea: bool,
    ) -> None:
        self._catalogue = catalogue
        self._entries = {e.id: (place, e) for place, e in read_entries(path, taken, can_run)}
        self._problems: dict[str, Problem] = {}
        self.tasks = [entry.task() for _, entry in self._entries.values()]

        by_repository: dict[str, list[_Placed]] = {}
        for place, entry in self._entries.values():
            by_repository.setdefault(entry.repo, []).append((place, entry))
        local = Catalogue([folder] if folder else [])
        found = []
        for name, entries in by_repository.items():
            try:
                repository = local.find(name)
                found.append((repository.listing.default_branch, self._set_up(repository, entries)))
            except UnknownRepository as error:
                if not has_gitea:
                    raise DataError(f"{entries[0][0]}: {error} in --git-repos") from None
                if not all(_FULL_ID.fullmatch(r) for _, e in entries for r in e.revisions()):
                    _log.warning("tasks in %s have no full commit ids, so they may change", name)

        content = [[entry for _, entry in self._entries.values()], found]
        encoded = msgspec.json.encode(content, order="deterministic")
        self.digest = blake2b(encoded, digest_size=8).hexdigest()

    def problem(self, task_id: str) -> Problem:
        if task_id not in self._problems:
            place, entry = self._entries[task_id]
            try:
                self._set_up(self._catalogue.find(entry.repo), [(place, entry)])
            except UnknownRepository as error:
                raise DataError(f"{place}: {error}") from None
        return self._problems[task_id]

    def _set_up(self, repository: Repository, entries: list[_Placed]) -> dict[str, str]:
        """Make the problems of one repository's entries, and return their revisions' commits."""
        revisions = sorted({revision for _, entry in entries for revision in entry.revisions()})
        with repository.open(revisions) as local, ThreadPoolExecutor(_THREADS) as pool:
            commits = local.find_commits(revisions)

            def set_up(placed: _Placed) -> None:
                place, entry = placed
                try:
                    problem = _make_problem(entry, repository, local, commits)
                except ValueError as error:
                    raise DataError(f"{place}: {error}") from None
                self._problems.setdefault(entry.id, problem)

            list(pool.map(set_up, entries))
        return commits


def _make_problem(
    entry: Entry, repository: Repository, local: TrustedRepository, commits: dict[str, str]
) -> Problem:
    """Set a task up, given the commit ids of its revisions. Raises ValueError if it is unsound."""
    if missing := [revision for revision in entry.revisions() if revision not in commits]:
        raise ValueError(f'{entry.repo} has no commit "{missing[0]}"')
    branch = entry.checked_out(repository.listing.default_branch)
    named = entry.refs or {branch: str(entry.commit)}
    refs = {name: commits[named[name]] for name in (branch, *sorted(named))}

    solution = None
    if entry.solution:
        solution = _read_solution(local, commits[entry.solution], list(refs.values()))

    def grade(inspector: Inspector) -> None:
        if solution:
            history = inspector.history(known=list(refs.values()))
            require(history.tip("HEAD").tree == solution.tree, "HEAD's files are not as expected")
            merged = all(history.reaches("HEAD", parent) for parent in solution.merged)
            require(merged, "HEAD lacks the history of one side of the merge")
        if entry.check:
            require(inspector.passes(split_check(entry.check)), "the task's check failed")

    return Problem(
        entry.task().description,
        repository.blueprint(refs, branch),
        grade if entry.solution or entry.check else None,
        repository.listing,
        tuple(commits[revision] for revision in entry.revisions()),
    )


@dataclass(frozen=True)
class _Solution:
    tree: str
    merged: list[str]
    """If the solution is a merge, those of its parents that the agent was given."""


def _read_solution(local: TrustedRepository, solution: str, starts: list[str]) -> _Solution:
    if not local.run("rev-list", "--max-count=1", solution, "--not", *starts):
        raise ValueError("the task's own refs reach the `solution`, so the agent could read it")
    trees = (f"{commit}^{{tree}}" for commit in (solution, *starts))
    tree, *others = local.run("rev-parse", *trees, f"{solution}^@").split()
    start_trees, parents = others[: len(starts)], others[len(starts) :]
    if tree in start_trees:
        raise ValueError("the `solution` has the same files as a commit that the task starts with")
    return _Solution(tree, [each for each in parents if each in starts] if len(parents) > 1 else [])
