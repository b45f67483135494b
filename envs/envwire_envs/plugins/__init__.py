"""Turns `module:Class` into an environment that is ready to serve."""

from envwire_envs.plugins.loading import load

__all__ = ["load"]
