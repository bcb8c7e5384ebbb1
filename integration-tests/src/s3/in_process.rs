//! The s3s-fs server, which needs no installation, corrected where it differs from S3 in ways that Pitot would notice.
//!
//! By itself it lists no ETags, claims `encoding-type=url` without encoding, fails on the HEAD of a key that is only a
//! folder, and shows an overwritten object for a moment with its old ETag.

use std::collections::HashMap;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use s3s::auth::SimpleAuth;
use s3s::dto::*;
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{S3Request, S3Response, S3Result, s3_error};
use s3s_fs::FileSystem;
use tokio::sync::RwLock;

use super::S3;
use crate::http::{Listener, percent_decode, percent_encode};
use crate::system::temp_folder;

type Outcome<T> = S3Result<S3Response<T>>;

impl S3 {
    /// A server on the test's own runtime. It checks signatures.
    pub fn in_process() -> Self {
        let folder = temp_folder("s3");
        let files = FileSystem::new(folder.path()).expect("open the folder");
        let mut service = S3ServiceBuilder::new(Corrected { files, etags: RwLock::default() });
        service.set_auth(SimpleAuth::from_single(Self::ACCESS_KEY, Self::SECRET_KEY));
        let listener = Listener::start(Router::new().fallback(serve).with_state(service.build()));
        Self::new(listener.url(), (listener, folder))
    }
}

async fn serve(State(service): State<S3Service>, request: Request) -> Result<Response, StatusCode> {
    let (head, body) = request.into_parts();
    // The body is read in full first, so that a slow upload holds no lock.
    let body = axum::body::to_bytes(body, usize::MAX).await.map_err(|_| StatusCode::BAD_REQUEST)?;
    let response = service.call(Request::from_parts(head, body.into())).await;
    Ok(response.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?.map(Body::new))
}

struct Corrected {
    files: FileSystem,
    /// The ETags, keyed by bucket and key. The lock also makes each write atomic for readers.
    etags: RwLock<HashMap<(String, String), ETag>>,
}

#[async_trait::async_trait]
impl s3s::S3 for Corrected {
    async fn list_objects_v2(&self, mut request: S3Request<ListObjectsV2Input>) -> Outcome<ListObjectsV2Output> {
        let bucket = request.input.bucket.clone();
        let token = request.input.continuation_token.clone();
        request.input.continuation_token = token.as_deref().map(percent_decode);
        request.input.max_keys = request.input.max_keys.map(|wanted| wanted.min(1000));
        let etags = self.etags.read().await;
        let mut response = self.files.list_objects_v2(request).await?;
        let page = &mut response.output;
        for object in page.contents.iter_mut().flatten() {
            object.e_tag = object.key.clone().and_then(|key| etags.get(&(bucket.clone(), key)).cloned());
        }
        // The token is a key, which XML may not be able to carry.
        page.continuation_token = token;
        page.next_continuation_token = page.next_continuation_token.as_deref().map(percent_encode);
        if page.encoding_type.is_some() {
            encode_names(page);
        }
        Ok(response)
    }

    async fn head_object(&self, request: S3Request<HeadObjectInput>) -> Outcome<HeadObjectOutput> {
        let etags = self.etags.read().await;
        if !etags.contains_key(&(request.input.bucket.clone(), request.input.key.clone())) {
            return Err(s3_error!(NoSuchKey));
        }
        self.files.head_object(request).await
    }

    async fn get_object(&self, request: S3Request<GetObjectInput>) -> Outcome<GetObjectOutput> {
        let _no_writes = self.etags.read().await;
        self.files.get_object(request).await
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> Outcome<PutObjectOutput> {
        let name = (request.input.bucket.clone(), request.input.key.clone());
        let mut etags = self.etags.write().await;
        let response = self.files.put_object(request).await?;
        etags.extend(response.output.e_tag.clone().map(|etag| (name, etag)));
        Ok(response)
    }

    async fn delete_object(&self, request: S3Request<DeleteObjectInput>) -> Outcome<DeleteObjectOutput> {
        let mut etags = self.etags.write().await;
        etags.remove(&(request.input.bucket.clone(), request.input.key.clone()));
        self.files.delete_object(request).await
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> Outcome<CompleteMultipartUploadOutput> {
        let name = (request.input.bucket.clone(), request.input.key.clone());
        let mut etags = self.etags.write().await;
        let mut response = self.files.complete_multipart_upload(request).await?;
        if let Some(output) = response.output.future.take() {
            response.output = output.await?;
        }
        etags.extend(response.output.e_tag.clone().map(|etag| (name, etag)));
        Ok(response)
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> Outcome<CreateMultipartUploadOutput> {
        self.files.create_multipart_upload(request).await
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> Outcome<UploadPartOutput> {
        self.files.upload_part(request).await
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> Outcome<AbortMultipartUploadOutput> {
        self.files.abort_multipart_upload(request).await
    }

    async fn create_bucket(&self, request: S3Request<CreateBucketInput>) -> Outcome<CreateBucketOutput> {
        self.files.create_bucket(request).await
    }

    async fn head_bucket(&self, request: S3Request<HeadBucketInput>) -> Outcome<HeadBucketOutput> {
        self.files.head_bucket(request).await
    }

    async fn list_buckets(&self, request: S3Request<ListBucketsInput>) -> Outcome<ListBucketsOutput> {
        self.files.list_buckets(request).await
    }
}

/// Encodes the names in a listing as S3 does: slashes stay, and a space becomes `+`.
fn encode_names(page: &mut ListObjectsV2Output) {
    let keys = page.contents.iter_mut().flatten().map(|object| &mut object.key);
    let prefixes = page.common_prefixes.iter_mut().flatten().map(|common| &mut common.prefix);
    let echoed = [&mut page.prefix, &mut page.delimiter, &mut page.start_after];
    for name in keys.chain(prefixes).chain(echoed).flatten() {
        *name = percent_encode(name).replace("%2F", "/").replace("%20", "+");
    }
}
