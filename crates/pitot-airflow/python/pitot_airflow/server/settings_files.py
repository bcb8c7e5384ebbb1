"""Notices edits of what the server itself has read: plugins, local settings, airflow.cfg and installed packages."""

import os
import sys

from ..own_code import PACKAGE_FOLDERS, own_files

Stamp = tuple[int, int, int] | None
PACKAGE_RECORDS = (".dist-info", ".egg-info", ".pth")


def stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns


def installed() -> set[tuple[str, Stamp]]:
    """Returns the records of the installed packages. Each installation of a package writes its record anew."""
    entries = (entry for folder in filter(os.path.isdir, PACKAGE_FOLDERS) for entry in os.scandir(folder))
    return {(entry.path, stamp(entry.path)) for entry in entries if entry.name.endswith(PACKAGE_RECORDS)}


class SettingsFiles:
    """Make this once Airflow's settings have been imported, and before its plugins are."""

    def __init__(self) -> None:
        from airflow import settings

        self.roots = [settings.PLUGINS_FOLDER, os.path.join(settings.AIRFLOW_HOME, "config")]
        self.folders, self.found = self.walk()
        self.package_folders = list(map(stamp, PACKAGE_FOLDERS))
        self.packages = installed()
        self.read = set(filter(os.path.isfile, [os.environ.get("AIRFLOW_CONFIG", "")]))
        self.files = {path: stamp(path) for path in self.found | self.read}

    def walk(self) -> tuple[dict[str, Stamp], set[str]]:
        """Returns the folders with their stamps, and the Python files in them."""
        folders = {root: stamp(root) for root in self.roots}
        files: set[str] = set()
        for root in self.roots:
            for folder, below, names in os.walk(root):
                below[:] = [name for name in below if not name.startswith(".") and name != "__pycache__"]
                folders[folder] = stamp(folder)
                files.update(os.path.join(folder, name) for name in names if name.endswith(".py"))
        return folders, files

    def note_imports(self) -> set[str]:
        """Watches the team's modules that this process has imported. Returns what a DAG file depends on through it."""
        self.read |= own_files(list(sys.modules.values()))
        self.files.update({path: stamp(path) for path in self.read - self.files.keys()})
        return self.read | set(filter(os.path.isdir, [*self.roots, *PACKAGE_FOLDERS]))

    def have_packages_changed(self) -> bool:
        earlier = self.package_folders
        self.package_folders = list(map(stamp, PACKAGE_FOLDERS))
        return self.package_folders != earlier and installed() != self.packages

    def have_changed(self) -> bool:
        if self.have_packages_changed():
            return True
        if any(stamp(path) != earlier for path, earlier in self.files.items()):
            return True
        if all(stamp(folder) == earlier for folder, earlier in self.folders.items()):
            return False
        self.folders, found = self.walk()
        return found != self.found
