"""Writes recorded episodes to files, as they arrive."""

from envwire_service.export.formats import SCORED, write_chats, write_episodes
from envwire_service.export.output import open_output
from envwire_service.export.parquet import write_parquet

__all__ = ["SCORED", "open_output", "write_chats", "write_episodes", "write_parquet"]
