//! Tests of lookups in an outside source.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use pitot_model::record::Lookup;
use pitot_model::text::Template;
use pitot_template::Scope;

use super::*;

#[derive(Default)]
struct Source {
    entries: Mutex<HashMap<String, String>>,
    is_down: AtomicBool,
    requests: AtomicUsize,
    /// No request is answered while a test holds this.
    gate: tokio::sync::Mutex<()>,
}

impl Source {
    fn set(&self, name: &str, text: &str) {
        lock(&self.entries).insert(name.to_owned(), text.to_owned());
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

impl SecretSource for Arc<Source> {
    fn fetch<'a>(&'a self, _: SecretKind, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Fault>> {
        Box::pin(async move {
            self.requests.fetch_add(1, Ordering::SeqCst);
            let _open = self.gate.lock().await;
            if self.is_down.load(Ordering::SeqCst) {
                return Err(Fault::transient("it is down"));
            }
            Ok(lock(&self.entries).get(name).cloned())
        })
    }
}

/// Returns a vault whose environment has the variable `region` and the connection `db`.
fn vault_with_source() -> (Arc<Vault>, Arc<Source>) {
    let environment = [("PITOT_VAR_REGION", "environment"), ("PITOT_CONN_DB", "postgres://environment")];
    let environment = environment.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
    let source = Arc::<Source>::default();
    let vault = Vault::new(SecretKey::generate(), environment, Vec::new());
    (Arc::new(vault.with_source(source.clone(), Duration::from_secs(3600))), source)
}

#[test]
fn the_source_wins_and_what_it_lacks_is_found_elsewhere() {
    let (vault, source) = vault_with_source();
    source.set("db", "postgres://source");
    assert_eq!(vault.connection("db").unwrap().unwrap()["host"], "source");
    assert_eq!(vault.variable("region").unwrap().unwrap(), "environment");
    assert_eq!(vault.variable("unknown"), None);
}

#[tokio::test]
async fn concurrent_lookups_share_a_request_and_later_ones_make_none() {
    let (vault, source) = vault_with_source();
    for _ in 0..2 {
        let found = join_all((0..1_000).map(|_| vault.fetch_connection("db"))).await;
        assert!(found.iter().all(Result::is_ok));
    }
    assert_eq!(source.requests(), 1);
}

#[tokio::test]
async fn nothing_stands_in_for_a_source_that_is_down() {
    let (vault, source) = vault_with_source();
    source.is_down.store(true, Ordering::SeqCst);
    let fault = vault.fetch_connection("db").await.unwrap_err().into_permanent();
    assert!(fault.is_transient() && fault.is_secrets_outage());
    let scope = Scope::bare(vault.clone());
    for template in [
        "{{ var.value.region }}",
        "{{ var.value.get('region', 'default') }}",
        "{{ var.value.region | default('default') }}",
        "{{ var.value.region is defined }}",
        "{{ conn.get('db', 'default') }}",
    ] {
        let rendered = scope.text(&Template::from(template));
        assert!(
            rendered.as_ref().is_err_and(|error| error.to_string().contains("it is down")),
            "{template}: {rendered:?}"
        );
    }
}

#[tokio::test]
async fn a_prefetch_never_blocks_and_follows_one_name_to_the_next() {
    let (vault, source) = vault_with_source();
    source.set("pointer", "target");
    source.set("target", "found");
    let secrets = Prefetch::new(vault);
    let scope = Scope::bare(secrets.clone());
    let render = || scope.text(&Template::from("{{ var.value[var.value.pointer] }}"));

    let closed = source.gate.lock().await;
    assert!(render().is_err());
    assert_eq!(secrets.missing(), Some(SecretName::new(SecretKind::Variable, "pointer")));
    drop(closed);
    assert_eq!(secrets.render(render).await.unwrap().unwrap(), "found");
    assert_eq!(secrets.missing(), None);
}

#[tokio::test]
async fn a_rotated_secret_is_noticed_and_both_values_stay_masked() {
    let (vault, source) = vault_with_source();
    source.set("api_token", "the-first-token");
    let secrets = Prefetch::new(vault.clone());
    secrets.render(|| secrets.variable("api_token")).await.unwrap();
    let versions = secrets.versions();
    assert!(!vault.is_outdated(&versions[0]));

    source.set("api_token", "the-second-token");
    vault.forget(SecretKind::Variable, "api_token");
    vault.prefetch(&SecretName::new(SecretKind::Variable, "api_token")).await.unwrap();
    assert!(vault.is_outdated(&versions[0]));
    vault.load(Vec::new()).unwrap();
    assert_eq!(vault.mask("the-first-token the-second-token"), "*** ***");
    assert_eq!(vault.secrets_in_force(), Vec::<String>::new());
}
