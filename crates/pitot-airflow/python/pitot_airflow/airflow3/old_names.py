"""Where Airflow 2 kept things, and what stands for each now: its new place, or a function that makes it."""

from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

from .. import find

OPERATORS = "airflow.providers.standard.operators"
SENSORS = "airflow.providers.standard.sensors"
SQL = "airflow.providers.common.sql"
EMPTY = f"{OPERATORS}.empty:EmptyOperator"
ASSETS = "airflow.sdk.definitions.asset"


def days_ago(n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    today = datetime.now(timezone.utc).replace(hour=hour, minute=minute, second=second, microsecond=microsecond)
    return today - timedelta(days=n)


def sql_operator(name: str, connection: str) -> Callable[[], type]:
    def make() -> type:
        base = find(f"{SQL}.operators.sql:SQLExecuteQueryOperator")

        def __init__(self: Any, **named: Any) -> None:
            argument = f"{connection}_conn_id"
            inherited = (named.get("default_args") or {}).get(argument, f"{connection}_default")
            base.__init__(self, conn_id=named.pop(argument, inherited), **named)

        made: type = type(base)(name, (base,), {"__init__": __init__, "__module__": base.__module__})
        return made

    return make


def dataset_or_time_schedule(*, timetable: Any, datasets: Any) -> Any:
    name = "AssetOrTimeSchedule"
    return find(f"airflow.sdk:{name}", f"airflow.timetables.assets:{name}")(timetable=timetable, assets=datasets)


def sub_dag_operator(**named: Any) -> None:
    raise TypeError("Airflow 3 has no SubDagOperator")


def moved(module: str, *names: str) -> dict[str, Any]:
    return {name: f"{module}:{name}" for name in names}


PYTHON = moved(
    f"{OPERATORS}.python", "PythonOperator", "BranchPythonOperator", "ShortCircuitOperator", "PythonVirtualenvOperator"
)
DUMMY = {"DummyOperator": EMPTY, "EmptyOperator": EMPTY}
SUB_DAG = {"SubDagOperator": lambda: sub_dag_operator}
SIMPLE_HTTP = {"SimpleHttpOperator": "airflow.providers.http.operators.http:HttpOperator"}
POSTGRES = {"PostgresOperator": sql_operator("PostgresOperator", "postgres")}
MYSQL = {"MySqlOperator": sql_operator("MySqlOperator", "mysql")}
SQLITE = {"SqliteOperator": sql_operator("SqliteOperator", "sqlite")}
S3_SENSOR = moved("airflow.providers.amazon.aws.sensors.s3", "S3KeySensor")
SQL_SENSOR = moved(f"{SQL}.sensors.sql", "SqlSensor")
EMAIL = moved("airflow.providers.smtp.operators.smtp", "EmailOperator")
SQL_OPERATORS = [
    "BaseSQLOperator",
    "BranchSQLOperator",
    *(f"SQL{kind}CheckOperator" for kind in ("", "Column", "Interval", "Table", "Threshold", "Value")),
]
DATASETS = {f"Dataset{end}": f"{ASSETS}:Asset{end}" for end in ("", "Alias", "All", "Any")}

OLD_NAMES: dict[str, dict[str, Any]] = {
    "airflow.contrib.sensors.file_sensor": moved(f"{SENSORS}.filesystem", "FileSensor"),
    "airflow.contrib.sensors.python_sensor": moved(f"{SENSORS}.python", "PythonSensor"),
    "airflow.contrib.sensors.weekday_sensor": moved(f"{SENSORS}.weekday", "DayOfWeekSensor"),
    "airflow.datasets": DATASETS,
    "airflow.datasets.metadata": moved(f"{ASSETS}.metadata", "Metadata"),
    "airflow.hooks.S3_hook": moved("airflow.providers.amazon.aws.hooks.s3", "S3Hook"),
    "airflow.hooks.base_hook": {"BaseHook": "airflow.sdk:BaseHook airflow.hooks.base:BaseHook"},
    "airflow.hooks.http_hook": moved("airflow.providers.http.hooks.http", "HttpHook"),
    "airflow.hooks.mysql_hook": moved("airflow.providers.mysql.hooks.mysql", "MySqlHook"),
    "airflow.hooks.postgres_hook": moved("airflow.providers.postgres.hooks.postgres", "PostgresHook"),
    "airflow.operators.bash_operator": moved(f"{OPERATORS}.bash", "BashOperator"),
    "airflow.operators.branch_operator": moved(f"{OPERATORS}.branch", "BaseBranchOperator"),
    "airflow.operators.dagrun_operator": moved(f"{OPERATORS}.trigger_dagrun", "TriggerDagRunOperator"),
    "airflow.operators.dummy": DUMMY,
    "airflow.operators.dummy_operator": DUMMY,
    "airflow.operators.email": EMAIL,
    "airflow.operators.email_operator": EMAIL,
    "airflow.operators.http_operator": SIMPLE_HTTP,
    "airflow.operators.latest_only_operator": moved(f"{OPERATORS}.latest_only", "LatestOnlyOperator"),
    "airflow.operators.mysql_operator": MYSQL,
    "airflow.operators.postgres_operator": POSTGRES,
    "airflow.operators.python_operator": PYTHON,
    "airflow.operators.sql": moved(f"{SQL}.operators.sql", *SQL_OPERATORS),
    "airflow.operators.sqlite_operator": SQLITE,
    "airflow.operators.subdag": SUB_DAG,
    "airflow.operators.subdag_operator": SUB_DAG,
    "airflow.providers.amazon.aws.sensors.s3_key": S3_SENSOR,
    "airflow.providers.http.operators.http": SIMPLE_HTTP,
    "airflow.providers.mysql.operators.mysql": MYSQL,
    "airflow.providers.postgres.operators.postgres": POSTGRES,
    "airflow.providers.sqlite.operators.sqlite": SQLITE,
    "airflow.sensors.base_sensor_operator": moved("airflow.sdk.bases.sensor", "BaseSensorOperator"),
    "airflow.sensors.date_time_sensor": moved(f"{SENSORS}.date_time", "DateTimeSensor"),
    "airflow.sensors.external_task_sensor": moved(
        f"{SENSORS}.external_task", "ExternalTaskSensor", "ExternalTaskMarker"
    ),
    "airflow.sensors.http_sensor": moved("airflow.providers.http.sensors.http", "HttpSensor"),
    "airflow.sensors.s3_key_sensor": S3_SENSOR,
    "airflow.sensors.sql": SQL_SENSOR,
    "airflow.sensors.sql_sensor": SQL_SENSOR,
    "airflow.sensors.time_delta_sensor": moved(f"{SENSORS}.time_delta", "TimeDeltaSensor"),
    "airflow.timetables.datasets": {"DatasetOrTimeSchedule": lambda: dataset_or_time_schedule},
    "airflow.utils.dates": {"days_ago": lambda: days_ago},
    "airflow.utils.decorators": {"apply_defaults": lambda: lambda function: function},
    "airflow.utils.helpers": moved("airflow.sdk", "chain", "cross_downstream"),
    "airflow.utils.operator_helpers": moved("airflow.sdk.execution_time.context", "context_to_airflow_vars"),
}
