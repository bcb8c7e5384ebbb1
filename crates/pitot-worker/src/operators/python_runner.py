"""Calls one function for a `python` task, and writes what it returns to $PITOT_OUTPUT."""

import sys

# The working folder, whose files must not stand in for the standard library here.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib.machinery
import importlib.util
import json
import logging
import os
import types


class Refusal(Exception):
    """A problem that a traceback would not help with."""


def load(path: str) -> types.ModuleType:
    sys.path.insert(0, os.path.dirname(path))
    name = os.path.splitext(os.path.basename(path))[0]
    if name in sys.modules:
        name = "pitot_task_" + name
    loader = importlib.machinery.SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec, "there is one whenever the loader is given"
    module = importlib.util.module_from_spec(spec)
    # Pickle and dataclasses look a module up by its name.
    sys.modules[name] = module
    loader.exec_module(module)
    return module


def call(file: str, function: str, args: "list[object]", kwargs: "dict[str, object]") -> object:
    sys.argv = [file]
    target = getattr(load(file), function, None)
    if not callable(target):
        raise Refusal(f"{os.path.basename(file)} has no function {function}")
    result = target(*args, **kwargs)
    if isinstance(result, types.CoroutineType):
        import asyncio

        return asyncio.run(result)
    return result


def as_text(value: object) -> str:
    import datetime

    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}")


def write_output(path: str, value: object) -> None:
    try:
        encoded = json.dumps(value, default=as_text, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"the return value cannot be written as JSON: {error}") from None
    with open(path, "wb") as output:
        output.write(encoded)


def report(error: Exception) -> None:
    """Prints the traceback, less this file's frames, so that its last line names the error."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith("<"):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    print(text, file=sys.stderr)
    if type(error).__name__ not in text.splitlines()[-1]:
        first_line = str(error).strip().partition("\n")[0]
        print(f"{type(error).__name__}: {first_line}", file=sys.stderr)


def main() -> None:
    if os.environ.get("PYTHONSAFEPATH") == "pitot":
        del os.environ["PYTHONSAFEPATH"]
    output_path = os.environ["PITOT_OUTPUT"]
    # As in Airflow, INFO reaches the task's log. No handler is added, so the file's own basicConfig still works.
    logging.root.setLevel(logging.INFO)
    if logging.lastResort:
        logging.lastResort.setLevel(logging.INFO)
    with open(sys.argv[1], encoding="utf-8") as request:
        arguments = json.load(request)
    try:
        result = call(**arguments)
        if result is not None:
            write_output(output_path, result)
    except Refusal as refusal:
        sys.exit(str(refusal))
    except Exception as error:
        report(error)
        sys.exit(1)


main()
