//! Tests of the Azure client against a scripted server, for what Azurite lacks.

use pitot_model::ObjectStore;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::account::sign;
use super::form_of;
use super::settings::{Access, Settings};
use crate::testing::{Server, clients};
use crate::{Bucket, Connection, Fault, Listing, Object};

const DATE: &str = "Sun, 01 Mar 2026 06:30:00 GMT";

/// The connection must have credentials or `anonymous`, so that the default chain is never asked.
async fn try_bucket(server: &Server, mut connection: Value, name: &str) -> Result<Bucket, Fault> {
    connection["conn_type"] = "wasb".into();
    connection["host"] = format!("http://{}/sales", server.address).into();
    clients(&connection.to_string()).bucket(ObjectStore::Azure, Some("c"), name).await
}

async fn signed_bucket(server: &Server) -> Bucket {
    try_bucket(server, json!({"extra": {"sas_token": "?sv=1&sig=the-signature"}}), "lake").await.unwrap()
}

fn blob(name: &str, more: &str) -> String {
    let properties = format!("<Last-Modified>{DATE}</Last-Modified><Etag>0x1</Etag><Content-Length>5</Content-Length>");
    format!("<Blob>{name}<Properties>{properties}<Content-Encoding />{more}</Properties><OrMetadata /></Blob>")
}

fn error(status: u16, code: &str) -> String {
    format!("{status} No\nx-ms-error-code: {code}\n\n<Error><Message>Said the server.\nRequestId:1</Message></Error>")
}

#[tokio::test]
async fn a_listing_is_paged_and_tells_directories_from_files() {
    let server = Server::start(|request| {
        let entries = [
            blob("<Name>in/a</Name>", "<ResourceType>directory</ResourceType>"),
            blob("<Name>in/a/ b&amp;%20 </Name>", "<ResourceType>file</ResourceType>"),
            blob(r#"<Name Encoded="true">in%2Fa-%EF%BF%BF+</Name>"#, ""),
            "<BlobPrefix><Name>in/c/</Name></BlobPrefix>".to_owned(),
        ];
        let results = match request.split_once("&marker=").map(|(_, marker)| &marker[..4]) {
            None => format!("<Blobs>{}</Blobs><NextMarker>2!88</NextMarker></EnumerationResults>", entries.concat()),
            Some("2%21") => "<Blobs /><NextMarker /></EnumerationResults>".to_owned(),
            Some(_) => format!("<Blobs>{}", entries[0]),
        };
        format!("200 OK\n\n\u{FEFF}<?xml version=\"1.0\" encoding=\"utf-8\"?><EnumerationResults>{results}")
    });
    let server = server.await;
    let bucket = signed_bucket(&server).await;
    let from = |token: Option<String>| Listing { prefix: "in/".into(), token, ..Listing::default() };
    let page = bucket.list(&from(None)).await.unwrap();
    let listed = Vec::from_iter(page.objects.iter().map(|object| (object.key.as_str(), object.is_folder)));
    assert_eq!(listed, [("in/a", true), ("in/a/ b&%20 ", false), ("in/a-\u{FFFF}+", false)]);
    assert_eq!(page.folders, ["in/c/"]);

    let last = bucket.list(&from(page.next.clone())).await.unwrap();
    assert!(last.objects.is_empty() && last.next.is_none());
    let cut_short = bucket.list(&from(Some("else".into()))).await.unwrap_err();
    assert!(cut_short.message.contains("not as Azure"), "{cut_short}");
}

#[tokio::test]
async fn a_blob_is_looked_up_and_read_in_its_listed_version() {
    let server = Server::start(|request| match request.split(['/', '?']).nth(3) {
        Some("a") if request.contains("x-ms-range: bytes=2-") => "206 Partial\netag: \"0x1\"\n\ncde".into(),
        Some("a") => format!("200 OK\netag: \"0x1\"\nlast-modified: {DATE}\n\nabcde"),
        Some("busy") => error(503, "ServerBusy"),
        Some("secret") => error(403, "AuthorizationPermissionMismatch"),
        Some("absent") => error(404, "BlobNotFound"),
        _ => error(404, "ContainerNotFound"),
    });
    let server = server.await;
    let bucket = signed_bucket(&server).await;
    let object = bucket.head("a").await.unwrap().unwrap();
    assert_eq!(object.version(), "0x1/5/1772346600");
    let mut rest = String::new();
    bucket.read(&object, 2).await.unwrap().read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "cde");
    assert!(bucket.read(&object, 3).await.is_err_and(|fault| fault.message.contains("cannot resume")));
    let older = Object { etag: "0x0".into(), ..object };
    assert!(bucket.read(&older, 0).await.is_err_and(|fault| fault.message.contains("replaced")));

    assert_eq!(bucket.head("absent").await, Ok(None));
    assert!(bucket.head("other").await.unwrap_err().is_missing_bucket());
    assert!(bucket.head("busy").await.unwrap_err().is_transient());
    let secret = Object { key: "secret".into(), ..older };
    let denied = "GET az://lake/secret: 403 AuthorizationPermissionMismatch: Said the server.";
    assert!(bucket.read(&secret, 0).await.is_err_and(|fault| fault.is_denied() && fault.message == denied));
    let asked = server.requests().len();
    assert!(bucket.head("../other/a").await.is_err() && server.requests().len() == asked);
}

