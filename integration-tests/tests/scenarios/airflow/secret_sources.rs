//! Airflow's files with HashiCorp Vault, and with a secrets backend in Airflow's own settings.

use pitot_integration_tests::{HashicorpVault, Pitot, PitotBuilder, StubHttp};
use serde_json::json;

use super::support::*;
use crate::scheduling::secrets::{MARKER, assert_clean, assert_folder_is_clean};

const TASKS: &str = "
from airflow.hooks.base import BaseHook
from airflow.providers.http.sensors.http import HttpSensor

with DAG('d', schedule=None):
    @task
    def read():
        note('asking')
        key = Variable.get('api_key', 'the default')
        note(key, BaseHook.get_connection('api').password)
        print('the key is', key)
        return key
    read() >> HttpSensor(task_id='native', http_conn_id='api', endpoint='ready')
";

async fn python_waits_for_vault(builder: PitotBuilder, imports: &str) {
    let Some(vault) = HashicorpVault::start().await else { return };
    let service = StubHttp::start();
    let key = format!("{MARKER}-key");
    let password = format!("{MARKER}-password");
    vault.set_variable("api_key", &key).await;
    let fields = json!({"conn_type": "http", "host": service.url(), "login": "etl", "password": password});
    vault.set_connection("api", fields).await;
    let pitot = builder
        .file("dags/main.py", &format!("{imports}{NOTE}{TASKS}"))
        .file("pitot.toml", &format!("[vault]\nurl = '{}'", vault.url()))
        .env("PITOT_VAULT_TOKEN", &vault.token().await)
        .env("PITOT_VAR_API_KEY", "of the environment")
        .start()
        .await;
    wait_for_tasks(&pitot, "d", &["native", "read"]).await;
    assert_eq!(plans(&pitot, "d").await["native"], "wait_http");

    vault.seal().await;
    pitot.begin("d", "r").await;
    pitot.wait_for_log("cannot read a secret for a Python task").await;
    vault.unseal().await;

    assert_succeeded(&pitot.ended("d", "r").await);
    assert_eq!(pitot.lines("out"), ["asking".to_owned(), format!("{key} {password}")]);
    assert!(service.requests()[0].header("authorization").is_some());
    assert_mentions(&pitot.logs("d", "r", "read").await, &["the key is ***"]);
    assert_clean("the XComs", &pitot.get(&pitot.task_path("d", "r", "read")).await.success().text);
    assert_folder_is_clean(&pitot.path("state"));
}

#[tokio::test]
async fn a_python_task_waits_for_vault_and_takes_no_default() {
    python_waits_for_vault(with_airflow(Pitot::builder()), "from airflow.sdk import DAG, Variable, task").await;
}

#[tokio::test]
async fn a_task_on_airflow_2_waits_for_vault_and_takes_no_default() {
    let imports = "from airflow.decorators import task\nfrom airflow.models import DAG, Variable";
    python_waits_for_vault(with_airflow_2(Pitot::builder()), imports).await;
}

#[tokio::test]
async fn a_backend_in_airflows_settings_may_override_a_connection_so_its_sensor_stays_in_python() {
    let code = "
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.standard.sensors.filesystem import FileSensor

with DAG('d'):
    HttpSensor(task_id='known', http_conn_id='api', endpoint='')
    FileSensor(task_id='default', filepath='/x')
";
    let backend = "airflow.secrets.local_filesystem.LocalFilesystemBackend";
    let pitot = project(code).conn("api", "http://127.0.0.1:1").env("AIRFLOW__SECRETS__BACKEND", backend).build();
    let plans = plans(&pitot, "d").await;
    assert_mentions(text(&plans["known"]), &["api may be in the secrets backend"]);
    assert_mentions(text(&plans["default"]), &["fs_default may be in the secrets backend"]);
}
