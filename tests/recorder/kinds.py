"""Marks that run a test on only some of the `db` fixture's kinds."""

import pytest


def only_on(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


shared_kinds = only_on("sqlite", "postgresql")
