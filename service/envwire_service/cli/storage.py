"""Sets up the recorder from `serve`'s flags."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envwire_service.cli.settings import path_setting, setting, together

storage_settings = together(
    path_setting("--data-dir", "DIR", "Where the recorder's SQLite file is kept."),
    setting("--db", metavar="URL", help="The recorder's database."),
)


@dataclass(frozen=True)
class Storage:
    """Its fields are the flags."""

    data_dir: Path | None
    db: str | None

    def set_up(self) -> Any:
        return None
