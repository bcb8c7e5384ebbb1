//! The clients of outside services, each made on first use and shared from then on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use pitot_model::ObjectStore;

use crate::aws::Aws;
use crate::http::cloud::azure::Azure;
use crate::http::cloud::gcs::Gcs;
use crate::http::{Route, Transport};
use crate::stamp::FileStamp;
use crate::{Airflow, Bucket, Connection, Database, Dialect, Fault, Hdfs, Http, Queue, Reply, Request, Vault, lock};

/// Makes and caches the clients of outside services. Ask for a client each time it is needed: that is cheap, and picks
/// up a changed connection, and rewritten credentials and certificates.
pub struct Clients {
    vault: Arc<Vault>,
    transport: OnceLock<Result<Transport, Fault>>,
    default_aws: OnceLock<Arc<Aws>>,
    aws: Cache<Arc<Aws>>,
    gcs: Cache<Gcs>,
    azure: Cache<Azure>,
    databases: Cache<Database>,
    web_services: Cache<Http>,
    chats: Cache<Http>,
    airflows: Cache<Airflow>,
    name_nodes: Cache<Hdfs>,
}

impl Clients {
    /// Starts with no clients. Nothing connects until a client is used.
    pub fn new(vault: Arc<Vault>) -> Self {
        Self {
            vault,
            transport: OnceLock::new(),
            default_aws: OnceLock::new(),
            aws: Cache::new(),
            gcs: Cache::new(),
            azure: Cache::new(),
            databases: Cache::new(),
            web_services: Cache::new(),
            chats: Cache::new(),
            airflows: Cache::new(),
            name_nodes: Cache::new(),
        }
    }

    /// Returns the vault from which connections are looked up.
    pub fn vault(&self) -> &Arc<Vault> {
        &self.vault
    }

    /// Returns the client of a bucket, without making a request to it. Without `conn`, the credentials come from the
    /// cloud's default chain.
    pub async fn bucket(&self, store: ObjectStore, conn: Option<&str>, name: &str) -> Result<Bucket, Fault> {
        match store {
            ObjectStore::S3 => self.aws(conn).await?.bucket(name).await,
            ObjectStore::Gcs => self.gcs(conn).await?.bucket(name),
            ObjectStore::Azure => self.azure(conn).await?.bucket(name),
        }
    }

    /// Returns the client of a queue. Without `conn`, the credentials come from the AWS default chain.
    pub async fn sqs(&self, conn: Option<&str>, queue_url: &str) -> Result<Queue, Fault> {
        self.aws(conn).await?.queue(queue_url).await
    }

    /// Returns the client of a database. No session is opened until a statement needs one.
    pub async fn sql(&self, conn: &str) -> Result<Database, Fault> {
        self.databases.get(self.vault.fetch_connection(conn).await?, |connection| {
            Database::new(connection, self.vault.for_connection(connection))
        })
    }

    /// Returns an HTTP client. Without `conn`, it has no credentials and takes only absolute URLs.
    pub async fn http(&self, conn: Option<&str>) -> Result<Http, Fault> {
        match conn {
            Some(id) => self.over_http(&self.web_services, self.vault.fetch_connection(id).await?, Http::new),
            None => Ok(Http::plain(self.transport()?)),
        }
    }

    /// Returns the scheme, host and port that a request goes to, by what was last known of the connection. The result
    /// is empty if that is nothing, or if the URL is not valid.
    pub fn origin(&self, conn: Option<&str>, request: &Request) -> String {
        let http = match conn {
            Some(id) => (self.vault.last_known_connection(id))
                .and_then(|connection| self.over_http(&self.web_services, connection, Http::new).ok()),
            None => self.transport().ok().map(Http::plain),
        };
        http.map(|http| http.origin(request)).unwrap_or_default()
    }

    /// Sends a request as Airflow's `HttpHook` would. Its URL is an endpoint, and the reply has only the start of its
    /// body.
    ///
    /// With `guards_headers`, a redirect fails if it would take the connection's headers to another origin.
    pub async fn send_as_in_airflow(
        &self,
        conn: &str,
        request: &Request,
        guards_headers: bool,
    ) -> Result<Reply, Fault> {
        let connection = self.vault.fetch_connection(conn).await?;
        connection.check_as_in_airflow()?;
        self.http(Some(conn)).await?.send_as_in_airflow(&connection, request, guards_headers).await
    }

    /// Returns the client of an outside Airflow. It signs in at its first request.
    pub async fn airflow(&self, conn: &str) -> Result<Airflow, Fault> {
        self.over_http(&self.airflows, self.vault.fetch_connection(conn).await?, Airflow::new)
    }

    /// Returns a WebHDFS client for the name nodes that the connection's host lists.
    pub async fn hdfs(&self, conn: &str) -> Result<Hdfs, Fault> {
        self.over_http(&self.name_nodes, self.vault.fetch_connection(conn).await?, Hdfs::new)
    }

