"""Records python.jsonl again: renders each of its templates with Jinja, pendulum and dateutil, as Airflow does.

Run it in this folder after `pip install jinja2 pendulum python-dateutil`. To add a case, add a line with a `template`.
"""

import datetime
import json
from pathlib import Path
from types import SimpleNamespace

import dateutil.parser
import dateutil.relativedelta
import dateutil.tz
import pendulum
from jinja2 import StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

DATES = ["2024-02-29T00:00:00Z", "2025-03-30T00:30:09.123456Z", "2025-10-26T01:30:00Z", "2024-12-31T23:30:00Z"]
CONTEXT = json.loads(Path("templates.jsonl").read_text().splitlines()[0])["context"]

environment = SandboxedEnvironment(undefined=StrictUndefined, extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
environment.filters.update(ds=lambda date: date.strftime("%Y-%m-%d"), ts=lambda date: date.isoformat())
macros = SimpleNamespace(datetime=datetime.datetime, timedelta=datetime.timedelta, dateutil=dateutil, json=json)


def render(template: str, date: str) -> str | None:
    moment = pendulum.instance(datetime.datetime.fromisoformat(date)).in_timezone("UTC")
    params = json.loads(json.dumps({**CONTEXT["params"], **CONTEXT["conf"]}))
    try:
        return environment.from_string(template).render(logical_date=moment, params=params, macros=macros)
    except Exception:
        return None


templates = [json.loads(line)["template"] for line in Path("python.jsonl").read_text().splitlines()]
with open("python.jsonl", "w") as out:
    for template in templates:
        rendered = {date: render(template, date) for date in (DATES if "logical_date" in template else DATES[:1])}
        print(json.dumps({"template": template, "rendered": rendered}, ensure_ascii=False), file=out)
