//! Tests of the S3 and SQS clients against a mock server.

use super::*;
use crate::Listing;
use crate::testing::{Server, clients};

async fn bucket(server: &Server, name: &str) -> Bucket {
    clients(&format!("aws://KEY:SECRET@/?endpoint_url=http://{}", server.address))
        .bucket(ObjectStore::S3, Some("c"), name)
        .await
        .unwrap()
}

fn listing(encoded: bool, keys: &[&str]) -> String {
    let entries: String =
        keys.iter().map(|key| format!("<Contents><Key>{key}</Key><ETag>\"e\"</ETag></Contents>")).collect();
    let encoding = if encoded { "<EncodingType>url</EncodingType>" } else { "" };
    format!("200 OK\n\n<ListBucketResult>{encoding}{entries}</ListBucketResult>")
}

fn error(status: u16, code: &str) -> String {
    format!("{status} No\n\n<Error><Code>{code}</Code><Message>said the server</Message></Error>")
}

async fn keys(bucket: &Bucket, listing: &Listing) -> Vec<String> {
    bucket.list(listing).await.unwrap().objects.into_iter().map(|object| object.key).collect()
}

#[tokio::test]
async fn keys_are_asked_for_encoded_only_where_xml_cannot_hold_them() {
    let pretending = Server::start(|request| listing(request.contains("encoding-type=url"), &["a b", "a+b"])).await;
    assert_eq!(keys(&bucket(&pretending, "lake").await, &Listing::default()).await, ["a b", "a+b"]);
    assert_eq!(pretending.requests().len(), 1);

    let mangling = Server::start(|request| match request.contains("encoding-type=url") {
        true => listing(true, &["a+%01", "a%2Bb"]),
        false => listing(false, &["a \u{FFFD}", "a+b"]),
    });
    assert_eq!(keys(&bucket(&mangling.await, "lake").await, &Listing::default()).await, ["a \u{1}", "a+b"]);
}

#[tokio::test]
async fn a_directory_bucket_is_listed_by_whole_folders() {
    let server = Server::start(|_| listing(false, &["d/b2", "d/a9", "d/b1", "d/c"])).await;
    let listing = Listing { prefix: "d/b".into(), start_after: Some("d/b1".into()), ..Listing::default() };
    let unsigned = clients(&format!("aws://?anonymous=true&endpoint_url=http://{}", server.address));
    let bucket = unsigned.bucket(ObjectStore::S3, Some("c"), "lake--use1-az4--x-s3").await.unwrap();
    assert_eq!(keys(&bucket, &listing).await, ["d/b2"]);
    assert!(!server.requests().concat().contains("start-after"));
}

#[tokio::test]
async fn a_refused_head_names_both_causes() {
    let server = Server::start(|_| error(403, "AccessDenied")).await;
    let fault = bucket(&server, "lake").await.head("a").await.unwrap_err();
    let names = ["credentials are wrong", "s3:ListBucket", "AccessDenied"];
    assert!(fault.is_denied() && names.iter().all(|part| fault.message.contains(part)), "{fault}");
}

#[tokio::test]
async fn a_missing_bucket_is_not_a_missing_key() {
    let server =
        Server::start(|request| if request.starts_with("HEAD /lake/ ") { "200 OK" } else { "404 No" }.into()).await;
    let lake = bucket(&server, "lake").await;
    assert_eq!([lake.head("a").await, lake.head("b").await], [Ok(None), Ok(None)]);
    assert_eq!(server.requests().len(), 3);
    let fault = bucket(&server, "typo").await.head("a").await.unwrap_err();
    assert!(!fault.is_transient() && fault.message.contains("no such bucket"), "{fault}");
}

#[tokio::test]
async fn another_region_is_followed_and_remembered() {
    let server = Server::start(|request| match request.contains("/eu-west-3/s3/") {
        true => listing(false, &["a"]),
        false => "301 Moved\nx-amz-bucket-region: eu-west-3".into(),
    });
    let server = server.await;
    let bucket = bucket(&server, "lake").await;
    for _ in 0..2 {
        assert_eq!(keys(&bucket, &Listing::default()).await, ["a"]);
    }
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn throttling_is_transient_and_is_not_retried_here() {
    let server = Server::start(|_| error(503, "SlowDown")).await;
    let fault = bucket(&server, "lake").await.list(&Listing::default()).await.unwrap_err();
    assert!(fault.is_transient() && fault.message.contains("SlowDown: said the server"), "{fault}");
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_partly_failed_delete_is_a_fault() {
    let server = Server::start(|request| match request.contains("ReceiveMessage") {
        true => "200 OK\n\n{\"Messages\": [{\"Body\": \"b\", \"ReceiptHandle\": \"r\"}]}".into(),
        false => "200 OK\n\n{\"Successful\": [], \"Failed\": [{\"Id\": \"0\", \"Code\": \"Stale\"}]}".into(),
    });
    let server = server.await;
    let queue = clients("aws://KEY:SECRET@").sqs(Some("c"), &format!("http://{}/1/q", server.address)).await.unwrap();
    assert_eq!(queue.receive().await.unwrap(), [QueueMessage { body: "b".into(), receipt: "r".into() }]);
    assert!(queue.delete(&["r".into()]).await.unwrap_err().message.contains("1 of 1 messages stayed: Stale"));
}
