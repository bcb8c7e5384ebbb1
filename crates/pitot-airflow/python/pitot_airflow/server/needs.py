"""Reads from the text of a DAG file, and of the team's modules that it imports, which libraries it needs."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..own_code import is_library

# Only imports that are not indented are certain to run. The others are learned from the jobs that do run them.
IMPORT = re.compile(r"^(?:from +([\w.]+) +import +(\([^)]*\)|.*)|import +([\w., ]+))", re.MULTILINE)
ANY_IMPORT = re.compile(r"^[ \t]*(?:from +[\w.]+ +)?import +(\([^)]*\)|.*)", re.MULTILINE)
SETS_VARIABLE = re.compile(r"""environ(?:\[["'](\w+)["']\] *=[^=]|\.setdefault\(\s*["'](\w+)["'])""")
CHANGES_IMPORTS = re.compile(
    r"""environ(?:\[[^"'\n].*\] *=[^=]|\.update\(|\.setdefault\(\s*[^"'\s]| *\|=)|load_dotenv\("""
    r"|sys\.path *(?:\[.*\] *)?=[^=]|sys\.modules\[.*\] *=[^=]|patch_all\(|monkey_patch\("
)
# These find the first name in `a.b = c` anywhere, and in a call `a.b()` that a module makes only for its effect.
ASSIGNS_WITHIN = re.compile(r"^[ \t]*(\w+)(?:\.\w+|\[[^\]\n]*\])+ *[+|]?=[^=]", re.MULTILINE)
CALLS_WITHIN = re.compile(r"^(?!sys\.path\.|logging\.|warnings\.)(\w+)(?:\.\w+)+\(", re.MULTILINE)
PATCHES = re.compile(r"setattr\((?!self\b)|(?<![\w.])(?:mock\.)?patch[.(]|conf\.set\(")
MAX_MODULES = 1_000


@dataclass
class Needs:
    # The modules of libraries, Airflow included, in the order of their imports.
    libraries: dict[str, None] = field(default_factory=dict)
    variables_set: set[str] = field(default_factory=set)
    # Whether the code may change what importing a library does, so that it must import its libraries itself.
    prepares_imports: bool = False
    # Whether the code may change something that it has imported, which another file in its process would see.
    changes_modules: bool = False


@dataclass(frozen=True)
class Summary:
    """What one text says. A relative import keeps its dots."""

    # Each imported module, with the names that are taken from it.
    imports: list[tuple[str, list[str]]]
    variables_set: set[str]
    prepares_imports: bool
    changes_modules: bool


def summarize(text: str) -> Summary:
    imports: list[tuple[str, list[str]]] = []
    for module, names, modules in IMPORT.findall(text):
        imports += [(module, re.findall(r"\w+", names))] if module else []
        imports += [(part.split()[0], []) for part in modules.split(",") if part.strip()]
    settings = list(SETS_VARIABLE.finditer(text))
    imports_later = bool(settings and ANY_IMPORT.search(text, settings[0].end()))
    variables = {setting[1] or setting[2] for setting in settings}
    imported = set(re.findall(r"\w+", " ".join(ANY_IMPORT.findall(text))))
    changed = imported.intersection(ASSIGNS_WITHIN.findall(text) + CALLS_WITHIN.findall(text))
    prepares_imports = imports_later or bool(CHANGES_IMPORTS.search(text))
    return Summary(imports, variables, prepares_imports, bool(changed or PATCHES.search(text)))


@functools.lru_cache(maxsize=MAX_MODULES)
def summarize_file(path: str, changed_at: int) -> Summary:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return summarize(file.read())


@functools.lru_cache(maxsize=MAX_MODULES)
def is_installed(package: str) -> bool:
    """Returns whether a top-level name is a library's, and not the team's own or unknown."""
    if package in sys.stdlib_module_names and package in sys.modules:
        return True
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return False
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    return bool(places) and all(is_library(place) for place in places)


def needs_of(root: str, path: str, text: str) -> Needs:
    needs = Needs()
    seen = {path}

    def add(path: str, summary: Summary) -> None:
        needs.variables_set |= summary.variables_set
        needs.prepares_imports |= summary.prepares_imports
        needs.changes_modules |= summary.changes_modules
        for module, names in summary.imports:
            if not module.startswith(".") and is_installed(module.partition(".")[0]):
                needs.libraries[module] = None
                continue
            for file in files_of(module, names, root, os.path.dirname(path)):
                if file not in seen:
                    seen.add(file)
                    add(file, summarize_file(file, os.stat(file).st_ctime_ns))

    try:
        add(path, summarize(text))
    except (OSError, RecursionError):
        needs.prepares_imports = True
    return needs


def files_of(module: str, names: list[str], root: str, beside: str) -> Iterator[str]:
    """Yields the team's files that `from module import names` may run, for an importer in the folder `beside`."""
    parts = [part for part in module.split(".") if part]
    dots = len(module) - len(module.lstrip("."))
    own_path = [folder for folder in sys.path if not is_library(os.path.join(folder, ""))]
    for base in [os.path.normpath(os.path.join(beside, *[".."] * (dots - 1)))] if dots else [*own_path, root, beside]:
        stems = [os.path.join(base, *parts[:length]) for length in range(1, len(parts) + 1)]
        if stems and not os.path.isdir(stems[0]) and not os.path.isfile(f"{stems[0]}.py"):
            continue
        package = os.path.join(base, *parts)
        if os.path.isdir(package):
            stems += [os.path.join(package, name) for name in names]
        for stem in stems:
            yield from filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py")))
        return
