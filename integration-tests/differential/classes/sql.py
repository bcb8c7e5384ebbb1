"""Draws a SqlSensor, with its table and connection."""

from collections.abc import Callable
from typing import Any

from ..case import DS, Case
from . import common

# The first cells that each database can give. Python's driver decides which of them are true.
EVERYWHERE = ("0", "1", "-1", "0.0", "0.001", "null", "''", "'0'", "'false'", "' '", "1 = 2", "0, 1", "1 where 1 = 2")
CELLS = {
    "postgres": (
        *("interval '0'", "interval '1 day'", "'{}'::int[]", "array[0]", "'{}'::jsonb", "'[0]'::json", "'0'::jsonb"),
        *(
            "'null'::jsonb",
            "''::bytea",
            "time '00:00'",
            "date '1970-01-01'",
            "'NaN'::float",
            "0::money",
            "0.00::numeric",
        ),
    ),
    "mysql": ("time '00:00'", "date '1970-01-01'", "cast(0 as decimal(5, 2))", "b'0'", "x''", "json_array()"),
    "sqlite": ("x''", "x'00'", "json('[]')"),
}
EXTRAS: dict[str, dict[str, Any]] = {
    "postgres": {
        "sslmode": "disable",
        "connect_timeout": 30,
        "application_name": "differential",
        "options": "-c timezone=Asia/Tokyo",
        "keepalives_idle": 30,
    },
    "mysql": {"charset": "utf8mb4"},
    "sqlite": {},
}
SETTINGS_SHOW = "select current_setting('timezone') = 'Asia/Tokyo'"
ERRORS = ("select * from no_such_table", "select no_such_column", "select (", "select no_such_function()")


def draw(case: Case) -> None:
    defers = case.chance(0.15)
    common.sensor(case, defers=defers)
    arguments = case.arguments
    if defers or case.situation == "overdue":
        arguments |= {"deferrable": defers, "soft_fail": False}
        case.expected = "failed" if case.expected == "skipped" else case.expected
    conn_type = case.pick(*case.world.databases)
    fields = case.world.database(conn_type, case.place)
    arguments["conn_id"] = case.connect(conn_type=conn_type, extra=case.some(EXTRAS[conn_type], 0.3), **fields)
    table = case.place
    create = f"create table {table} (day date, name varchar(20), amount integer)"
    case.before.append(lambda: case.world.execute(conn_type, table, create))
    case.when_met(lambda: case.world.execute(conn_type, table, f"insert into {table} values ('{DS}', 'a b', 7)"))
    if case.situation == "error":
        query = case.pick(*ERRORS)
    elif case.situation == "retry":
        query = f"select count(*) from {table}{{{{ '_missing' if ti.try_number == 1 else '' }}}}"
    elif case.situation in ("met", "never") and case.chance(0.5):
        cell = case.pick(*EVERYWHERE, *CELLS[conn_type])
        query = SETTINGS_SHOW if conn_type == "postgres" and case.chance(0.15) else f"select {cell}"
        arguments["timeout"] = 1
        case.expected = None
    else:
        query = f"select {case.pick('count(*)', 'name', 'max(day)')} from {table} where {condition(case, conn_type)}"
    query = case.pick("", "", "-- What has come\n") + query + case.pick("", "", ";", "\n")
    if case.chance(0.15):
        case.side_files[f"{table}.sql"] = query
        query = f"{table}.sql"
    is_plain = "{" not in query and not query.endswith(".sql") and "parameters" not in arguments
    arguments["sql"] = case.output(query) if is_plain and case.chance(0.15) else query


def condition(case: Case, conn_type: str) -> str:
    """Returns a condition that the table's one row meets."""
    column, value = case.pick(("day", DS), ("name", "a b"), ("amount", 7))
    if case.chance(0.4):
        given = value if isinstance(value, int) and case.chance(0.6) else case.spell(str(value), "text template")
        is_named = case.chance(0.5)
        case.arguments["parameters"] = {"wanted": given} if is_named else [given]
        marks = ("?", ":wanted") if conn_type == "sqlite" else ("%s", "%(wanted)s")
        if case.chance(0.15):
            # The marks of another driver are an error in Airflow.
            case.expected = None
            case.must_stay_in_python = True
            marks = ("%s", "%(wanted)s") if conn_type == "sqlite" else ("?", ":wanted")
        return f"{column} = {marks[is_named]}" + case.pick("", " and name like 'a%%'")
    forms: list[Callable[[], str]] = [
        lambda: f"{column} = '{{{{ {case.expression(value)} }}}}'",
        lambda: f"amount = {{{{ {case.expression(case.pick(7, '7', 7.0))} }}}}",
        lambda: f"amount in ({{{{ {case.expression([6, 7])} | join(', ') }}}})",
        lambda: f"name like '%{{{{ {case.expression('a_b')} }}}}%'",
        lambda: f"name <> '{{{{ {case.expression(None)} }}}}'",
        lambda: f"{{{{ {case.expression('amount')} }}}} = 7",
        lambda: "day = '{{ ds }}' and name like 'a%'",
    ]
    return case.pick(*forms)()
