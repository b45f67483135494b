import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.growth import Call, Work
from benchmarks.importing import TRACE, issues, write_csv, write_json_lines
from envwire_envs.triage import Triage

THREAD = f"""\
<p>Thanks, [~person1]. Moving this to Editor &amp; raising the priority to Major.</p>
<pre>{TRACE}</pre><p>It still fails on the café's machine; ask person2@example.invalid.</p>
"""


@contextmanager
def import_rows(count: int, folder: Path) -> Iterator[Call]:
    write_csv(folder / "export", issues(count))
    yield partial(_serve, folder / "export")


@contextmanager
def import_envelope(count: int, folder: Path) -> Iterator[Call]:
    write_json_lines(export := folder / "export", issues(count))
    export.write_text(f'{{"issues": [{",".join(export.read_text().splitlines())}]}}')
    yield partial(_serve, export)


@contextmanager
def import_long_text(count: int, folder: Path) -> Iterator[Call]:
    (export := folder / "export").write_text(
        "<rss><item><summary>Crash</summary><priority>Major</priority><component>Editor</component>"
        f"<comments><comment>{escape(THREAD * count)}</comment></comments></item></rss>"
    )
    yield partial(_serve, export)


def _serve(export: Path) -> None:
    logging.disable(logging.WARNING)  # It would report the scale that it chose.
    Triage(export)


WORKS = [
    Work("bugs imported from CSV", 300, import_rows),
    Work("bugs imported from one JSON object", 300, import_envelope),
    Work("paragraphs imported from one comment in XML", 300, import_long_text),
]
