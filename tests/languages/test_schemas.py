import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.expect import give_up
from tests.languages.projects import ROOT


@pytest.fixture
def checkout(tmp_path):
    """Enough of one to release the schemas and check them, with nothing left to install."""
    if not (Path(sys.prefix) / "bin/buf").exists():
        give_up("buf is not installed; run make .venv/.lint")
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    shutil.copy(ROOT / "buf.yaml", tmp_path)
    assert make("release-schemas", tmp_path).returncode == 0
    return tmp_path


def make(target, folder):
    settings = ("--file", ROOT / "clients/clients.mk", "--old-file", ".venv/.lint")
    command = ["make", *settings, f"BIN={sys.prefix}/bin", target]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def rewrite(checkout, old, new):
    schema = checkout / "protos/envwire/v1/environment.proto"
    assert old in schema.read_text()
    schema.write_text(schema.read_text().replace(old, new))


def test_a_new_field_is_compatible(checkout):
    rewrite(checkout, "message StateRequest {", "message StateRequest { bool brief = 99;")
    assert make("check-breaking", checkout).returncode == 0


@pytest.mark.parametrize("field", ["", "float reward = 3;", "double score = 3;"])
def test_a_removed_retyped_or_renamed_field_is_breaking(checkout, field):
    rewrite(checkout, "  double reward = 3;", field)
    checked = make("check-breaking", checkout)
    assert checked.returncode != 0
    assert '"StepResponse"' in checked.stdout
