"""Brings a database's tables up to date. Alembic is slow to import, so only then import this."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

# Alembic keeps the running migration in a global.
_lock = threading.Lock()


def upgrade(connection: Connection) -> None:
    """Migrate within the connection's transaction, so that a crash leaves nothing half done."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _lock:
        command.upgrade(config, "head")
