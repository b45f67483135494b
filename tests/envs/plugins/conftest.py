import sys
import textwrap

import pytest

HEADER = "from envwire_envs import Environment, Episode, Observation, Task, tool\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a module in an empty working directory, and forget it after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, *parts):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEADER + "\n".join(map(textwrap.dedent, parts)))
        return path

    yield write
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