    /// Makes a harmless request through the connection, and says what answered.
    pub async fn test(&self, conn: &str) -> Result<String, Fault> {
        let connection = self.vault.fetch_connection(conn).await?;
        let outcome = match connection.conn_type.as_str() {
            "aws" | "s3" => self.aws(Some(conn)).await?.test().await,
            "google_cloud_platform" => self.gcs(Some(conn)).await?.test().await,
            "wasb" => self.azure(Some(conn)).await?.test().await,
            "http" | "https" | "generic" => self.test_http(conn).await,
            "airflow" => self.airflow(conn).await?.test().await,
            "webhdfs" | "swebhdfs" | "hdfs" => self.hdfs(conn).await?.test().await,
            "smtp" | "email" | "slack" | "slackwebhook" | "telegram" => self.test_sender(&connection).await,
            _ if Dialect::of(&connection).is_ok() => self.sql(conn).await?.test().await,
            other => Err(connection.fault(format_args!("has the type {other}, which only templates can use"))),
        };
        let vault = self.vault.for_connection(&connection);
        outcome.map(|answer| vault.mask(&answer).into_owned()).map_err(|fault| vault.mask_fault(fault))
    }

    async fn test_http(&self, conn: &str) -> Result<String, Fault> {
        let http = self.http(Some(conn)).await?;
        let request = Request::get("");
        let reply = http.send(&request).await?;
        // Many services have nothing at their base URL, so a 404 still shows that they answer.
        match reply.fault() {
            fault if fault.is_denied() || fault.is_transient() => Err(fault),
            _ => Ok(format!("{} answered {}", http.origin(&request), reply.status)),
        }
    }

    pub(crate) async fn chat(&self, conn: &str) -> Result<Http, Fault> {
        self.over_http(&self.chats, self.vault.fetch_connection(conn).await?, Http::hiding_path)
    }

    /// Returns the cached client of `connection`, or calls `make` with a transport that has its certificates and
    /// proxies.
    fn over_http<T: Clone>(
        &self,
        cache: &Cache<T>,
        connection: Arc<Connection>,
        make: fn(Transport, &Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.over_route(cache, Route::of_http(&connection)?, connection, make)
    }

    fn over_route<T: Clone>(
        &self,
        cache: &Cache<T>,
        route: Route,
        connection: Arc<Connection>,
        make: fn(Transport, &Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        cache.get_with_files(connection, route.stamps(), |connection| {
            let transport = match route.is_default() {
                true => self.transport()?,
                false => Transport::with_client(route.client(connection)?, self.vault.clone()),
            };
            make(transport, connection)
        })
    }

    fn transport(&self) -> Result<Transport, Fault> {
        self.transport.get_or_init(|| Transport::new(self.vault.clone())).clone()
    }

    async fn gcs(&self, conn: Option<&str>) -> Result<Gcs, Fault> {
        self.over_http(&self.gcs, self.connection_or_blank(conn).await?, Gcs::new)
    }

    async fn azure(&self, conn: Option<&str>) -> Result<Azure, Fault> {
        let connection = self.connection_or_blank(conn).await?;
        self.over_route(&self.azure, Azure::route(&connection)?, connection, Azure::new)
    }

    /// Without `conn`, returns a connection that has no id and no settings, so that the environment's apply.
    async fn connection_or_blank(&self, conn: Option<&str>) -> Result<Arc<Connection>, Fault> {
        match conn {
            Some(id) => self.vault.fetch_connection(id).await,
            None => Ok(Arc::new(Connection { conn_type: "generic".into(), ..Connection::default() })),
        }
    }

    async fn aws(&self, conn: Option<&str>) -> Result<Arc<Aws>, Fault> {
        let make =
            |connection: Connection| Arc::new(Aws::new(connection.clone(), self.vault.for_connection(&connection)));
        let Some(id) = conn else { return Ok(self.default_aws.get_or_init(|| make(Connection::default())).clone()) };
        self.aws.get(self.vault.fetch_connection(id).await?, |connection| {
            connection.expect_type(&["aws", "s3"])?;
            Ok(make(connection.clone()))
        })
    }
}

/// One client per connection id.
struct Cache<T>(Mutex<HashMap<String, Cached<T>>>);

/// A client, with the connection and the files that it was made from.
struct Cached<T> {
    connection: Arc<Connection>,
    files: Vec<FileStamp>,
    client: T,
}

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, connection: Arc<Connection>, make: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        self.get_with_files(connection, Vec::new(), make)
    }

    fn get_with_files(
        &self,
        connection: Arc<Connection>,
        files: Vec<FileStamp>,
        make: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut clients = lock(&self.0);
        if let Some(cached) = clients.get(&connection.id)
            && cached.connection == connection
            && cached.files == files
        {
            return Ok(cached.client.clone());
        }
        let client = make(&connection)?;
        clients.insert(connection.id.clone(), Cached { connection, files, client: client.clone() });
        Ok(client)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_replaced_only_when_its_connection_changes() {
        let cache = Cache::new();
        let get = |uri, made| cache.get(Arc::new(Connection::parse("db", uri).unwrap()), |_| Ok(made)).unwrap();
        assert_eq!([get("postgres://a", 1), get("postgres://a", 2), get("postgres://b", 3)], [1, 1, 3]);
    }
}
