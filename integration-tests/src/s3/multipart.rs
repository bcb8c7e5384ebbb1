//! A multipart upload, step by step, so that a scenario can act between the steps.

use aws_sdk_s3::types::{CompletedMultipartUpload, CompletedPart};

use super::S3;

pub struct Upload {
    client: aws_sdk_s3::Client,
    bucket: String,
    key: String,
    id: String,
    parts: Vec<CompletedPart>,
}

impl S3 {
    pub async fn begin_upload(&self, bucket: &str, key: &str) -> Upload {
        let begun = self.client.create_multipart_upload().bucket(bucket).key(key).send().await;
        let id = begun.expect("begin an upload").upload_id.expect("an upload id");
        Upload { client: self.client.clone(), bucket: bucket.into(), key: key.into(), id, parts: Vec::new() }
    }
}

impl Upload {
    /// Every part but the last must have at least 5 MiB.
    pub async fn part(&mut self, body: impl Into<Vec<u8>>) {
        let number = i32::try_from(self.parts.len() + 1).expect("few parts");
        let request = self.client.upload_part().bucket(&self.bucket).key(&self.key).upload_id(&self.id);
        let sent = request.part_number(number).body(body.into().into()).send().await.expect("upload a part");
        self.parts.push(CompletedPart::builder().part_number(number).set_e_tag(sent.e_tag).build());
    }

    pub async fn complete(self) {
        let parts = CompletedMultipartUpload::builder().set_parts(Some(self.parts)).build();
        let request = self.client.complete_multipart_upload().bucket(self.bucket).key(self.key).upload_id(self.id);
        request.multipart_upload(parts).send().await.expect("complete an upload");
    }

    pub async fn abort(self) {
        let request = self.client.abort_multipart_upload().bucket(self.bucket).key(self.key).upload_id(self.id);
        request.send().await.expect("abort an upload");
    }
}
