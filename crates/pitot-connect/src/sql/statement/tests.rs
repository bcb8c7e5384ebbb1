//! Tests of how SQL is split, and how outside text and parameters are bound.

use serde_json::json;

use super::*;
use crate::Dialect::{MySql, Postgres, Sqlite};
use crate::testing::pieces;

/// The SQL with each parameter in «marks», and `|` between statements.
fn bound(dialect: Dialect, sql: &str, value: Value, parameters: Value) -> Result<String, String> {
    let statement = Statement::new(&pieces(sql, &value), Some(&parameters), dialect).map_err(|fault| fault.message)?;
    let show = |part: &Part| part.render(|_, param| format!("«{}»", param.text().unwrap_or_default()));
    Ok(statement.parts.iter().map(show).collect::<Vec<_>>().join("|"))
}

fn outside(dialect: Dialect, sql: &str, value: impl Into<Value>) -> Result<String, String> {
    bound(dialect, sql, value.into(), Value::Null)
}

#[test]
fn outside_text_is_bound_wherever_it_stands() {
    for (dialect, sql, expected) in [
        (Sqlite, "select §, '§', 'it''s %§%'", "select «a'b», «a'b», «it's %a'b%»"),
        (Sqlite, "select 'x\\', § -- §\n/* *§/ */, 1", "select 'x\\', «a'b» --  \n/* * / */, 1"),
        (Postgres, "select E'\\'\\n§', $q$'§$q$, $$'$$, §", "select «'\na'b», «'a'b», $$'$$, «a'b»"),
        (Postgres, "select /* /* */ ' */ date '§', '§'::date", "select /* /* */ ' */ CAST(«a'b» AS DATE), «a'b»::date"),
        (Postgres, "select now() at time zone '§'", "select now() at time zone «a'b»"),
        (Postgres, "create table t as select '§'", "create table t as select «a'b»"),
        (MySql, "select \"\\\"§\", '\\%§', 1--§ # '", "select «\"a'b», «\\%a'b», 1--«a'b»"),
        (MySql, "select timestamp '§' + interval § day", "select CAST(«a'b» AS DATETIME(6)) + interval «a'b» day"),
    ] {
        assert_eq!(outside(dialect, sql, "a'b").as_deref(), Ok(expected));
    }
}