#[tokio::test]
async fn a_service_principal_signs_in_to_its_own_account_only() {
    let server = Server::start(|request| match request.starts_with("POST /tenant/oauth2/v2.0/token ") {
        true if request.ends_with("&client_secret=the%20right%20one") => {
            "200 OK\n\n{\"access_token\": \"granted\"}".into()
        }
        true => "401 No\n\n{\"error\": \"invalid_client\"}".into(),
        false if request.contains("Bearer granted") => error(404, "BlobNotFound"),
        false => error(401, "NoAuthenticationInformation"),
    });
    let server = server.await;
    let extra = json!({"tenant_id": "tenant", "client_secret_auth_config": {"authority": format!("http://{}", server.address)}});
    let principal = |password: &str| json!({"login": "client", "password": password, "extra": extra});

    let own = try_bucket(&server, principal("the right one"), "lake@sales.dfs.core.windows.net").await.unwrap();
    assert_eq!(own.head("a").await, Ok(None));
    let other = try_bucket(&server, principal("the right one"), "lake@other.dfs.core.windows.net").await;
    assert!(other.is_err_and(|fault| fault.message.contains("the connection is to another")));
    let wrong = try_bucket(&server, principal("a wrong one"), "lake").await.unwrap().head("a").await.unwrap_err();
    assert!(wrong.is_denied() && wrong.message.contains("invalid_client"), "{wrong}");
}

/// Azure's library for Python gave this signature for the same request.
#[test]
fn a_key_signs_as_azures_library_does() {
    let headers = [("x-ms-date", DATE), ("x-ms-range", "bytes=2-"), ("x-ms-version", "2021-12-02")];
    let headers = headers.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let query = [("restype", "container"), ("prefix", "é a+/"), ("comp", "list")];
    assert_eq!(
        sign(b"key", "GET", &headers, "/sales/lake/a%20b", &query),
        "UucipOzP2dF0/GPtEIFkEdmp+gtm/uSL7Vr/FoejZi0="
    );
}

#[test]
fn connections_are_read_as_airflows_hook_reads_them() {
    let read = |connection: Value| -> Result<String, Fault> {
        let settings = Settings::of_connection(form_of(&Connection::from_json("c", &connection)?))?;
        let access = match settings.access {
            Access::Secret(secret) => secret,
            Access::Principal { tenant } => tenant,
            Access::Anonymous => "anonymous".to_owned(),
            Access::DefaultChain => "chain".to_owned(),
        };
        Ok(format!("{} {} {access}", settings.endpoint, settings.account_name.unwrap_or_default()))
    };
    let host = "sales.blob.core.windows.net";
    for (connection, access) in [
        (json!({"login": "sales", "password": "key", "extra": {"account_key": "unused"}}), "key"),
        (json!({"host": "sales", "extra": {"sas_token": null, "connection_string": ""}}), "chain"),
        (json!({"host": host, "login": "client", "password": "secret", "extra": {"tenant_id": "tenant"}}), "tenant"),
        (json!({"host": "https://sales.dfs.core.windows.net", "extra": {"extra__wasb__sas_token": "sig=1"}}), "sig=1"),
        (json!({"extra": {"sas_token": format!("https://{host}/lake?sig=1")}}), "sig=1"),
        (json!({"password": "unused", "extra": {"connection_string": "AccountName=sales;AccountKey=a==;"}}), "a=="),
    ] {
        assert_eq!(read(connection).unwrap(), format!("https://{host}/ sales {access}"));
    }
    let with_suffix = read(json!({"host": "sales-dualstack.blob.core.windows.net", "password": "key"}));
    assert!(with_suffix.unwrap().ends_with(" sales key"));
    let signed = |path: &str| json!({"extra": {"sas_token": format!("http://azurite/{path}?sig=hunter2")}});
    assert_eq!(read(signed("sales")).unwrap(), "http://azurite/sales sales sig=hunter2");
    for (connection, named) in [
        (signed("sales/lake"), "must end at the account"),
        (json!({"password": "hunter2"}), "names no storage account"),
        (json!({"host": format!("https://{host}/?sig=hunter2")}), "without a query"),
        (json!({"extra": {"connection_string": "hunter2"}}), "has no ="),
        (json!({"login": "sales", "extra": {"location_mode": "secondary"}}), "location_mode"),
    ] {
        let message = read(connection).unwrap_err().message;
        assert!(message.contains(named) && !message.contains("hunter2"), "{message}");
    }
}
