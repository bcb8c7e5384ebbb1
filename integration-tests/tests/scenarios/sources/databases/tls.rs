//! PostgreSQL's TLS modes, certificates and ways to sign in.

use std::process::Command;

use pitot_integration_tests::{Pitot, Postgres};
use tempfile::TempDir;

use super::{answers_as_psql, asking, refusal};
use crate::basics::support::output_of;
use crate::sources::support::*;

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const ENCRYPTION: &str = "select coalesce(version, 'plain') as answer from pg_stat_ssl where pid = pg_backend_pid()";

struct Secured {
    postgres: Postgres,
    certificates: TempDir,
}

impl Secured {
    /// TLS is on from the first [`Self::serve`].
    async fn start() -> Self {
        let certificates = TempDir::with_prefix("pitot-test-certificates-").unwrap();
        let mut command = Command::new("bash");
        command.args(["-c", include_str!("certificates.sh")]).current_dir(certificates.path());
        output_of(command).await.success();
        Self { postgres: Postgres::start().await, certificates }
    }

    async fn serve(&mut self, certificate: &str) {
        let read = |name: &str| std::fs::read_to_string(self.certificates.path().join(name)).unwrap();
        self.postgres.write("server.crt", &read(&format!("{certificate}.crt")));
        self.postgres.write("server.key", &read(&format!("{certificate}.key")));
        self.postgres.write("root.crt", &read("root.crt"));
        self.postgres.write("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\n");
        self.postgres.restart().await;
    }

    /// For the host `db.test`, unless `parameters` name another. In them, `~` is the folder of the certificates.
    fn url(&self, credentials: &str, parameters: &str) -> String {
        let place = self.postgres.address().replace("127.0.0.1", "db.test");
        let parameters = parameters.replace('~', &self.certificates.path().to_string_lossy());
        format!("postgres://{credentials}@{place}/postgres?hostaddr=127.0.0.1&{parameters}")
    }
}

#[tokio::test]
async fn every_mode_and_root_file_gives_what_it_gives_in_psql() {
    let mut server = Secured::start().await;
    let mut urls = Vec::new();
    for root in ["", "&sslrootcert=~/root.crt", "&sslrootcert=~/wrong.crt", "&sslrootcert=~/absent.crt"] {
        urls.extend(MODES.map(|mode| server.url("postgres", &format!("sslmode={mode}{root}"))));
    }
    let pitot = asking(&urls, ENCRYPTION).start().await;
    let without_tls = answers_as_psql(&pitot, &urls, ENCRYPTION).await;
    assert_eq!(without_tls[..6], ["plain", "plain", "plain", "refused", "refused", "refused"]);

    server.serve("plain").await;
    let answers = answers_as_psql(&pitot, &urls, ENCRYPTION).await;
    assert_eq!(answers[6..12], ["plain", "plain", "TLSv1.3", "TLSv1.3", "TLSv1.3", "TLSv1.3"]);
    assert_eq!(answers[12..18], ["plain", "plain", "plain", "refused", "refused", "refused"]);
}

#[tokio::test]
async fn each_kind_of_certificate_is_judged_as_psql_judges_it() {
    let mut server = Secured::start().await;
    let parameters = [
        "sslmode=verify-full&sslrootcert=~/root.crt",
        "sslmode=verify-full&sslrootcert=~/root.crt&host=127.0.0.1",
        "sslmode=verify-full&sslrootcert=~/root.crt&ssl_max_protocol_version=TLSv1.2",
        "sslmode=verify-full&sslrootcert=~/self.crt",
        "sslmode=verify-ca&sslrootcert=~/root.crt",
        "sslmode=require",
    ];
    let urls = parameters.map(|parameters| server.url("postgres", parameters));
    let pitot = asking(&urls, ENCRYPTION).start().await;

    // Each certificate, and how many of the URLs accept it.
    let cases = [
        ("plain", 4),
        ("self", 2),
        ("chained", 5),
        ("renamed", 2),
        ("unauthorised", 1),
        ("for_clients", 1),
        ("off_limits", 1),
        ("expired", 1),
    ];
    for (certificate, expected) in cases {
        if certificate == "expired" {
            a_second_passes().await;
        }
        server.serve(certificate).await;
        let answers = answers_as_psql(&pitot, &urls, ENCRYPTION).await;
        assert_eq!(answers.iter().filter(|answer| *answer != "refused").count(), expected, "{certificate}");
    }
}

#[tokio::test]
async fn each_way_to_sign_in_works_as_in_psql() {
    let access = "host all postgres 127.0.0.1/32 trust
        hostssl all by_certificate 127.0.0.1/32 cert
        hostssl all by_scram 127.0.0.1/32 scram-sha-256
        hostnossl all by_md5 127.0.0.1/32 md5
        host all by_password 127.0.0.1/32 password\n";
    let roles = "CREATE USER by_certificate; CREATE USER by_scram PASSWORD 'sesame';
        CREATE USER by_password PASSWORD 'sesame'; SET password_encryption = md5; CREATE USER by_md5 PASSWORD 'sesame'";
    let mut server = Secured::start().await;
    server.postgres.execute(roles).await;
    server.postgres.write("pg_hba.conf", access);
    server.serve("plain").await;
    let cases = [
        ("by_certificate", "sslcert=~/client.crt&sslkey=~/client.key", "TLSv1.3"),
        ("by_certificate", "sslcert=~/client.crt&sslkey=~/plain.key", "refused"),
        ("by_certificate", "sslmode=require", "refused"),
        ("by_scram:sesame", "channel_binding=require", "TLSv1.3"),
        ("by_scram:sesame", "channel_binding=disable", "TLSv1.3"),
        ("by_scram:sesame", "sslmode=allow", "TLSv1.3"),
        ("by_scram:mistyped", "sslmode=require", "refused"),
        ("by_md5:sesame", "sslmode=prefer", "plain"),
        ("by_password:sesame", "sslmode=require", "TLSv1.3"),
        ("by_password:sesame", "channel_binding=require", "refused"),
    ];
    let urls = cases.map(|(credentials, parameters, _)| server.url(credentials, parameters));
    let pitot = asking(&urls, ENCRYPTION).start().await;

    assert_eq!(answers_as_psql(&pitot, &urls, ENCRYPTION).await, cases.map(|(_, _, answer)| answer));
}

#[tokio::test]
async fn the_stores_server_is_checked_in_the_same_way() {
    let mut server = Secured::start().await;
    server.serve("plain").await;

    let wrong = server.url("postgres", "sslmode=require&sslrootcert=~/wrong.crt");
    assert_mentions(&refusal(Pitot::builder().db(&wrong)).await, &["certificate is refused", "sslrootcert"]);
    let misspelt = server.url("postgres", "ssl_mode=verify-full");
    assert_mentions(&refusal(Pitot::builder().db(&misspelt)).await, &["ssl_mode"]);

    let right = server.url("postgres", "sslmode=verify-full&sslrootcert=~/root.crt");
    let pitot = Pitot::builder().db(&right).dags("{dag: d, tasks: {t: {bash: 'true'}}}").start().await;
    Run::start(&pitot, "d").await.succeeds().await;
}
