//! DAGs and their versions, datasets, pools, problems and secrets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pitot_model::definition::{Dag, Dataset, Problem, Severity};
use pitot_model::record::{Author, DagRecord, DatasetRecord, Pool, Sealed, SecretKind};
use pitot_model::scheduling::{Activity, Changes};
use pitot_store::{Commit, DatasetListing};

use super::place::Place;
use super::samples::{AWKWARD, at, bash, dag, dag_record, defining, listener, sensor};

on_each_store!(
    dags_round_trip_and_keep_their_old_versions,
    datasets_list_their_records_with_their_activity,
    pools_and_problems_are_replaced,
    secrets_are_put_and_deleted_by_kind_and_key,
    a_change_that_cannot_be_recorded_is_not_made,
);

async fn dags_round_trip_and_keep_their_old_versions(place: Place) {
    let store = place.open().await;
    let old = listener("load", &["a", AWKWARD], vec![sensor("wait"), bash("work")]);
    let others = ["Zeta", "_x", "émile"].map(|id| dag(id, Vec::new()));
    store.change(defining(&[&old, &others[0], &others[1], &others[2]])).await;
    let new = Dag { description: Some(AWKWARD.into()), ..old.clone() };
    let record = DagRecord { paused: true, missing_since: Some(at(1)), last_tick: Some(at(2)), ..dag_record(&new) };
    store.change(Changes { dags: vec![record.clone()], ..defining(&[&new, &old]) }).await;

    let store = place.reopen(store).await;
    assert_eq!(store.dag("load").await.unwrap(), Some((record, Arc::new(new))));
    assert_eq!(*store.version(&old.version()).await.unwrap(), old);
    assert_eq!(store.dag("LOAD").await.unwrap(), None);
    for (after, limit, expected) in [("", 3, &["Zeta", "_x", "load"][..]), ("_x", 9, &["load", "émile"])] {
        let page = store.dags(after, limit).await.unwrap();
        assert_eq!(Vec::from_iter(page.iter().map(|(record, _)| &*record.id)), expected);
        assert!(page.iter().all(|(record, dag)| record.version == dag.version()));
    }
}

async fn datasets_list_their_records_with_their_activity(place: Place) {
    let store = place.open().await;
    let record = |name: &str, late| {
        let definition = Dataset {
            name: name.into(),
            project: "sales".into(),
            folder: "orders".into(),
            description: Some(AWKWARD.into()),
            watch: None,
            freshness: Some(Duration::from_millis(1_500)),
            on_late: Vec::new(),
            asset: None,
        };
        let definition = Arc::new(definition);
        let file = "main.yaml".into();
        DatasetRecord { definition, file, declared: true, watched_since: Some(at(1)), fresh_at: at(2), late }
    };
    let activity = |events, last_seq: u64| Activity { events, last_seq, last_at: at(last_seq as i64) };
    let rounds = [
        (
            vec![record("both", false), record("declared", false)],
            [("both", activity(2, 2)), ("Active", activity(1, 3))],
        ),
        (vec![record("both", true)], [("both", activity(3, 6)), ("Active", activity(1, 7))]),
    ];
    for (datasets, activity) in rounds {
        let activity = BTreeMap::from(activity.map(|(name, activity)| (name.into(), activity)));
        store.change(Changes { datasets, activity, ..Changes::default() }).await;
    }

    let expected = [
        ("Active".into(), DatasetListing { record: None, activity: Some(activity(2, 7)) }),
        ("both".into(), DatasetListing { record: Some(record("both", true)), activity: Some(activity(5, 6)) }),
        ("declared".into(), DatasetListing { record: Some(record("declared", false)), activity: None }),
    ];
    assert_eq!(store.datasets("", 2).await.unwrap(), expected[..2]);
    assert_eq!(store.datasets("both", 2).await.unwrap(), expected[2..]);
    assert_eq!(store.snapshot().await.unwrap().datasets, [record("both", true), record("declared", false)]);
}

async fn pools_and_problems_are_replaced(place: Place) {
    let store = place.open().await;
    let pool = |name: &str, slots| Some(Pool { name: name.into(), slots, description: Some(AWKWARD.into()) });
    let problem = Problem {
        project: "sales".into(),
        severity: Severity::Error,
        file: "main.yaml".into(),
        line: 3,
        column: 5,
        message: "a NUL \0 in a key".into(),
        suggestion: Some(AWKWARD.into()),
    };
    let rounds = [
        ([pool("db", Some(2)), pool("gpu", Some(1))], Some(vec![problem.clone()]), vec![problem.clone()]),
        ([pool("db", Some(3)), None], None, vec![problem]),
        ([pool("db", None), None], Some(Vec::new()), Vec::new()),
    ];
    for (pools, problems, expected) in rounds {
        let named = ["db".into(), "gpu".into()].into_iter().zip(pools.clone());
        let changes = Changes { pools: named.collect(), ..Changes::default() };
        store.commit(Commit { changes, problems, ..Commit::default() }, at(0)).await;

        let mut stored = store.snapshot().await.unwrap().pools;
        stored.sort_by_key(|pool| pool.name.clone());
        assert_eq!(stored, Vec::from_iter(pools.into_iter().flatten()));
        assert_eq!(store.problems().await.unwrap(), expected);
    }
}

async fn secrets_are_put_and_deleted_by_kind_and_key(place: Place) {
    use SecretKind::{Connection, Variable};
    let store = place.open().await;
    let secret = |kind, sealed: &str| Sealed { kind, key: AWKWARD.into(), sealed: sealed.into() };
    let ada = Author::named("ada");
    store.put_secrets(&[secret(Variable, "1"), secret(Connection, "2"), secret(Connection, "3")], &ada).await.unwrap();
    store.put_secrets(&[secret(Variable, "4")], &ada).await.unwrap();
    assert_eq!(store.secrets().await.unwrap(), [secret(Connection, "3"), secret(Variable, "4")]);

    assert!(store.delete_secret(Connection, AWKWARD, &ada).await.unwrap());
    assert!(!store.delete_secret(Connection, AWKWARD, &ada).await.unwrap());
    assert_eq!(store.secrets().await.unwrap(), [secret(Variable, "4")]);
}

async fn a_change_that_cannot_be_recorded_is_not_made(place: Place) {
    let store = place.open().await;
    let secret = |sealed: &str| [Sealed { kind: SecretKind::Variable, key: "key".into(), sealed: sealed.into() }];
    let ada = Author::named("ada");
    store.put_secrets(&secret("1"), &ada).await.unwrap();

    place.execute("ALTER TABLE audit RENAME TO audit_away").await;
    assert!(store.put_secrets(&secret("2"), &ada).await.is_err());
    assert!(store.delete_secret(SecretKind::Variable, "key", &ada).await.is_err());
    assert_eq!(store.secrets().await.unwrap(), secret("1"));
}
