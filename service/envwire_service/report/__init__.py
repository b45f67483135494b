"""One self-contained HTML page of episodes: their scores, and transcripts to filter and open."""

from envwire_service.report.page import write_report

__all__ = ["write_report"]