#[test]
fn a_list_becomes_a_list_of_parameters() {
    assert_eq!(
        outside(MySql, "select 1 in (§), 1 in §", json!([1, "x"])).unwrap(),
        "select 1 in («1», «x»), 1 in («1», «x»)"
    );
    assert_eq!(outside(Postgres, "select 1 = any(§)", json!([1, 2])).unwrap(), r#"select 1 = any(«{"1","2"}»)"#);
    let empty = outside(Postgres, "select 1 in (§), 1 not in §", json!([]));
    assert_eq!(empty.unwrap(), "select 1  = ANY('{}'), 1  <> ALL('{}')");
    assert!(outside(Sqlite, "select 1 in (§)", vec![0; MAX_PARAMS + 1]).unwrap_err().contains("the limit is"));
}

#[test]
fn names_are_quoted_or_checked() {
    assert_eq!(outside(Postgres, "select \"c§\"", "a\"b").unwrap(), "select \"ca\"\"b\"");
    assert_eq!(outside(MySql, "select `§`", "a`b").unwrap(), "select `a``b`");
    assert_eq!(outside(Sqlite, "select * from §.t_§", "x1").unwrap(), "select * from x1.t_x1");
    for (sql, text) in [("select * from t_§", "x y"), ("select * from s.§", ""), ("select [§]", "]")] {
        assert!(outside(Sqlite, sql, text).is_err(), "{sql}");
    }
}

#[test]
fn where_nothing_binds_only_harmless_text_is_pasted() {
    for (sql, harmless, harmful) in [
        ("select now() - interval '§ days'", "1 year 3", "1'"),
        ("select timestamp with time zone '§'", "2026-01-31 06:30+01", "\\"),
        ("create view v as select '§'", "dt=1/a.csv", "a'b"),
        ("drop table §", "orders", "a,b"),
        ("do $$ begin delete from t where id = §; end $$", "2026-01-31 06:30", "1 or true"),
        ("do 'begin perform §; end'", "7", "1--1"),
        ("select E'\\x41§'", "b", "'"),
    ] {
        assert_eq!(outside(Postgres, sql, harmless).unwrap().trim_end(), sql.replace('§', harmless));
        assert!(outside(Postgres, sql, harmful).unwrap_err().contains("cannot be bound"), "{sql}");
    }
    assert_eq!(outside(Postgres, "create view v as select 1-§", -1).unwrap(), "create view v as select 1- -1 ");
}

#[test]
fn every_style_of_placeholder_works_on_every_dialect() {
    for dialect in [Postgres, MySql, Sqlite] {
        for (sql, parameters) in [
            ("select ?, '?%', §, ?", json!(["a", 2])),
            ("select %s, '?%%', §, %s", json!(["a", 2])),
            ("select $2, '?%', §, $1", json!([2, "a"])),
            ("select :a, '?%', §, :b", json!({"a": "a", "b": 2})),
            ("select %(a)s, '?%%', §, %(b)s", json!({"a": "a", "b": 2, "unused": 3})),
        ] {
            assert_eq!(bound(dialect, sql, "?".into(), parameters).unwrap(), "select «a», '?%', «?», «2»", "{sql}");
        }
    }
    let operators = bound(Postgres, "select j ? 'k', a[i:n], x::int, $1", Value::Null, json!([1]));
    assert_eq!(operators.unwrap(), "select j ? 'k', a[i:n], x::int, «1»");
}

#[test]
fn mistakes_are_named() {
    for (sql, parameters, cause) in [
        ("select ?", Value::Null, "must be a list"),
        ("select :a", json!([1]), "must be an object"),
        ("select :a", json!({"b": 1}), "lacks"),
        ("select ?, ?", json!([1]), "no such item"),
        ("select $0", json!([1]), "no such item"),
        ("select ?", json!([1, 2]), "uses 1"),
        ("select 1", json!(1), "a list or an object"),
        ("select 'a", Value::Null, "never closed"),
        ("select '\\§'", Value::Null, "backslash"),
        ("select '\0'", Value::Null, "NUL"),
        (" ; -- nothing", Value::Null, "empty"),
        ("select 1; commit; select 2", Value::Null, "one transaction"),
    ] {
        assert!(bound(MySql, sql, "x".into(), parameters).unwrap_err().contains(cause), "{sql}");
    }
}

#[test]
fn a_script_is_split_outside_strings_and_bodies() {
    assert_eq!(outside(Sqlite, "begin; select ';'; ; select §; commit;", 1).unwrap(), "select ';'|select «1»");
    for (dialect, body) in [
        (Sqlite, "create trigger g after insert on t begin select case when 1 then 2 end; select 3; end"),
        (MySql, "create procedure p() begin if 1 then select 1; end if; case when 1 then do 1; end case; end"),
        (MySql, "begin not atomic select 1; begin select 2; end; end"),
        (Postgres, "create function f(int) returns int begin atomic select 1; select $1; end"),
    ] {
        assert_eq!(outside(dialect, &format!("{body}; select 4"), 0).unwrap(), format!("{body}|select 4"));
    }
}

#[test]
fn any_mix_of_signs_is_read_without_a_panic() {
    let words = [
        "select ", "'", "\"", "`", "§", "§", "\\", "$", "$$", "--", "/*", "*/", "\n", ";", "(", ")", "[", "]", "é",
        "e", "?", "%s", "%%", ":a", "$1", " in ", " not ", " date ", "create ", " end ", ".", " any ",
    ];
    let values = [json!("a'b"), json!([]), json!([1, 2]), json!(-1), json!("word")];
    let parameters = [Value::Null, json!([[]]), json!({"a": []})];
    let mut random = fastrand::Rng::with_seed(7);
    let mut accepted = 0;
    for round in 0..30_000 {
        let sql: String = (0..random.usize(..9)).map(|_| words[random.usize(..words.len())]).collect();
        let value = values[random.usize(..5)].clone();
        let parameters = parameters[random.usize(..3)].clone();
        let dialect = [Postgres, MySql, Sqlite][round % 3];
        accepted += usize::from(bound(dialect, &format!("select {sql}"), value, parameters).is_ok());
    }
    assert!(accepted > 3_000, "{accepted}");
}
