import json

import pytest

from envwire_envs.git.task_file import Entry, read_entries


@pytest.mark.parametrize("steps", [20, 20.0, "20"])
def test_tasks_may_be_an_array_that_another_tool_saved(tmp_path, steps):
    task = {"id": "été", "repo": "app", "commit": "old", "max_steps": steps}
    path = tmp_path / "tasks.json"
    path.write_bytes(json.dumps([task], indent=2, ensure_ascii=False).encode("cp1252"))
    ((_, entry),) = read_entries(path, set(), lambda program: True)
    assert entry == Entry(id="été", repo="app", commit="old", max_steps=20)
