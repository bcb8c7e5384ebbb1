"""Draws a FileSensor, with its files and connection."""

from ..case import DS, Case
from . import common

# Each entry has what is sought, a file that meets it, and a file or folder that nearly does.
PATTERNS = (
    (f"in/{DS}.csv", f"in/{DS}.csv", f"in/{DS}.csv.tmp"),
    ("in/*.csv", "in/a b.csv", "in/.hidden.csv"),
    ("in/*.csv", "in/folder.csv/deep/x", "in/empty.csv/"),
    ("in/.*", "in/.done", "in/done"),
    ("in", "in/.done", "in/empty/"),
    ("in/", "in/export.tmp", "in/empty/"),
    ("in/2026*", "in/2026-03/part", "in/2026-04/"),
    ("in/part-[0-9]?.gz", "in/part-1x.gz", "in/part-x1.gz"),
    ("in/[!a]*", "in/b", "in/a"),
    ("in/{a,b}.csv", "in/{a,b}.csv", "in/a.csv"),
    ("in/**/x.csv", "in/one/x.csv", "in/.one/x.csv"),
    ("in/../größe", "größe", "in/größe"),
)
RECURSIVE = (("in/**/x.csv", "in/x.csv", "in/y.csv"), ("in/**/x.csv", "in/a/b/x.csv", "in/.a/x.csv"))
NOT_RECURSIVE = (("in/**/x.csv", "in/a/x.csv", "in/a/b/x.csv"),)


def draw(case: Case) -> None:
    defers = case.chance(0.2)
    common.sensor(case, "error", "retry", defers=defers)
    is_recursive = case.chance(0.3)
    case.arguments |= {"deferrable": defers, "recursive": is_recursive}
    sought, meeting, near = case.pick(*PATTERNS, *(RECURSIVE if is_recursive else NOT_RECURSIVE))
    case.before.append(lambda: case.world.write(f"{case.folder}/{near}"))
    case.when_met(lambda: case.world.write(f"{case.folder}/{meeting}"))
    path = f"{case.folder}/{sought}"
    if case.chance(0.4):
        case.arguments["fs_conn_id"] = case.connect(conn_type="fs", extra={"path": case.folder + case.pick("", "/")})
        path = case.pick(path, sought, sought)
    is_odd = case.situation == "never" and case.chance(0.3)
    case.arguments["filepath"] = case.odd_output() if is_odd else case.spell(path)
