"""Lets any replica answer for any session. They share nothing but the recorder's database."""

from envwire_service.replicas.peers import Peers
from envwire_service.replicas.router import Router

__all__ = ["Peers", "Router"]
