//! People who sign in at a real identity provider, and what their roles allow.

use std::process::Stdio;

use futures::future::join_all;
use pitot_integration_tests::{
    Answer, HttpClient, IdentityProvider, Pitot, PitotBuilder, Shape, eventually, in_time, on_each_shape,
};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

const PROJECTS_AND_ROLES: &str = r#"
roles = [
    { group = "viewers", role = "viewer" },
    { group = "operators", role = "operator" },
    { group = "admins", role = "admin" },
    { group = "sales-viewers", role = "viewer", projects = ["sales"] },
    { group = "sales-operators", role = "operator", projects = ["sales"] },
    { group = "sales-admins", role = "admin", projects = ["sales"] },
]
[projects.sales]
dags = "sales"
[projects.finance]
dags = "finance"
"#;
const SELL: &str = "
dag: sell
triggered_by: orders
tasks:
  a: {bash: echo sold, outlets: [sold]}
  w: {wait_file: /never/sales}
";
/// Everything of the project `finance` has the word `hidden` in its name.
const HIDDEN: &str = "
dag: hidden_books
triggered_by: orders
tasks:
  a: {bash: echo hidden, outlets: [hidden_totals]}
  w: {wait_file: /never/hidden}
";

struct Team {
    pitot: Pitot,
    provider: IdentityProvider,
}

impl Team {
    /// `settings` are more lines of the `[oidc]` table.
    async fn start(builder: PitotBuilder, settings: &str) -> Self {
        let provider = IdentityProvider::start().await;
        let issuer = provider.issuer();
        let table = format!("[oidc]\nissuer = '{issuer}'\nclient_id = 'pitot'\n{settings}\n{PROJECTS_AND_ROLES}");
        let builder =
            builder.file("pitot.toml", &table).env("PITOT_OIDC_CLIENT_SECRET", IdentityProvider::CLIENT_SECRET);
        let builder = builder.file("sales/sell.yaml", SELL).file("finance/hidden.yaml", HIDDEN);
        let pitot = builder.file("finance/hidden_broken.yaml", "dag: hidden_broken\ntasks: 3").start().await;
        provider.set(json!({"redirectUri": format!("{}/", pitot.url())})).await;
        Self { pitot, provider }
    }

    async fn sign_in(&self, name: &str) -> Answer {
        self.provider.sign_in(&self.pitot.with_token(None), name).await
    }

    /// Returns a client with a new session of this person.
    async fn client(&self, name: &str) -> HttpClient {
        self.pitot.with_token(self.sign_in(name).await.success().body["token"].as_str())
    }
}

async fn wait_for_status(client: &HttpClient, path: &str, status: u16) -> Answer {
    let what = format!("{path} to answer {status}");
    eventually(&what, async || Some(client.get(path).await).filter(|answer| answer.status == status)).await
}

async fn wait_for_scope(client: &HttpClient, scope: &str) {
    let holds = async || (client.get("/api/v1/session").await.success().body["scopes"] == json!([scope])).then_some(());
    eventually(&format!("the scope {scope}"), holds).await;
}

/// Returns each route that is served, with the OpenAPI operation that describes it.
async fn routes(pitot: &Pitot) -> Vec<(Method, String, Value)> {
    let document = pitot.get("/openapi.json").await.success().body;
    let mut routes = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            routes.push((method.to_uppercase().parse().unwrap(), path.clone(), operation.clone()));
        }
    }
    routes
}

/// Fills in the parameters of a path. One that is not given gets a value that names nothing.
fn filled(template: &str, given: &[(&str, &str)]) -> String {
    let value_of = |segment: &str| match given.iter().find(|(name, _)| segment == format!("{{{name}}}")) {
        Some((_, value)) => (*value).to_owned(),
        None if segment.starts_with('{') => "999".to_owned(),
        None => segment.to_owned(),
    };
    Vec::from_iter(template.split('/').map(value_of)).join("/")
}

