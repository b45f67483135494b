"""The same two bugs in each form of export, by file name."""

from pathlib import Path

EXPORTS = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted(Path(__file__).with_name("exports").iterdir())
}
