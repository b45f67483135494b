"""Keeps templates, and clean workspaces made from them, ready for the next episode."""

import logging
import os
import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path

from envwire_envs.git.blueprints import Blueprint
from envwire_envs.git.forking import copy_changes
from envwire_envs.git.restoring import Stamps, restore, shows_every_write
from envwire_envs.git.templates import Template, build_template
from envwire_envs.sandbox import remove_folder

# What no episode is using is dropped, oldest first, beyond either of these.
MAX_TEMPLATES = 128
MAX_SPARE_BYTES = 4 << 30

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Workspace:
    folder: Path
    blueprint: Blueprint | None
    template: Template
    stamps: Stamps


@dataclass
class _Shelf:
    building: threading.Lock = field(default_factory=threading.Lock)
    template: Template | None = None
    users: int = 0


class Depot:
    """Thread-safe. It keeps at most `max_spares` workspaces that are not in use."""

    def __init__(self, folder: Path, owner: tuple[int, int], max_spares: int) -> None:
        self.owner = owner
        self._folder = folder
        self._max_spares = max_spares
        self._trusts_stamps = shows_every_write(folder)
        self._lock = threading.Lock()
        self._shelves: OrderedDict[Blueprint | None, _Shelf] = OrderedDict()
        self._spares: list[Workspace] = []

    def hold(self, blueprint: Blueprint | None) -> Template:
        """Build a template if need be, and keep it until `release`."""
        with self._lock:
            shelf = self._shelves.setdefault(blueprint, _Shelf())
            shelf.users += 1
            self._shelves.move_to_end(blueprint)
        folder = self._new_path("template")
        try:
            with shelf.building:
                if not shelf.template:
                    folder.mkdir(0o700)
                    shelf.template = build_template(blueprint, folder)
                return shelf.template
        except BaseException:
            remove_folder(folder)
            self.release(blueprint)
            raise

    def release(self, blueprint: Blueprint | None) -> None:
        with self._lock:
            self._shelves[blueprint].users -= 1
            excess = self._take_excess()
        for folder in excess:
            remove_folder(folder)

    def check_out(self, blueprint: Blueprint | None) -> Workspace:
        """Give a workspace that equals the template, at a path that no episode has had before."""
        template = self.hold(blueprint)
        with self._lock:
            spare = next((w for w in reversed(self._spares) if w.template is template), None)
            if spare:
                self._spares.remove(spare)
        workspace = spare or Workspace(self._new_path("session"), blueprint, template, {})
        try:
            if spare:
                spare.folder = spare.folder.rename(self._new_path("session"))
            else:
                workspace.folder.mkdir()
                os.chown(workspace.folder, *self.owner)
                restore(workspace.folder, template, workspace.stamps, self.owner)
        except BaseException:
            remove_folder(workspace.folder)
            self.release(blueprint)
            raise
        return workspace

    def copy(self, original: Workspace) -> Workspace:
        """Check out a workspace that equals one in use. Raises Uncopyable or OSError."""
        copy = self.check_out(original.blueprint)
        try:
            untouched = original.stamps if self._trusts_stamps else {}
            copy_changes(str(original.folder), str(copy.folder), untouched, self.owner)
        except BaseException:
            self.check_in(copy)
            raise
        return copy

    def check_in(self, workspace: Workspace) -> None:
        """Undo all that an episode did, and keep the result as a spare."""
        if not self._trusts_stamps:
            workspace.stamps.clear()
        try:
            restore(workspace.folder, workspace.template, workspace.stamps, self.owner)
            workspace.folder = workspace.folder.rename(self._new_path("spare"))
        except OSError as error:
            _log.warning("a workspace could not be restored, and was removed: %s", error)
            remove_folder(workspace.folder)
        else:
            with self._lock:
                self._spares.append(workspace)
        finally:
            self.release(workspace.blueprint)

    def _take_excess(self) -> list[Path]:
        unused = [key for key, shelf in self._shelves.items() if not shelf.users]
        templates = [self._shelves[key].template for key in unused]
        size = sum(t.checkout_bytes + t.object_bytes for t in templates if t)
        size += sum(spare.template.checkout_bytes for spare in self._spares)

        excess = []
        while self._spares and (len(self._spares) > self._max_spares or size > MAX_SPARE_BYTES):
            spare = self._spares.pop(0)
            size -= spare.template.checkout_bytes
            excess.append(spare.folder)
        for key, template in zip(unused, templates, strict=True):
            if len(self._shelves) <= MAX_TEMPLATES and size <= MAX_SPARE_BYTES:
                break
            del self._shelves[key]
            if template:
                size -= template.checkout_bytes + template.object_bytes
                excess += [
                    template.folder,
                    *(w.folder for w in self._spares if w.template is template),
                ]
                self._spares = [w for w in self._spares if w.template is not template]
        return excess

    def _new_path(self, kind: str) -> Path:
        return self._folder / f"{kind}-{secrets.token_hex(8)}"