/// Says who may use a route, without looking at the right that it declares. A new route that does not fit these rules
/// must be thought about here.
fn allowed_to(method: &Method, path: &str) -> &'static [&'static str] {
    let path = path.trim_start_matches("/api/v1/");
    let subject = path.split('/').next().unwrap();
    match (method.as_str(), path) {
        ("GET", "provider") | ("POST", "provider/sign-ins" | "session") => {
            &["stranger", "viewer", "operator", "admin", "sales-viewer", "sales-operator", "sales-admin"]
        }
        _ if subject == "attempt" => &[],
        _ if ["connections", "variables", "sealed", "tokens", "sign-in-codes"].contains(&subject) => &["admin"],
        ("GET", _) | ("DELETE", "session") => {
            &["viewer", "operator", "admin", "sales-viewer", "sales-operator", "sales-admin"]
        }
        ("POST", "events" | "notifications/s3") => &["admin"],
        ("POST", _) if ["dags", "runs", "backfills", "events"].contains(&subject) => {
            &["operator", "admin", "sales-operator", "sales-admin"]
        }
        ("POST", "waits/{id}/cancel") => &["operator", "admin"],
        ("DELETE", _) if subject == "dags" => &["admin", "sales-admin"],
        _ => &["admin"],
    }
}

#[tokio::test]
async fn every_route_lets_in_exactly_the_roles_that_may_use_it() {
    let team = Team::start(Pitot::builder(), "").await;
    let mut routes = routes(&team.pitot).await;
    assert!(routes.len() > 60);
    routes.sort_by_key(|(method, path, _)| *method == Method::DELETE && path.ends_with("/session"));
    for role in ["stranger", "viewer", "operator", "admin", "sales-viewer", "sales-operator", "sales-admin"] {
        team.provider.set(json!({"people": {role: [format!("{role}s")]}})).await;
        let client = if role == "stranger" { team.pitot.with_token(None) } else { team.client(role).await };
        for (method, template, _) in &routes {
            // The DAG exists, and cannot be deleted while its file does. The status comes before a stream's body.
            let request = client.request(method.clone(), &filled(template, &[("dag", "sell")])).json(&json!({}));
            let status = in_time("an answer", request.send()).await.unwrap().status().as_u16();
            let is_allowed = allowed_to(method, template).contains(&role);
            let refusal = if role == "stranger" || template.contains("/attempt") { 401 } else { 403 };
            let fits = if is_allowed { ![401, 403].contains(&status) } else { status == refusal };
            assert!(fits, "{role} got {status} from {method} {template}");
        }
    }

    team.provider.set(json!({"people": {"guest": ["guests"]}})).await;
    let refusal = team.sign_in("guest").await;
    assert_eq!((refusal.status, refusal.headers.get("set-cookie")), (403, None));
    assert!(refusal.text.contains("guest@example.com is in no group"), "{}", refusal.text);
}

on_each_shape!(a_role_in_one_project_shows_and_changes_nothing_of_another);

