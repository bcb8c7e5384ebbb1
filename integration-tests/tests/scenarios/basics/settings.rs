//! Flags, then `PITOT_*` variables, then `pitot.toml`; and what `pitot up` says of settings that it cannot use.

use pitot_integration_tests::{Pitot, Port, Signal};

use super::support::{LISTENER, assert_mentions, output_of};

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let ports = [(); 3].map(|()| Port::reserve());
    let [from_file, from_variable, from_flag] = &ports;
    let toml = format!("dags = 'from-file'\nlisten = '{}'\n", from_file.address());
    let mut pitot = Pitot::builder().file("pitot.toml", &toml).build();
    for folder in ["from-file", "from-variable", "from-flag"] {
        pitot.write(&format!("{folder}/load.yaml"), LISTENER);
    }
    let greeting = async |pitot: &Pitot, flags: &[&str]| {
        let mut up = pitot.spawn(&[&["up"], flags].concat());
        let line = up.next_line().await;
        up.signal(Signal::TERM);
        up.wait().await.success();
        line
    };

    assert_mentions(&greeting(&pitot, &[]).await, &[&from_file.url(), "from-file"]);
    pitot.set_env("PITOT_LISTEN", &from_variable.address());
    assert_mentions(&greeting(&pitot, &[]).await, &[&from_variable.url(), "from-file"]);
    pitot.set_env("PITOT_DAGS", "from-variable");
    assert_mentions(&greeting(&pitot, &["--listen", &from_flag.address()]).await, &[&from_flag.url(), "from-variable"]);
    assert_mentions(&greeting(&pitot, &["--dags", "from-flag"]).await, &[&from_variable.url(), "from-flag"]);
}

#[tokio::test]
async fn paths_in_a_settings_file_are_relative_to_that_file() {
    let pitot =
        Pitot::builder().file("site/pitot.toml", "dags = 'flows'").file("site/flows/load.yaml", LISTENER).build();
    assert_eq!(pitot.cli(&["check", "--config", "site/pitot.toml", "--json"]).await.success().json()["dags"], 1);
    assert_eq!(pitot.cli(&["check", "--json"]).await.success().json()["dags"], 0);

    pitot.write("site/pitot.toml", "dags = 'flows'\ndb = 'sqlite://own.db'");
    let mut up = pitot.spawn(&["up", "--config", "site/pitot.toml", "--listen", "127.0.0.1:0"]);
    up.next_line().await;
    assert!(pitot.path("site/own.db").exists());
}

#[tokio::test]
async fn a_faulty_settings_file_is_refused_with_its_line_but_not_its_secrets() {
    let pitot = Pitot::builder().build();
    let faults = [
        ("slots = 4\nslot = 8", &["pitot.toml:2", "slot"][..]),
        ("db: postgres://etl:marker@db.invalid/pitot?sslmode=require", &["pitot.toml:1"]),
        ("grace = 10", &["pitot.toml:1: grace", "with a unit and quotes"]),
        ("grace = 'soon'", &["pitot.toml:1", "30s"]),
        ("slots = 4\n\ndb = 'postgres://etl:marker@db.invalid", &["pitot.toml:3"]),
    ];
    for (toml, words) in faults {
        pitot.write("pitot.toml", toml);
        let refusal = pitot.cli(&["up", "--listen", "127.0.0.1:0"]).await.exit_code(1).stderr;
        assert_mentions(&refusal, words);
        assert!(!refusal.contains("marker"), "{refusal}");
    }
    assert_mentions(&pitot.cli(&["check", "--config", "absent.toml"]).await.exit_code(1).stderr, &["absent.toml"]);
}

#[tokio::test]
async fn a_start_that_cannot_work_names_the_cause_and_no_password() {
    let pitot = Pitot::builder().build();
    let silent = Port::reserve();
    let at = silent.address();
    let db = format!("postgres://etl:marker@{at}/pitot");
    let nats = format!("nats://etl:marker@{at}");
    let faults = [
        (["--dags", "absent"], &["absent", "--dags"][..]),
        (["--db", "mysql://etl:marker@db.invalid/pitot"], &["postgres://", "sqlite://"]),
        (["--db", &db], &["PostgreSQL", &at]),
        (["--nats", &nats], &["NATS", &at]),
        (["--slots", "0"], &["--slots"]),
    ];
    for (flags, words) in faults {
        let refusal = pitot.cli(&[&["up", "--listen", "127.0.0.1:0"], &flags[..]].concat()).await;
        assert!(!refusal.status.success() && !refusal.text().contains("marker"), "{}", refusal.text());
        assert_mentions(&refusal.stderr, words);
    }

    let mut short_key = pitot.command(&["up", "--listen", "127.0.0.1:0"]);
    short_key.env("PITOT_SECRET_KEY", "c2hvcnQ=");
    assert_mentions(&output_of(short_key).await.exit_code(1).stderr, &["PITOT_SECRET_KEY", "32 bytes"]);
    assert_mentions(&pitot.cli(&["runs", "--url", &silent.url()]).await.exit_code(1).stderr, &[&at, "pitot up"]);
}
