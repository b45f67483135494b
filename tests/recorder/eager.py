"""A writer whose helper takes every batch, from the first. As a module, it wraps `envwire`."""

import runpy
import sys

from envwire_service.recorder import writer
from envwire_service.recorder.helper import Helper
from tests.expect import eventually

WRAPPER = [sys.executable, "-m", __name__]


class AwaitedHelper(Helper):
    def is_ready(self):
        eventually(super().is_ready, 60)
        return True


def make_eager(patch=setattr):
    patch(writer, "BUSY", 1)
    patch(writer, "Helper", AwaitedHelper)


if __name__ == "__main__":
    make_eager()
    del sys.argv[: sys.argv.index("-m") + 1]
    runpy.run_module(sys.argv[0], run_name="__main__")