async fn a_role_in_one_project_shows_and_changes_nothing_of_another(shape: Shape) {
    let team = Team::start(shape.pitot(), "").await;
    let Team { pitot, provider } = &team;
    provider.set(json!({"people": {"sam": ["sales-admins"], "mia": ["viewers", "sales-operators"]}})).await;
    let sam = team.client("sam").await;
    let mut stream = sam.request(Method::GET, "/api/v1/stream").send().await.unwrap().error_for_status().unwrap();

    pitot.publish(json!([{"dataset": "orders"}, {"dataset": "hidden_input"}])).await;
    pitot.post("/api/v1/waits", json!({"id": "hidden", "wait_dataset": "never"})).await.success();
    let mut run_ids = Vec::new();
    for dag in ["sell", "hidden_books"] {
        let run_id = pitot.wait_for_runs(dag, 1, "running").await[0]["run_id"].as_str().unwrap().to_owned();
        pitot.wait_for_task(dag, &run_id, "a", "success").await;
        pitot.wait_for_task(dag, &run_id, "w", "deferred").await;
        run_ids.push(run_id);
    }

    // Every route that reads is tried, so that a later one is too.
    let mut shown = String::new();
    for (method, template, operation) in routes(pitot).await {
        if method != Method::GET || template.ends_with("/stream") || !allowed_to(&method, &template).contains(&"viewer")
        {
            continue;
        }
        let own = filled(&template, &[("dag", "sell"), ("run_id", &run_ids[0]), ("task", "a"), ("seq", "1")]);
        let mut paths = vec![own.clone()];
        if operation["parameters"].as_array().unwrap().iter().any(|parameter| parameter["name"] == "q") {
            paths.extend(["hid", "never"].map(|text| format!("{own}?q={text}")));
        }
        for path in paths {
            let answer = sam.get(&path).await;
            assert!(answer.status < 500 && !answer.text.contains("hidden"), "{path}: {}", answer.text);
            shown += &answer.text;
        }
        if template.contains("{dag}") {
            let path = filled(&template, &[("dag", "hidden_books"), ("run_id", &run_ids[1]), ("task", "a")]);
            assert_eq!(sam.get(&path).await.body["detail"], r#"there is no DAG "hidden_books""#, "{path}");
        }
    }
    for own in [r#""dag":"sell""#, r#""dataset":"sold""#, "/never/sales", "sold\n", r#""fate":"claimed""#] {
        assert!(shown.contains(own), "{own} is not in {shown}");
    }
    for path in ["dags/hidden_book", "runs?dag=hidden_book", "lineage?dataset=hidden_total", "events/2"] {
        let answer = sam.get(&format!("/api/v1/{path}")).await;
        assert!(answer.status == 404 && !answer.text.contains("did you mean"), "{path}: {}", answer.text);
    }
    let stats = sam.get("/api/v1/stats").await.success().body;
    assert_eq!(
        json!([stats["runs"]["running"], stats["tasks"]["success"], stats["tasks"]["deferred"]]),
        json!([1, 1, 1])
    );
    assert_eq!(sam.get("/api/v1/status").await.success().body["dags"], 1);

    assert_eq!(sam.post("/api/v1/dags/hidden_books/pause", json!({})).await.status, 404);
    assert_eq!(sam.post("/api/v1/events/1/replay", json!({})).await.status, 403);
    assert_eq!(sam.post("/api/v1/events/1/replay", json!({"dag": "hidden_books"})).await.status, 404);
    sam.post("/api/v1/events/1/replay", json!({"dag": "sell"})).await.success();

    let mia = team.client("mia").await;
    mia.get("/api/v1/dags/hidden_books").await.success();
    mia.post("/api/v1/dags/sell/runs", json!({})).await.success();
    let refusal = mia.post("/api/v1/dags/hidden_books/runs", json!({})).await;
    assert!(refusal.status == 403 && refusal.text.contains("in the project finance"), "{}", refusal.text);

    pitot.write("sales/later.yaml", "dag: later\ntasks: {a: {bash: 'true'}}");
    wait_for_status(&sam, "/api/v1/dags/later", 200).await;
    pitot.trigger("later", json!({})).await;
    let mut streamed = String::new();
    while !streamed.contains(r#""dag":"later""#) {
        streamed += &String::from_utf8_lossy(&in_time("the stream", stream.chunk()).await.unwrap().unwrap());
    }
    assert!(streamed.contains(r#""dag":"sell""#) && !streamed.contains("hidden"), "{streamed}");
}

#[tokio::test]
async fn a_session_follows_its_groups_through_new_keys_and_an_outage() {
    let team = Team::start(Pitot::builder(), "recheck_interval = '100ms'\noutage_grace = '1h'").await;
    let Team { pitot, provider } = &team;
    provider.set(json!({"people": {"ann": ["admins"], "bob": ["viewers"], "eve": ["viewers"]}})).await;
    let ann = team.client("ann").await;
    let bob = team.client("bob").await;
    provider.set(json!({"givesRefreshTokens": false})).await;
    let eve = team.client("eve").await;
    let stream = ann.request(Method::GET, "/api/v1/stream").send().await.unwrap().error_for_status().unwrap();

    // The provider ends a grant whose refresh token is used twice, so only one of these may ask it.
    provider.set(json!({"people": {"ann": ["operators"], "bob": ["viewers"], "eve": ["admins"]}})).await;
    join_all((0..8).map(|_| wait_for_scope(&ann, "operate"))).await;
    wait_for_scope(&eve, "admin").await;
    in_time("the stream to end", stream.text()).await.unwrap();

    let people = json!({"ann": ["viewers"], "bob": ["viewers"]});
    provider.set(json!({"keyName": "second", "keyType": "ec", "groupsInIdToken": true, "people": people})).await;
    wait_for_scope(&ann, "read").await;
    wait_for_status(&eve, "/api/v1/dags", 401).await;
    team.sign_in("ann").await.success();

    provider.set(json!({"publishesWrongKey": true})).await;
    let forged = team.sign_in("ann").await;
    assert!(forged.status == 503 && forged.text.contains("ID token is not valid"), "{}", forged.text);

    provider.set(json!({"publishesWrongKey": false, "isDown": true})).await;
    let refusal = pitot.post("/api/v1/provider/sign-ins", json!({})).await;
    assert!(refusal.status == 503 && refusal.text.contains("does not answer"), "{}", refusal.text);
    let has_failed_to_check = async || {
        ann.get("/api/v1/dags").await.success();
        pitot.log().contains("cannot check the groups of ann@example.com").then_some(())
    };
    eventually("a check to fail", has_failed_to_check).await;

    provider.set(json!({"isDown": false, "people": {"ann": ["guests"], "bob": ["viewers"]}})).await;
    wait_for_status(&ann, "/api/v1/dags", 401).await;

    bob.get("/api/v1/dags").await.success();
    assert!(pitot.cli(&["tokens"]).await.success().stdout.contains("bob@example.com"));
    pitot.cli(&["tokens", "revoke", "bob@example.com"]).await.success();
    assert_eq!(bob.get("/api/v1/dags").await.status, 401);
    assert!(!pitot.log().contains(IdentityProvider::CLIENT_SECRET));
}

#[tokio::test]
async fn a_session_pauses_in_a_long_outage_and_expires() {
    let team = Team::start(Pitot::builder().with_movable_clock(), "").await;
    let Team { pitot, provider } = &team;
    provider.set(json!({"people": {"ann": ["viewers"]}, "givesRefreshTokens": false})).await;
    let ann = team.client("ann").await;
    let leaving = team.client("ann").await;

    provider.set(json!({"isDown": true})).await;
    pitot.set_clock("+2h");
    assert!(wait_for_status(&ann, "/api/v1/dags", 503).await.text.contains("has not confirmed your groups"));
    leaving.delete("/api/v1/session").await.success();
    assert_eq!(leaving.get("/api/v1/dags").await.status, 401);
    pitot.get("/api/v1/dags").await.success();

    provider.set(json!({"isDown": false})).await;
    pitot.set_clock("+3h");
    wait_for_status(&ann, "/api/v1/dags", 200).await;

    pitot.set_clock("+13h");
    assert!(wait_for_status(&ann, "/api/v1/dags", 401).await.text.contains("pitot login"));
}

#[tokio::test]
async fn the_command_line_acts_as_the_person_who_has_logged_in() {
    let Team { pitot, provider } = Team::start(Pitot::builder(), "").await;
    provider.set(json!({"people": {"ann": ["sales-operators"]}})).await;
    let remote = |arguments: &[&str]| {
        let mut command = tokio::process::Command::from(pitot.command(arguments));
        command.args(["--url", pitot.url(), "--state", "elsewhere"]).env_remove("PITOT_TOKEN");
        command.env("XDG_CONFIG_HOME", pitot.path("config")).kill_on_drop(true);
        command
    };
    let run = async |arguments: &[&str]| {
        let output = in_time("the command", remote(arguments).output()).await.unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };

    // The second login ends the first session, so the logout below leaves none.
    for _ in 0..2 {
        let mut login = remote(&["login"]);
        let mut login = login.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(login.stderr.take().unwrap()).lines();
        let mut link = String::new();
        while !link.starts_with("http") {
            link = in_time("the link", lines.next_line()).await.unwrap().unwrap();
        }
        let (state, code) = provider.visit(&link, "ann").await;
        login.stdin.as_mut().unwrap().write_all(format!("{state}.{code}\n").as_bytes()).await.unwrap();
        let greeting = in_time("the login", login.wait_with_output()).await.unwrap().stdout;
        assert!(String::from_utf8_lossy(&greeting).contains("as ann@example.com"));
    }

    let (_, listed) = run(&["dags"]).await;
    assert!(listed.contains("sell") && !listed.contains("hidden"), "{listed}");
    assert!(run(&["dags", "pause", "sell"]).await.0);
    assert!(run(&["variables"]).await.1.contains("which ann@example.com lacks"));

    assert!(run(&["logout"]).await.0);
    assert_eq!(pitot.get("/api/v1/tokens").await.body["items"], json!([]));
    assert!(run(&["dags"]).await.1.contains("pitot login"));
}

#[tokio::test]
async fn mistakes_in_the_settings_are_explained() {
    let valid = "[oidc]\nissuer = 'https://127.0.0.1'\nclient_id = 'a'\nroles = [{group = 'g', role = 'admin'}]";
    let pitot = Pitot::builder().dags("").build();
    for (right, wrong, cause) in [
        ("https://127.0.0.1", "127.0.0.1", "must be an https:// URL"),
        ("'admin'", "'root'", "`viewer`, `operator`, `admin`"),
        ("'admin'", "'admin', projects = ['sales']", "\"sales\", which has no table"),
        ("client_id", "client_secret", "PITOT_OIDC_CLIENT_SECRET"),
    ] {
        pitot.write("pitot.toml", &valid.replace(right, wrong));
        let said = pitot.cli(&["up", "--listen", "127.0.0.1:0"]).await.exit_code(1).stderr;
        assert!(said.contains(cause), "{said}");
    }
}
