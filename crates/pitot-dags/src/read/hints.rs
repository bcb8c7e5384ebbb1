//! Chooses the help for an unknown key, whose author often has Airflow's word for it in mind.

use super::Field;
use crate::report::{alternatives, quote};
use crate::schema::Shape;
use crate::task::DEFAULT_ARGS;
use crate::watch::WATCH;

const LISTED_KEYS: usize = 16;

/// A word from elsewhere, and Pitot's keys for it. The first of those that the mapping may have is offered.
const RENAMED: &[(&[&str], &[&str])] = &[
    (&["dag_id", "external_dag_id", "trigger_dag_id", "id", "name"], &["dag", "dataset"]),
    (&["schedule_interval", "cron"], &["schedule"]),
    (&["concurrency"], &["max_active_tasks"]),
    (&["doc", "doc_md"], &["doc_md", "description"]),
    (&["operator_extra_links", "extra_links"], &["links"]),
    (&["tz", "time_zone"], &["timezone"]),
    (&["timeout"], &["dagrun_timeout"]),
    (&["datasets", "assets", "trigger", "triggers", "on"], &["triggered_by"]),
    (&["steps", "jobs"], &["tasks"]),
    (&["bash_command", "command", "cmd", "run", "script", "shell"], &["bash"]),
    (&["python_callable", "callable"], &["python", "function"]),
    (&["op_args"], &["args"]),
    (&["op_kwargs"], &["kwargs"]),
    (&["depends_on", "depends", "dependencies", "upstream", "needs", "requires"], &["after"]),
    (&["environment"], &["env"]),
    (&["for_each"], &["expand"]),
    (&["on_failure_callback", "email_on_failure"], &["on_failure"]),
    (&["on_retry_callback", "email_on_retry"], &["on_retry"]),
    (&["on_success_callback"], &["on_success"]),
    (&["sla_miss_callback"], &["on_sla_miss"]),
    (&["conn_id", "connection", "aws_conn_id", "http_conn_id", "postgres_conn_id", "mysql_conn_id"], &["conn"]),
    (&["gcp_conn_id", "google_cloud_conn_id", "wasb_conn_id"], &["conn"]),
    (&["bucket_key", "object", "blob_name", "prefix", "keys", "path", "url"], &["key"]),
    (&["bucket_name", "container", "container_name"], &["bucket"]),
    (&["wildcard_match", "use_regex", "use_glob"], &["match"]),
    (&["filepath", "file_path"], &["path"]),
    (&["sql"], &["query"]),
    (&["params"], &["parameters"]),
    (&["endpoint"], &["url"]),
    (&["data"], &["body", "json"]),
    (&["response_check"], &["condition"]),
    (&["external_task_id"], &["task"]),
    (&["external_task_ids"], &["tasks"]),
    (&["external_task_group_id"], &["group"]),
    (&["execution_date", "execution_date_fn"], &["logical_date"]),
    (&["trigger_run_id"], &["run_id"]),
    (&["wait_for_completion"], &["wait"]),
    (&["target_time"], &["at"]),
    (&["html_content"], &["html"]),
    (&["message", "body"], &["text"]),
];

const ADVICE: &[(&[&str], &str)] = &[
    (&["mode", "deferrable"], "remove it: every sensor defers, and holds no slot while it waits"),
    (&["task_id"], "a task's id is its key under `tasks`"),
    (&["operator", "type"], "name the kind as a key, as in `bash: ./load.sh`"),
    (&["do_xcom_push", "provide_context", "append_env", "check_existence"], "remove it: Pitot needs no such setting"),
    (&["is_paused_upon_creation"], "remove it: new DAGs start unpaused"),
    (&["email"], "send mail with an alert, as in `on_failure: {email: {to: ADDRESS}}`"),
    (&["conn", "conn_id"], "a connection is `conn`, inside the mapping of the task's kind or the watch's source"),
];

/// Returns the help for `unknown`, a key of `owner`, and the key that it was taken to mean.
pub fn for_unknown_key(unknown: Field, owner: Field, shape: &Shape) -> (String, Option<&'static str>) {
    let keys = || shape.key_names();
    let key = unknown.key;
    let renamed = RENAMED.iter().filter(|(words, _)| words.contains(&key)).flat_map(|(_, ours)| *ours);
    if let Some(ours) = renamed.copied().find(|ours| shape.has(ours)) {
        return (format!("in Pitot it is {}", quote(ours)), Some(ours));
    }
    if owner.neighbours.is_some_and(|outer| outer.has(key)) && key != "email" {
        return (format!("it goes beside {}, not inside it", owner.name()), None);
    }
    if DEFAULT_ARGS.has(key) && shape.has("default_args") {
        return ("it is a key of a task: put it in a task or in `default_args`".to_owned(), None);
    }
    if WATCH.has(key) && shape.has("watch") {
        return ("it goes inside `watch`".to_owned(), None);
    }
    if let Some((_, advice)) = ADVICE.iter().find(|(words, _)| words.contains(&key)) {
        return ((*advice).to_owned(), None);
    }
    match unknown.reader.speller.nearest(key, keys()) {
        Some(nearest) => (format!("did you mean {}?", quote(nearest)), Some(nearest)),
        None if unknown.node.is_null() && unknown.key_at.line == owner.node.at.line => {
            ("inside `{…}`, quote a value that holds a comma, and put a space after each colon".to_owned(), None)
        }
        None if keys().count() > LISTED_KEYS => ("docs/definitions.md lists the keys".to_owned(), None),
        None => (format!("use {}", alternatives(&keys().collect::<Vec<_>>())), None),
    }
}
