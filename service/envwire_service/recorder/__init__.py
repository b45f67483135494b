"""Keeps episodes and experiences in a database, and delivers them to trainers."""

from envwire_service.recorder.recorder import Recorder

__all__ = ["Recorder"]
