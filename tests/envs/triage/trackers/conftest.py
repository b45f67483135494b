import json

import pytest

from envwire_envs.triage.trackers.exports import open_export
from envwire_envs.triage.trackers.importing import Choices, Import


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Import files' contents, and return the bugs and the summary. Other data is saved as JSON."""
    folder = tmp_path_factory.mktemp("exports")

    def load(*contents, encoding=None, **choices):
        with Import(Choices(**choices)) as imported:
            for number, content in enumerate(contents):
                content = content if isinstance(content, str | bytes) else json.dumps(content)
                path = folder / f"export{number}"
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
                with open_export(path, imported.columns, encoding) as export:
                    imported.read(export)
            return list(imported.bugs()), imported.summary

    return load


@pytest.fixture(scope="session")
def one_bug(load):
    """Import one plain record with these fields."""

    def one_bug(**fields):
        (bug,), _ = load([{"title": "Crash", "priority": "High"} | fields])
        return bug

    return one_bug
