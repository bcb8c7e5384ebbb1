//! Tests of replies that the real server gives only in a cluster, or that come from a proxy in its place.

use serde_json::json;

use super::*;
use crate::testing::Server;

fn client(mut settings: Value, address: &str) -> HashicorpVault {
    settings["url"] = json!(format!("http://{address}"));
    let variable = |name: &str| (name != session::ROLE_ID).then(|| "the-credential".to_owned());
    HashicorpVault::new(serde_json::from_value(settings).unwrap(), variable).unwrap()
}

#[tokio::test]
async fn a_name_cannot_leave_its_folder() {
    let server = Server::start(|_| "404 Not Found\n\n{\"errors\": []}".to_owned()).await;
    let vault = client(json!({}), &server.address);
    for name in ["../other", "a/../../other", "/other", "", "a?version=1#%2e%2e"] {
        assert_eq!(vault.find(SecretKind::Variable, name).await, Ok(None));
    }
    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert!(request.starts_with("GET /v1/secret/data/variables/a%3Fversion%3D1%23%252e%252e "), "{request}");
}

#[tokio::test]
async fn the_404_of_a_proxy_is_an_outage() {
    for body in ["<html>no backend</html>", "", "{\"message\": \"no route\"}"] {
        let server = Server::start(move |_| format!("404 Not Found\n\n{body}")).await;
        let found = client(json!({}), &server.address).find(SecretKind::Variable, "a").await;
        assert!(found.is_err_and(|fault| fault.is_transient()), "{body}");
    }
}

#[tokio::test]
async fn a_standby_is_followed_to_the_active_node_within_the_namespace() {
    let active = Server::start(|_| "200 OK\n\n{\"data\": {\"data\": {\"value\": \"found\"}}}".to_owned()).await;
    let redirect = format!("307 Temporary Redirect\nlocation: http://{}/v1/secret/data/variables/a", active.address);
    let standby = Server::start(move |_| redirect.clone()).await;
    let vault = client(json!({"namespace": "data/eu"}), &standby.address);
    assert_eq!(vault.find(SecretKind::Variable, "a").await, Ok(Some("found".to_owned())));
    assert!(active.requests()[0].contains("x-vault-namespace: data/eu"));
}

#[tokio::test]
async fn a_refused_secret_id_is_neither_quoted_nor_offered_again_at_once() {
    let server = Server::start(|_| "400 Bad Request\n\n{\"errors\": [\"invalid the-credential\"]}".to_owned()).await;
    let vault = client(json!({"auth_type": "approle", "role_id": "etl"}), &server.address);
    for name in ["a", "b"] {
        let fault = vault.find(SecretKind::Variable, name).await.unwrap_err();
        assert!(fault.is_transient() && fault.message.ends_with("400 (invalid ***)"), "{fault}");
    }
    assert_eq!(server.requests().len(), 1);
}
