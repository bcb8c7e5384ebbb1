//! moto, which imitates SQS, STS and S3 on one endpoint. It accepts any credentials.

use aws_sdk_sqs::config::Region;
use aws_sdk_sqs::types::QueueAttributeName;

use crate::S3;
use crate::http::HttpClient;
use crate::system::{Port, Process, programs, temp_folder};

pub struct Moto {
    s3: S3,
    sqs: aws_sdk_sqs::Client,
}

impl Moto {
    pub async fn start() -> Self {
        let folder = temp_folder("moto");
        let port = Port::reserve();
        let mut command = programs::command(&programs::venv_program("moto_server"), folder.path());
        command.args(["--host", "127.0.0.1", "--port", &port.number().to_string()]).env("TMPDIR", folder.path());
        let mut process = Process::new("moto", command, folder.path().join("log"));
        let http = HttpClient::new(&port.url());
        process.start(async || http.try_get("/").await).await;

        let config = aws_sdk_sqs::Config::builder()
            .endpoint_url(port.url())
            .region(Region::new(S3::REGION))
            .credentials_provider(S3::credentials());
        Self { sqs: aws_sdk_sqs::Client::from_conf(config.build()), s3: S3::new(port.url(), (process, port, folder)) }
    }

    pub fn url(&self) -> &str {
        self.s3.url()
    }

    /// The connection in Airflow's URI form, for all three services.
    pub fn conn_uri(&self) -> String {
        self.s3.conn_uri()
    }

    pub fn s3(&self) -> &S3 {
        &self.s3
    }

    pub fn sqs(&self) -> &aws_sdk_sqs::Client {
        &self.sqs
    }

    /// Returns the queue's URL, which the other methods take.
    pub async fn create_queue(&self, name: &str) -> String {
        self.sqs.create_queue().queue_name(name).send().await.expect("create a queue").queue_url.expect("its URL")
    }

    pub async fn send(&self, queue: &str, body: &str) {
        self.sqs.send_message().queue_url(queue).message_body(body).send().await.expect("send a message");
    }

    /// Messages not yet deleted, whether received or not.
    pub async fn queue_length(&self, queue: &str) -> usize {
        let waiting = self.attribute(queue, QueueAttributeName::ApproximateNumberOfMessages).await;
        let received = self.attribute(queue, QueueAttributeName::ApproximateNumberOfMessagesNotVisible).await;
        [waiting, received].iter().map(|count| count.parse::<usize>().expect("a count")).sum()
    }

    /// Sends the bucket's new objects to the queue. As on AWS, a test event comes first.
    pub async fn notify_queue(&self, bucket: &str, queue: &str) {
        self.s3.notify_queues(bucket, &[self.attribute(queue, QueueAttributeName::QueueArn).await]).await;
    }

    async fn attribute(&self, queue: &str, name: QueueAttributeName) -> String {
        let output = self.sqs.get_queue_attributes().queue_url(queue).attribute_names(name.clone()).send().await;
        output.expect("read the queue").attributes.and_then(|mut all| all.remove(&name)).expect("the attribute")
    }
}
