//! HDFS, through WebHDFS.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pitot_model::time::Time;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Http, Reply, Request, Transport, authorization, nested_headers, query, segment};
use crate::{Connection, Fault};

/// The limit of a reply's size. One reply lists a whole folder, at about 300 bytes an entry.
const BODY_BYTES: usize = 64 << 20;

/// A WebHDFS client. It is cheap to clone, and clones share their knowledge of which name node is active.
#[derive(Clone)]
pub struct Hdfs(Arc<Shared>);

struct Shared {
    name_nodes: Vec<Http>,
    active: AtomicUsize,
    /// The delegation token or the user's name, as a query.
    identity: String,
}

/// A file or folder in HDFS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The last segment of its path.
    pub name: String,
    /// Whether WebHDFS calls it a `DIRECTORY`.
    pub is_folder: bool,
    /// The size in bytes, which is 0 for a folder.
    pub size: u64,
    /// When it was last changed, to the millisecond.
    pub modified: Time,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    #[serde(default)]
    path_suffix: String,
    r#type: String,
    length: u64,
    modification_time: i64,
}

/// WebHDFS wraps each value in an object named for its type.
#[derive(Deserialize)]
struct Wrapped<T> {
    #[serde(rename = "FileStatus", alias = "FileStatuses")]
    inner: T,
}

impl Hdfs {
    pub(crate) fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        connection.expect_type(&["webhdfs", "swebhdfs", "hdfs", "http", "https"])?;
        let is_secure = connection.conn_type == "swebhdfs" || connection.flag("use_ssl") == Some(true);
        // A password is for a gateway such as Knox.
        let basic = authorization(connection).filter(|_| connection.password.is_some());
        let headers: Vec<_> = basic.into_iter().chain(nested_headers(connection)).collect();
        let name_node = |host: &str| {
            let base = connection.url_at(host.trim(), if is_secure { "https" } else { "http" })?;
            Ok(Http { body_bytes: BODY_BYTES, ..Http::at(transport.clone(), connection, base, &headers)? })
        };
        let name_nodes = connection.required_host()?.split(',').map(name_node).collect::<Result<_, Fault>>()?;
        let token = connection.text("delegation_token").or_else(|| connection.text("delegation"));
        let user = connection.login.clone().map(|login| ("user.name", login));
        let identity = query(token.map(|token| ("delegation", token)).or(user).as_slice());
        Ok(Self(Arc::new(Shared { name_nodes, active: AtomicUsize::new(0), identity })))
    }

    /// Looks up one file or folder. Returns `None` if the path does not exist.
    pub async fn status(&self, path: &str) -> Result<Option<Entry>, Fault> {
        let status: Option<Wrapped<Status>> = self.get(path, "GETFILESTATUS").await?;
        Ok(status.map(|status| entry(status.inner, path)))
    }

    /// Returns what a folder holds. A path that does not exist holds nothing, and so does a file.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>, Fault> {
        let listing: Option<Wrapped<Wrapped<Vec<Status>>>> = self.get(path, "LISTSTATUS").await?;
        let statuses = listing.into_iter().flat_map(|listing| listing.inner.inner);
        // A file lists itself, without a name.
        Ok(statuses.filter(|status| !status.path_suffix.is_empty()).map(|status| entry(status, path)).collect())
    }

    pub(crate) async fn test(&self) -> Result<String, Fault> {
        let root = self.status("/").await?;
        root.map(|_| "the name node answered".into())
            .ok_or_else(|| Fault::permanent("the name node has no root folder"))
    }

    /// Asks each name node in turn, beginning with the one that answered last.
    async fn get<T: DeserializeOwned>(&self, path: &str, operation: &str) -> Result<Option<T>, Fault> {
        let url = format!("webhdfs/v1/{}?op={operation}&{}", escape(path)?, self.0.identity);
        let request = Request::get(url.trim_end_matches('&'));
        let first = self.0.active.load(Ordering::Relaxed);
        let count = self.0.name_nodes.len();
        let mut faults = Vec::new();
        for index in (first..count).chain(0..first) {
            match self.0.name_nodes[index].send(&request).await.and_then(interpret) {
                Err(fault) if fault.is_transient() => faults.push(fault.message),
                outcome => {
                    self.0.active.store(index, Ordering::Relaxed);
                    return outcome;
                }
            }
        }
        Err(Fault::transient(faults.join("; ")))
    }
}

fn escape(path: &str) -> Result<String, Fault> {
    let segments = path.split('/').filter(|name| !matches!(*name, "" | ".")).map(segment);
    Ok(segments.collect::<Result<Vec<_>, _>>()?.join("/"))
}

fn interpret<T: DeserializeOwned>(reply: Reply) -> Result<Option<T>, Fault> {
    if reply.is_success() {
        return reply.parse("WebHDFS").map(Some);
    }
    let error = reply.json();
    let field = |name: &str| error["RemoteException"][name].as_str().unwrap_or_default();
    match field("exception") {
        // A 404 without one of these exceptions comes from something that is not a name node.
        "FileNotFoundException" | "ParentNotDirectoryException" => Ok(None),
        "StandbyException" | "ObserverRetryOnActiveException" | "RetriableException" | "SafeModeException" => {
            Err(Fault::transient(&reply.summary))
        }
        // A standby that is shown a delegation token wraps its refusal.
        _ if field("message").contains("StandbyException") => Err(Fault::transient(&reply.summary)),
        _ => Err(reply.fault()),
    }
}

fn entry(status: Status, asked: &str) -> Entry {
    let own_name = || asked.rsplit('/').find(|name| !name.is_empty()).unwrap_or_default().to_owned();
    Entry {
        name: Some(status.path_suffix).filter(|name| !name.is_empty()).unwrap_or_else(own_name),
        is_folder: status.r#type == "DIRECTORY",
        size: status.length,
        modified: Time::from_timestamp_millis(status.modification_time).unwrap_or_default(),
    }
}
