//! One S3 bucket.

use std::error::Error;
use std::sync::{Arc, Mutex};

use aws_sdk_s3::Client;
use aws_sdk_s3::config::Region;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::list_objects_v2::{ListObjectsV2Error, ListObjectsV2Output};
use aws_sdk_s3::types::EncodingType;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use super::account::{Account, Session};
use super::fault::status;
use super::listing::{decode_names, has_mangled_names, object, page_of};
use crate::bucket::{BucketClient, cannot_resume, replaced};
use crate::{Content, Fault, Listing, Object, Order, Page, lock};

/// The header in which S3 names a bucket's region.
const REGION_HEADER: &str = "x-amz-bucket-region";
/// With status 400, these codes mean that the bucket may be in another region.
const WRONG_REGION_CODES: [&str; 2] = ["AuthorizationHeaderMalformed", "IllegalLocationConstraintException"];
const FORBIDDEN: &str = "403 means that the credentials are wrong, or that the key is missing and they lack \
                         s3:ListBucket; a listing got";

type Outcome<T, E> = Result<T, Box<SdkError<E, HttpResponse>>>;

/// The client of one S3 bucket. Its clones share what they learn of the bucket's region.
#[derive(Clone)]
pub(super) struct S3Bucket(Arc<Shared>);

struct Shared {
    name: String,
    account: Arc<Account>,
    access: Mutex<Access>,
    exists: OnceCell<()>,
}

/// A session's client, set to the bucket's region once that is known.
#[derive(Clone)]
struct Access {
    session: Arc<Session>,
    client: Client,
}

impl Access {
    fn of(session: &Arc<Session>) -> Self {
        Self { session: session.clone(), client: session.s3.clone() }
    }
}

impl S3Bucket {
    pub(super) fn new(name: &str, account: Arc<Account>, session: &Arc<Session>) -> Self {
        let access = Mutex::new(Access::of(session));
        Self(Arc::new(Shared { name: name.into(), account, access, exists: OnceCell::new() }))
    }

    /// Makes later requests with this session's credentials.
    pub(super) fn adopt(&self, session: &Arc<Session>) {
        let mut access = lock(&self.0.access);
        if !Arc::ptr_eq(&access.session, session) {
            *access = Access::of(session);
        }
    }

    fn name(&self) -> &str {
        &self.0.name
    }

    async fn look_up(&self, key: &str) -> Result<Option<Object>, Fault> {
        let reply = self.call(|client| client.head_object().bucket(self.name()).key(key).send().boxed()).await;
        match reply {
            Ok(reply) => Ok(Some(object(key, reply.content_length(), reply.e_tag(), reply.last_modified()))),
            Err(error) => match status(&error) {
                Some(404) => self.0.exists.get_or_try_init(|| self.verify()).await.map(|_| None),
                Some(403) => self.find_by_listing(key).await.map_err(|fault| fault.context(FORBIDDEN)),
                Some(400) => self.find_by_listing(key).await,
                _ => Err(self.0.account.classify(&error)),
            },
        }
    }

    async fn download(&self, object: &Object, offset: u64) -> Result<Content, Fault> {
        let key = object.key.as_str();
        let range = (offset > 0).then(|| format!("bytes={offset}-"));
        let request =
            |client: &Client| client.get_object().bucket(self.name()).key(key).set_range(range.clone()).send().boxed();
        let reply = self.call(request).await.map_err(|error| self.0.account.classify(&error))?;
        let etag = reply.e_tag().unwrap_or_default().trim_matches('"');
        if !etag.is_empty() && !object.etag.is_empty() && etag != object.etag {
            return Err(replaced());
        }
        if range.is_some() && reply.content_range().is_none() {
            return Err(cannot_resume());
        }
        Ok(Box::new(Box::pin(reply.body.into_async_read())))
    }

    /// Lists a directory bucket, which takes whole folders only and no starting key, and filters the page here.
    async fn unordered_page(&self, listing: &Listing) -> Result<Page, Fault> {
        let folder = &listing.prefix[..listing.prefix.rfind('/').map_or(0, |slash| slash + 1)];
        let mut page =
            self.page(&Listing { prefix: folder.into(), start_after: None, ..listing.clone() }, None).await?;
        page.narrow_to(listing);
        Ok(page)
    }

    /// Requests one page. Names are asked for URL-encoded only where XML could not carry them, since some servers claim
    /// to encode and do not.
    async fn page(&self, listing: &Listing, max_keys: Option<i32>) -> Result<Page, Fault> {
        let reply = match self.send_listing(listing, max_keys, None).await {
            Ok(reply) if !has_mangled_names(&page_of(&reply)) => Ok(reply),
            Err(error) if status(&error) != Some(200) => Err(error),
            _ => self.send_listing(listing, max_keys, Some(EncodingType::Url)).await,
        };
        let reply = reply.map_err(|error| self.0.account.classify(&error))?;
        let mut page = page_of(&reply);
        if reply.is_truncated() == Some(true) && page.next.is_none() {
            return Err(Fault::permanent("the server cut the listing short without a continuation token"));
        }
        if reply.encoding_type() == Some(&EncodingType::Url) {
            decode_names(&mut page);
        }
        Ok(page)
    }

    async fn send_listing(
        &self,
        listing: &Listing,
        max_keys: Option<i32>,
        encoding: Option<EncodingType>,
    ) -> Outcome<ListObjectsV2Output, ListObjectsV2Error> {
        let request = |client: &Client| {
            let request = client.list_objects_v2().bucket(self.name()).prefix(&listing.prefix).set_max_keys(max_keys);
            let request =
                request.set_encoding_type(encoding.clone()).set_delimiter(listing.delimiter.then(|| "/".into()));
            let request = request.set_start_after(listing.start_after.clone().filter(|key| !key.is_empty()));
            request.set_continuation_token(listing.token.clone()).send().boxed()
        };
        self.call(request).await
    }

