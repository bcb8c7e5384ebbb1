//! Each callback runs once, whether its task ran natively or in Python.

use super::support::*;

#[tokio::test]
async fn callbacks_do_not_prevent_translation_and_run_once() {
    let code = "
import os
from airflow.providers.standard.sensors.filesystem import FileSensor
def tell(kind):
    return lambda context: note(kind, context['ti'].task_id, context['ti'].try_number, context['ds'], bool(context.get('exception')))
callbacks = {f'on_{kind}_callback': tell(kind) for kind in ['success', 'failure', 'retry', 'skipped']}
with DAG('d', default_args={'retries': 1, 'retry_delay': timedelta(), **callbacks},
         on_failure_callback=lambda context: note('run', context['run_id'], context['reason'], context['ti'].state.value)):
    BashOperator(task_id='works', bash_command='true')
    BashOperator(task_id='breaks', bash_command='false')
    BashOperator(task_id='skips', bash_command='exit 99')
    FileSensor(task_id='waits', filepath='$ROOT/never', timeout=0.2, poke_interval=0.1)
    PythonOperator(task_id='py_works', python_callable=lambda: 1)
    PythonOperator(task_id='py_breaks', python_callable=lambda: 1 / 0)
    PythonOperator(task_id='py_dies', python_callable=lambda: os._exit(1), retries=0)
with DAG('last', on_success_callback=[lambda context: 1 / 0, lambda context: note('the end')]):
    EmptyOperator(task_id='t')
";
    let pitot = project(code).start().await;
    let kinds = plans(&pitot, "d").await;
    assert_eq!([&kinds["works"], &kinds["waits"]], ["bash", "wait_file"]);

    pitot.run_once("d").await;
    pitot.wait_for_lines("out", 10).await;
    pitot.run_once("last").await;

    let expected = [
        "failure breaks 2 2026-03-01 True",
        "failure py_breaks 2 2026-03-01 True",
        "failure py_dies 1 2026-03-01 True",
        "failure waits 1 2026-03-01 True",
        "retry breaks 1 2026-03-01 True",
        "retry py_breaks 1 2026-03-01 True",
        "run r task_failure failed",
        "skipped skips 1 2026-03-01 False",
        "success py_works 1 2026-03-01 False",
        "success works 1 2026-03-01 False",
        "the end",
    ];
    assert_eq!(sorted(pitot.wait_for_lines("out", 11).await), expected);
}
