"""XComs, mapping, branching and datasets. Each task checks what it is given."""

import copy
import math
import multiprocessing
from datetime import datetime, timezone
from decimal import Decimal

from airflow import DAG
from airflow.datasets import Dataset, DatasetAlias, expand_alias_to_datasets
from airflow.datasets.metadata import Metadata
from airflow.decorators import task, task_group
from airflow.hooks.base import BaseHook
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator

USUAL = {"start_date": datetime(2026, 1, 1), "schedule": None}
TYPED = {"pair": [1, 2], "price": Decimal("1.10"), "at": datetime(2026, 3, 1, tzinfo=timezone.utc), "huge": 2**70}


def same(found, expected):
    assert found == expected, f"{found!r} is not {expected!r}"


def read_often(key):
    return {Variable.get(key) for _ in range(10)}


with DAG("xcoms", **USUAL):

    @task(multiple_outputs=True)
    def typed(ti):
        ti.xcom_push("batch", 1)
        ti.xcom_push("tuple", (1, 2))
        ti.xcom_push("nan", math.nan)
        return TYPED

    @task
    def later(ti):
        ti.xcom_push("batch", 2)

    @task
    def check(whole, price, shell, ti, dag_run):
        same([whole, price, shell], [TYPED, Decimal("1.10"), "from bash"])
        same(ti.xcom_pull(key="tuple"), (1, 2))
        assert math.isnan(ti.xcom_pull(key="nan"))
        same(ti.xcom_pull(key="batch"), 2)
        same(list(ti.xcom_pull(["later", "typed"], key="batch")), [2, 1])
        same(ti.xcom_pull("later", default="nothing"), "nothing")
        states = {one.task_id: one.state for one in dag_run.get_task_instances() if one.task_id != "secrets"}
        same(states, {"typed": "success", "later": "success", "shell": "success", "check": "running", "end": None})
        same(dag_run.get_task_instance("shell").operator, "BashOperator")

    @task
    def secrets():
        Variable.set("mark", {"n": 1}, serialize_json=True)
        Variable.update("mark", "7")
        same(Variable.setdefault("mark", "8"), "7")
        same(Variable.get("absent", default_var="default"), "default")
        with multiprocessing.get_context("fork").Pool(3) as pool:
            Variable.set("other", "9")
            same(pool.map(read_often, ["mark", "other", "mark"]), [{"7"}, {"9"}, {"7"}])
            # A worker with Airflow's handler of SIGTERM can miss the signal by which the pool would end it.
            pool.close()
            pool.join()
        same(Variable.delete("other"), 1)
        try:
            Variable.get("other")
        except KeyError:
            connection = BaseHook.get_connection("dwh")
            print("the password is", connection.password)
            return connection.host

    values = typed()
    shell = BashOperator(task_id="shell", bash_command="echo from bash")
    values >> later() >> check(values, values["price"], shell.output) >> EmptyOperator(task_id="end")
    secrets()

with DAG("mapping", **USUAL):

    @task
    def numbers():
        return [1, 2, 3]

    @task
    def add(x, y):
        return x + y

    @task
    def total(values, expected):
        same([list(values), list(copy.deepcopy(values))], [expected, expected])
        same([len(values), values[-1]], [len(expected), expected[-1]])

    @task.short_circuit
    def is_odd(x):
        return x % 2

    @task.branch
    def choose(x):
        return "each.small" if x < 2 else "each.large"

    @task_group
    def each(x):
        is_odd(x) >> add.override(task_id="odd")(x, 100)
        choose(x) >> [EmptyOperator(task_id="small"), add.override(task_id="large")(x, 0)]

    found = numbers()
    sums = add.expand(x=found, y=[10, 20])
    total(add.override(task_id="again").partial(y=1).expand(x=sums), [12, 22, 13, 23, 14, 24])
    zipped = found.zip(found).map(lambda pair: {"x": pair[0], "y": pair[1]})
    total.override(task_id="doubled")(add.override(task_id="zipped").expand_kwargs(zipped), [2, 4, 6])
    each.expand(x=found)

with DAG("branching", **USUAL) as branching:

    @task.branch
    def pick():
        return "left"

    @task.short_circuit
    def stop():
        return False

    @task
    def prepare():
        return "cluster"

    @task
    def clean_up(name):
        same(name, "cluster")

    join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
    pick() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")] >> join
    made = prepare()
    far = EmptyOperator(task_id="far", trigger_rule="all_done")
    made >> stop() >> EmptyOperator(task_id="near") >> far >> clean_up(made).as_teardown(setups=made)

ORDERS = Dataset("s3://lake/orders", extra={"team": "shop"})
LATEST = DatasetAlias("latest")

with DAG("producer", **USUAL):

    @task(outlets=[ORDERS, LATEST])
    def produce(outlet_events):
        outlet_events[LATEST].add(Dataset("s3://lake/day1"), extra={"day": 1})
        yield Metadata(ORDERS, {"rows": 3})

    produce()

with DAG("consumer", start_date=datetime(2026, 1, 1), schedule=[ORDERS]):

    @task(inlets=[ORDERS, LATEST])
    def consume(triggering_dataset_events, inlet_events, dag_run):
        same([dag_run.run_type, list(triggering_dataset_events)], ["dataset_triggered", [ORDERS.uri]])
        same(dag_run.run_id.rpartition("_")[0], f"dataset_triggered__{dag_run.logical_date.isoformat()}")
        [event] = triggering_dataset_events[ORDERS.uri]
        same([event.extra, event.dataset.extra, event.source_task_id], [{"rows": 3}, {"team": "shop"}, "produce"])
        same([event.source_dag_run.run_id, event.source_task_instance.state], ["r", "success"])
        same([len(inlet_events[ORDERS]), inlet_events[ORDERS][-1].extra], [1, {"rows": 3}])
        [aliased] = inlet_events[LATEST]
        same([aliased.extra, aliased.dataset.uri], [{"day": 1}, "s3://lake/day1"])
        same([alias.name for alias in aliased.source_aliases], ["latest"])

    consume()

with DAG("follower", start_date=datetime(2026, 1, 1), schedule=[LATEST]):

    @task
    def follow(triggering_dataset_events):
        same(list(triggering_dataset_events), ["s3://lake/day1"])
        same(expand_alias_to_datasets(LATEST), [Dataset("s3://lake/day1")])

    follow()
