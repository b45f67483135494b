import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_envs import DataError
from envwire_envs.git.task_file import Entry, read_entries
from envwire_envs.git.trusted import TrustedRepository
from tests.envs.damage import damaged

TASK = {"id": "t", "repo": "app", "commit": "old", "check": "test -f 'a b'", "max_steps": 9}
PIECES = [*"a/.-@{}^~:* é\0\n\x85\ud800", "..", ".lock", "refs/", "HEAD", "master", "@{u}", "^{"]
NAMES = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
VALUES = st.one_of(
    NAMES, st.none(), st.integers(), st.floats(), st.lists(NAMES), st.dictionaries(NAMES, NAMES)
)


@pytest.fixture(scope="module")
def entries_of(tmp_path_factory):
    """Read a file's content, or give no entries if it is refused with its name."""
    path = tmp_path_factory.mktemp("tasks") / "tasks.jsonl"

    def entries_of(content):
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        try:
            return [entry for _, entry in read_entries(path, set(), lambda program: True)]
        except DataError as error:
            if not str(error).startswith(str(path)):
                raise
        return []

    return entries_of


@pytest.mark.parametrize("steps", [20, 20.0, "20"])
def test_tasks_may_be_an_array_that_another_tool_saved(tmp_path, steps):
    task = {"id": "été", "repo": "app", "commit": "old", "max_steps": steps}
    path = tmp_path / "tasks.json"
    path.write_bytes(json.dumps([task], indent=2, ensure_ascii=False).encode("cp1252"))
    ((_, entry),) = read_entries(path, set(), lambda program: True)
    assert entry == Entry(id="été", repo="app", commit="old", max_steps=20)


@given(
    st.dictionaries(st.sampled_from(Entry.__struct_fields__), VALUES, max_size=3).map(TASK.__or__)
    | damaged(json.dumps(TASK).encode())
)
def test_any_file_gives_tasks_or_a_data_error(entries_of, content):
    for entry in entries_of(content):
        assert entry.revisions()
        assert 1 <= entry.task().max_steps <= 1000


@given(NAMES, NAMES)
def test_git_can_use_every_name_that_is_accepted(entries_of, library, branch, revision):
    repository = TrustedRepository(library.app.path / ".git")
    if branch and entries_of(TASK | {"branch": branch}):
        repository.run("check-ref-format", f"refs/heads/{branch}")
    if entries_of(TASK | {"commit": revision}):
        assert repository.find_commits([revision, "master"])["master"] == library.solution
