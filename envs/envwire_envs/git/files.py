"""The server's own access to a workspace, which may hold any link or special file.

No sandboxed process is alive between steps, so a path that has been resolved stays as it was.
"""

import errno
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envwire_envs.failures import PolicyMistake, Unavailable

SHOWN_ROOT = "/workspace"
"""What observations call the workspace, so that they are the same in every session."""

MAX_PATH_LENGTH = 1024
MAX_FILE_BYTES = 256 << 10
"""The most that an agent can read or write in one step."""

_POLICY_ERRORS = {
    errno.EACCES,
    errno.EEXIST,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.ENOTEMPTY,
}


class WorkspaceFiles:
    def __init__(self, root: Path, owner: tuple[int, int]) -> None:
        self.root = root
        self._owner = owner

    def real_name(self, text: str) -> str:
        """Undo SHOWN_ROOT at the start of a path."""
        shown = text == SHOWN_ROOT or text.startswith(f"{SHOWN_ROOT}/")
        return f"{self.root}{text.removeprefix(SHOWN_ROOT)}" if shown else text

    def resolve(self, path: str) -> Path:
        """Follow a path's links, and refuse it unless it ends inside the workspace."""
        if "\0" in path or len(path) > MAX_PATH_LENGTH:
            raise PolicyMistake(f"a path has no NUL, and at most {MAX_PATH_LENGTH:,} characters")
        with blame(path):
            resolved = _real_path(os.path.join(self.root, self.real_name(path)))
        if not resolved.is_relative_to(self.root):
            raise PolicyMistake(f'"{path:.200}" is outside the workspace')
        return resolved

    def read(self, path: str, limit: int) -> bytes:
        """Give up to `limit` bytes of a file, or of a folder's listing."""
        resolved = self.resolve(path)
        with blame(path):
            mode = resolved.lstat().st_mode
            if stat.S_ISDIR(mode):
                with os.scandir(resolved) as entries:
                    names = (e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries)
                    return os.fsencode("\n".join(sorted(names)))[:limit]
            if not stat.S_ISREG(mode):
                raise PolicyMistake(f'"{path:.200}" is not a regular file')
            with resolved.open("rb") as file:
                return file.read(limit)

    def write(self, path: str, content: bytes) -> None:
        """Replace a file whole, so that a full disk leaves it as it was."""
        resolved = self.resolve(path)
        with blame(path):
            if resolved.is_dir() or path.endswith("/"):
                raise PolicyMistake(f'"{path:.200}" is a folder; name a file')
            self.make_parents(resolved)
            executable = resolved.exists() and resolved.stat().st_mode & stat.S_IXUSR
            descriptor, draft = tempfile.mkstemp(dir=resolved.parent)
            try:
                with open(descriptor, "wb") as file:
                    file.write(content)
                    os.fchmod(descriptor, 0o755 if executable else 0o644)
                    os.fchown(descriptor, *self._owner)
                os.replace(draft, resolved)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft)

    def make_parents(self, resolved: Path) -> None:
        for parent in reversed(resolved.parents):
            if parent.is_relative_to(self.root) and not parent.exists():
                parent.mkdir()
                os.chown(parent, *self._owner)


@contextmanager
def blame(path: str) -> Iterator[None]:
    """Tell a bad path, which is the policy's mistake, from a bad disk, which is ours."""
    try:
        yield
    except OSError as error:
        if error.errno in _POLICY_ERRORS:
            raise PolicyMistake(f'"{path:.200}": {error.strerror}') from None
        raise Unavailable(f"the workspace's disk failed: {error.strerror}") from None


def _real_path(path: str) -> Path:
    """Resolve a path whose last parts may not exist yet.

    The kernel does the resolving. `os.path.realpath` gives up in silence on a loop or a very long
    chain of links, and returns a path that still leads elsewhere.
    """
    missing: list[str] = []
    while True:
        try:
            descriptor = os.open(path, os.O_PATH)
            break
        except FileNotFoundError:
            path, name = os.path.split(path.rstrip("/"))
            if name == "..":
                raise
            missing.insert(0, name)
    try:
        return Path(os.readlink(f"/proc/self/fd/{descriptor}"), *missing)
    finally:
        os.close(descriptor)
