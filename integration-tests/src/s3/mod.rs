//! An S3 server, in process or MinIO, with a client to fill it.

mod in_process;
mod minio;
mod multipart;

use aws_sdk_s3::config::{Credentials, Region, RequestChecksumCalculation};
use aws_sdk_s3::types::{Event, NotificationConfiguration, QueueConfiguration};
use futures::StreamExt;

pub use minio::Notify;
pub use multipart::Upload;

use crate::http::percent_encode;

const PUTS_AT_ONCE: usize = 16;

pub struct S3 {
    client: aws_sdk_s3::Client,
    url: String,
    /// The ARNs that [`Self::notify`] points a bucket at.
    targets: Vec<String>,
    /// The server's process, which only MinIO has.
    process: Option<crate::system::Process>,
    _server: Box<dyn Send + Sync>,
}

impl S3 {
    pub const ACCESS_KEY: &str = "pitot-access-key";
    pub const SECRET_KEY: &str = "pitot-secret-key";
    pub const REGION: &str = "us-east-1";

    /// `server` is whatever must live for the URL to answer.
    pub(crate) fn new(url: String, server: impl Send + Sync + 'static) -> Self {
        let config = aws_sdk_s3::Config::builder()
            .endpoint_url(&url)
            .force_path_style(true)
            .region(Region::new(Self::REGION))
            .credentials_provider(Self::credentials())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        let client = aws_sdk_s3::Client::from_conf(config.build());
        Self { client, url, targets: Vec::new(), process: None, _server: Box::new(server) }
    }

    pub(crate) fn credentials() -> Credentials {
        Credentials::new(Self::ACCESS_KEY, Self::SECRET_KEY, None, None, "harness")
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn client(&self) -> &aws_sdk_s3::Client {
        &self.client
    }

    /// The connection in Airflow's URI form.
    pub fn conn_uri(&self) -> String {
        Self::conn_uri_via(&self.url)
    }

    /// The connection through another endpoint, such as a proxy.
    pub fn conn_uri_via(url: &str) -> String {
        let key = Self::ACCESS_KEY;
        let secret = Self::SECRET_KEY;
        let region = Self::REGION;
        format!("aws://{key}:{secret}@/?endpoint_url={}&region_name={region}", percent_encode(url))
    }

    pub async fn create_bucket(&self, bucket: &str) {
        self.client.create_bucket().bucket(bucket).send().await.expect("create a bucket");
    }

    /// Returns the ETag, without its quotes.
    pub async fn put(&self, bucket: &str, key: &str, body: impl Into<Vec<u8>>) -> String {
        let output = self.client.put_object().bucket(bucket).key(key).body(body.into().into()).send().await;
        let output = output.unwrap_or_else(|error| panic!("cannot put {key:?}: {error:?}"));
        output.e_tag().unwrap_or_default().trim_matches('"').into()
    }

    /// Puts several objects at a time, in no order. Each one's body is its key.
    pub async fn put_many(&self, bucket: &str, keys: impl IntoIterator<Item = impl AsRef<str>>) {
        futures::stream::iter(keys)
            .for_each_concurrent(PUTS_AT_ONCE, |key| async move {
                self.put(bucket, key.as_ref(), key.as_ref()).await;
            })
            .await;
    }

    pub async fn delete(&self, bucket: &str, key: &str) {
        self.client.delete_object().bucket(bucket).key(key).send().await.expect("delete an object");
    }

    /// Sends the bucket's new objects to the targets given to [`Self::minio_with`], which must be up by now.
    pub async fn notify(&self, bucket: &str) {
        assert!(!self.targets.is_empty(), "this server has no notification target: see S3::minio_with");
        self.notify_queues(bucket, &self.targets).await;
    }

    pub(crate) async fn notify_queues(&self, bucket: &str, arns: &[String]) {
        let queues = arns.iter().map(|arn| {
            QueueConfiguration::builder().queue_arn(arn).events(Event::S3ObjectCreated).build().expect("a queue")
        });
        let configuration = NotificationConfiguration::builder().set_queue_configurations(Some(queues.collect()));
        let request = self.client.put_bucket_notification_configuration().bucket(bucket);
        request.notification_configuration(configuration.build()).send().await.expect("set up notifications");
    }
}

/// Turns each `async fn scenario(s3: S3)` into the tests `scenario::in_process` and `scenario::minio`.
#[macro_export]
macro_rules! on_each_s3 {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            async fn in_process() {
                super::$scenario($crate::S3::in_process()).await;
            }

            #[tokio::test]
            async fn minio() {
                if let Some(s3) = $crate::S3::minio().await {
                    super::$scenario(s3).await;
                }
            }
        }
    )+};
}
