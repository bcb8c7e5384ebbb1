//! Each callback runs once with Airflow 2's context, and emails go through Airflow 2's own settings.

use pitot_integration_tests::Smtp;

use super::super::support::*;
use super::team;

#[tokio::test]
async fn callbacks_emails_and_on_kill_follow_each_ending() {
    let smtp = Smtp::start().await;
    let pitot = team("callbacks")
        .env("AIRFLOW__SMTP__SMTP_HOST", "127.0.0.1")
        .env("AIRFLOW__SMTP__SMTP_PORT", &smtp.port().to_string())
        .env("AIRFLOW__SMTP__SMTP_STARTTLS", "False")
        .start()
        .await;
    assert_eq!(pitot.wait_for_lines("out", 1).await, ["late late held on 2026-01-01T00:00:00+00:00 held"]);
    pitot.write("go", "");
    pitot.remove("out");

    assert_succeeded(&pitot.run_once("by_hand").await);
    pitot.run_once("told").await;

    let expected = [
        "begun slow",
        "failure breaks 2 failed 2026-02-28 AirflowException",
        "failure py_breaks 2 failed 2026-02-28 KeyError",
        "failure py_dies 1 failed 2026-02-28 AirflowException",
        "failure py_fails 1 failed 2026-02-28 AirflowFailException",
        "failure slow 1 failed 2026-02-28 AirflowTaskTimeout",
        "killed slow",
        "retry breaks 1 up_for_retry 2026-02-28 AirflowException",
        "retry py_breaks 1 up_for_retry 2026-02-28 KeyError",
        "run task_failure failed breaks py_breaks py_dies py_fails slow",
        "skipped py_skips 1 skipped 2026-02-28 NoneType",
        "skipped skips 1 skipped 2026-02-28 NoneType",
        "success py_skips 1 skipped 2026-02-28 NoneType",
        "success py_works 1 success 2026-02-28 NoneType",
        "success skips 1 skipped 2026-02-28 NoneType",
        "success works 1 success 2026-02-28 NoneType",
    ];
    assert_eq!(sorted(pitot.wait_for_lines("out", expected.len()).await), expected);
    let mails = smtp.wait_for_messages(3).await;
    let recipients = sorted(mails.iter().map(|mail| mail.to.concat()));
    assert_eq!(recipients, ["native@example.com", "py@example.com", "sla@example.com"]);
    assert!(mails.iter().any(|mail| mail.body.contains("/#/dags/told/runs/r?task=py_fails")), "{mails:#?}");

    pitot.remove("out");
    pitot.begin("cancelled", "r").await;
    pitot.wait_for_lines("out", 1).await;
    pitot.says("runs cancel cancelled r").await;
    assert_eq!(pitot.wait_for_lines("out", 2).await, ["begun endless", "killed endless"]);
}

#[tokio::test]
async fn a_callback_ends_before_the_tasks_that_could_see_it() {
    let pitot = team("ordered").start().await;

    let run = pitot.run_once("ordered").await;

    assert_eq!(tasks_in(&run, "failed"), ["breaks"]);
    let kinds = plans(&pitot, "ordered").await;
    assert_eq!([&kinds["unseen"], &kinds["alone"]], ["bash", "bash"]);
    assert_eq!(kinds["breaks"], "its on_failure_callback must end before the task after_breaks starts");
    assert_eq!(kinds["emits"], "its on_success_callback must end before its outlets start other DAGs");
    pitot.wait_until_says("tasks show ordered r alone --json", "from a callback: success").await;
}