    /// Checks that the bucket exists. A HEAD's reply has no body, so a missing key and a missing bucket look alike.
    async fn verify(&self) -> Result<(), Fault> {
        let Err(error) = self.call(|client| client.head_bucket().bucket(self.name()).send().boxed()).await else {
            return Ok(());
        };
        match (status(&error), self.0.account.classify(&error)) {
            (Some(404), _) => Err(Fault::missing_bucket(format!("no such bucket {:?}", self.name()))),
            (_, fault) if fault.is_transient() => Err(fault),
            _ => Ok(()),
        }
    }

    /// Looks up a key by a listing, which either settles whether the key is there, or is refused with the reason that a
    /// HEAD cannot carry.
    async fn find_by_listing(&self, key: &str) -> Result<Option<Object>, Fault> {
        let page = self.page(&Listing { prefix: key.into(), ..Listing::default() }, Some(1)).await?;
        Ok(page.objects.into_iter().find(|object| object.key == key))
    }

    /// Sends a request. Sends it again if the bucket is in another region, or if its credentials have been replaced.
    async fn call<T, E, F>(&self, send: F) -> Outcome<T, E>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Fn(&Client) -> BoxFuture<'static, Result<T, SdkError<E, HttpResponse>>>,
    {
        let account = &self.0.account;
        let mut may_renew = true;
        let mut may_move = true;
        loop {
            let access = lock(&self.0.access).clone();
            let error = match send(&access.client).await {
                Ok(reply) => {
                    account.found_credentials();
                    return Ok(reply);
                }
                Err(error) => Box::new(error),
            };
            if status(&error).is_some() {
                account.found_credentials();
            }
            let hint = region_hint(&error);
            if may_move && self.follow(hint, &access).await {
                may_move = false;
                continue;
            }
            if may_renew && account.awaits_renewal(&error) {
                access.session.discard();
            }
            let may_be_refusal = matches!(status(&error), None | Some(400 | 403));
            if !(may_renew && may_be_refusal && self.renew(&access).await) {
                return Err(error);
            }
            may_renew = false;
            // A new session starts in the connection's region.
            may_move = true;
        }
    }

    /// Returns whether the account has newer credentials than those of `used`.
    async fn renew(&self, used: &Access) -> bool {
        let Ok(session) = self.0.account.session().await else { return false };
        self.adopt(&session);
        !Arc::ptr_eq(&session, &used.session)
    }

    /// Returns whether the bucket is in another region than that of `used`, and remembers that region.
    async fn follow(&self, hint: RegionHint, used: &Access) -> bool {
        let region = match hint {
            RegionHint::Named(region) => Some(region),
            RegionHint::Unnamed => self.ask_region(&used.client).await,
            RegionHint::None => None,
        };
        let Some(region) = region.filter(|region| used.client.config().region() != Some(region)) else { return false };
        let client = Client::from_conf(used.client.config().to_builder().region(region).build());
        *lock(&self.0.access) = Access { session: used.session.clone(), client };
        true
    }

    /// Asks for the bucket's region with a HEAD. S3 names the region even when it refuses the request.
    async fn ask_region(&self, client: &Client) -> Option<Region> {
        match client.head_bucket().bucket(self.name()).send().boxed().await {
            Ok(reply) => reply.bucket_region.map(Region::new),
            Err(error) => region_in(&error),
        }
    }
}

impl BucketClient for S3Bucket {
    fn order(&self) -> Order {
        if self.name().ends_with("--x-s3") { Order::WholeFolders } else { Order::Bytewise }
    }

    fn head<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Object>, Fault>> {
        self.look_up(key).boxed()
    }

    fn list<'a>(&'a self, listing: &'a Listing) -> BoxFuture<'a, Result<Page, Fault>> {
        if self.order() == Order::Bytewise {
            self.page(listing, None).boxed()
        } else {
            self.unordered_page(listing).boxed()
        }
    }

    fn read<'a>(&'a self, object: &'a Object, offset: u64) -> BoxFuture<'a, Result<Content, Fault>> {
        self.download(object, offset).boxed()
    }
}

/// What a refusal says of the bucket's region.
enum RegionHint {
    Named(Region),
    /// The bucket may be in another region, which a HEAD of the bucket would name.
    Unnamed,
    None,
}

/// Reads a refusal as botocore's `S3RegionRedirectorv2` does. The refusal of a HEAD has no body, and so no code.
fn region_hint<E: ProvideErrorMetadata>(error: &SdkError<E, HttpResponse>) -> RegionHint {
    let has_other_cause = error.code().is_some_and(|code| !WRONG_REGION_CODES.contains(&code));
    match (status(error), region_in(error)) {
        (Some(301 | 302 | 307 | 400), Some(region)) => RegionHint::Named(region),
        (Some(301 | 302 | 307), None) => RegionHint::Unnamed,
        (Some(400), None) if !has_other_cause => RegionHint::Unnamed,
        _ => RegionHint::None,
    }
}

fn region_in<E>(error: &SdkError<E, HttpResponse>) -> Option<Region> {
    let response = error.raw_response()?;
    let body = response.body().bytes().and_then(|body| std::str::from_utf8(body).ok()).unwrap_or_default();
    let in_body = body.split_once("<Region>").and_then(|(_, rest)| rest.split('<').next());
    let region = response.headers().get(REGION_HEADER).or(in_body)?;
    (!region.is_empty()).then(|| Region::new(region.to_owned()))
}
