//! Keeps one connection's credentials current.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_config::SdkConfig;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use futures::FutureExt;
use tokio::sync::Mutex;

use super::{config, fault};
use crate::http::Route;
use crate::stamp::FileStamp;
use crate::{Connection, Fault, Vault};

pub(super) struct Account {
    pub connection: Connection,
    pub vault: Arc<Vault>,
    session: Mutex<Option<Arc<Session>>>,
    has_found_credentials: AtomicBool,
}

/// The SDK's clients, which read the AWS files once and keep what they found.
pub(super) struct Session {
    pub config: SdkConfig,
    pub s3: aws_sdk_s3::Client,
    files: Vec<FileStamp>,
    is_discarded: AtomicBool,
}

impl Session {
    /// Makes the account look for credentials again.
    pub fn discard(&self) {
        self.is_discarded.store(true, Ordering::Relaxed);
    }
}

impl Account {
    pub fn new(connection: Connection, vault: Arc<Vault>) -> Self {
        Self { connection, vault, session: Mutex::new(None), has_found_credentials: AtomicBool::new(false) }
    }

    /// Returns the same session until it is discarded, or a file that it was made from changes.
    pub async fn session(&self) -> Result<Arc<Session>, Fault> {
        let mut current = self.session.lock().await;
        let mut files = Route::of_aws(&self.connection, true)?.stamps();
        files.push(shared_file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
        files.push(shared_file("AWS_CONFIG_FILE", "~/.aws/config"));
        if let Some(session) = current.as_ref()
            && session.files == files
            && !session.is_discarded.load(Ordering::Relaxed)
        {
            return Ok(session.clone());
        }
        let config = config::load(&self.connection).boxed().await?;
        let s3 = config::s3_client(&config, &self.connection)?;
        let session = Arc::new(Session { config, s3, files, is_discarded: AtomicBool::new(false) });
        *current = Some(session.clone());
        Ok(session)
    }

    /// Notes that a request was signed and answered, which shows that the account has had credentials.
    pub fn found_credentials(&self) {
        self.has_found_credentials.store(true, Ordering::Relaxed);
    }

    /// Whether a request failed for credentials that have expired, or that have gone as they do while a tool
    /// rewrites their file.
    pub fn awaits_renewal<E>(&self, error: &SdkError<E, HttpResponse>) -> bool
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let had_credentials = self.has_found_credentials.load(Ordering::Relaxed);
        fault::has_expired(error) || (had_credentials && fault::lacks_credentials(error))
    }

    pub fn classify<E: ProvideErrorMetadata + Error + 'static>(&self, error: &SdkError<E, HttpResponse>) -> Fault {
        let fault = fault::classify(error);
        if self.awaits_renewal(error) { Fault::transient(fault.message) } else { fault }
    }
}

fn shared_file(variable: &str, default: &str) -> FileStamp {
    let path = PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| default.into()));
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => FileStamp::of(home.join(below)),
        _ => FileStamp::of(&path),
    }
}
