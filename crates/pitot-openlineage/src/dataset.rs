//! Names datasets by the conventions of the OpenLineage specification.

use std::path::{Path, PathBuf};

use pitot_connect::{Connection, Dialect, Table, Vault};
use pitot_model::ObjectStore;
use pitot_model::definition::Match;
use pitot_model::pattern::KeyPattern;

use crate::masked;

/// The schemes whose URLs name a table as `/database/schema/table`, besides PostgreSQL, MySQL and BigQuery.
const OTHER_DATABASES: [&str; 9] =
    ["cassandra", "db2", "hive", "mssql", "oracle", "redshift", "snowflake", "teradata", "trino"];
const POSTGRES_PORT: u16 = 5432;
const MYSQL_PORT: u16 = 3306;

/// A dataset, as OpenLineage knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dataset {
    /// Where the data lies, such as a bucket or a database server.
    pub namespace: String,
    pub name: String,
}

impl Dataset {
    /// Returns the dataset that stands for one of Pitot's own, whose place is not known.
    pub fn plain(job_namespace: &str, name: &str) -> Self {
        Self { namespace: format!("pitot://{job_namespace}"), name: name.to_owned() }
    }

    /// Returns the dataset at a URL, or `None` if the text is not the URL of any data.
    pub fn at(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let scheme = scheme.to_ascii_lowercase();
        let host = authority.rsplit('@').next().unwrap_or_default();
        // An object's key is taken as it is written. In any other URL, a query is no part of the name.
        let key = Some(path.trim_matches('/')).filter(|key| !key.is_empty()).unwrap_or("/");
        let path = path.split(['?', '#']).next().unwrap_or_default().trim_matches('/');
        let dotted = path.replace('/', ".");
        let (namespace, name) = match scheme.as_str() {
            "file" if host.is_empty() => ("file".to_owned(), format!("/{path}")),
            _ if host.is_empty() => return None,
            "s3" | "s3a" | "s3n" => (format!("s3://{host}"), key.to_owned()),
            "gs" | "gcs" => (format!("gs://{host}"), key.to_owned()),
            // On Azure, the container stands where other URLs have a user.
            "az" | "azure" | "wasb" | "wasbs" => (format!("wasbs://{authority}"), key.to_owned()),
            "abfs" | "abfss" => (format!("abfss://{authority}"), key.to_owned()),
            "file" | "hdfs" | "webhdfs" => (format!("{scheme}://{host}"), format!("/{path}")),
            _ if path.is_empty() => return None,
            "postgres" | "postgresql" => (server("postgres", host, POSTGRES_PORT), dotted),
            "mysql" | "mariadb" => (server("mysql", host, MYSQL_PORT), dotted),
            "bigquery" => ("bigquery".to_owned(), format!("{host}.{dotted}")),
            other if OTHER_DATABASES.contains(&other) => (format!("{scheme}://{host}"), dotted),
            _ => (format!("{scheme}://{host}"), path.to_owned()),
        };
        Some(Self { namespace, name })
    }

    /// Returns the dataset of the objects whose keys match `pattern`. `bucket` is a URL without a path.
    pub fn of_objects(bucket: &str, pattern: &str, matching: Match) -> Option<Self> {
        Self::at(&format!("{bucket}/{}", fixed_part(pattern, matching)?))
    }

    /// Does what [`Self::of_objects`] does, given the bucket's name.
    pub fn in_bucket(store: ObjectStore, bucket: &str, pattern: &str, matching: Match) -> Option<Self> {
        Self::of_objects(store.url(bucket, "").trim_end_matches('/'), pattern, matching)
    }

    /// Adds the storage account to the namespace of an Azure container that was named without one.
    pub fn in_account(mut self, account: impl FnOnce() -> Option<String>) -> Self {
        let is_on_azure = ["wasbs://", "abfss://"].iter().any(|scheme| self.namespace.starts_with(scheme));
        if is_on_azure
            && !self.namespace.contains('@')
            && let Some(account) = account()
        {
            self.namespace += &format!("@{account}.dfs.core.windows.net");
        }
        self
    }

    /// Returns the dataset of the local files that match `pattern`. A relative pattern starts from `folder`.
    pub fn of_files(folder: Option<&Path>, pattern: &str, matching: Match) -> Option<Self> {
        let fixed = PathBuf::from(fixed_part(pattern, matching)?);
        let path = if fixed.is_absolute() { fixed } else { folder?.join(fixed) };
        let name = PathBuf::from_iter(path.components()).to_string_lossy().into_owned();
        Some(Self { namespace: "file".to_owned(), name })
    }

    /// Returns the dataset of the files that match `pattern` on the connection's first WebHDFS server.
    pub fn of_hdfs_files(connection: &Connection, pattern: &str, matching: Match) -> Option<Self> {
        let first = connection.host.as_deref()?.split(',').next()?.trim();
        let host = first.split_once("://").map_or(first, |(_, rest)| rest).split('/').next()?;
        let url = connection.port.map_or_else(|| format!("webhdfs://{host}"), |port| server("webhdfs", host, port));
        Self::of_objects(&url, pattern, matching)
    }

    /// Returns the dataset of `table` or `schema.table` in the connection's database.
    pub fn of_table(connection: &Connection, table: &str) -> Option<Self> {
        let mut parts = Table::split_name(table).ok()?;
        let has_schema = parts.len() > 1;
        let extra = |name: &str| connection.extra.get(name).and_then(|value| value.as_str());
        let host = connection.host.as_deref().unwrap_or("localhost");
        let namespace = match Dialect::of(connection).ok()? {
            Dialect::Postgres => {
                if !has_schema {
                    // Airflow's provider assumes this schema too.
                    parts.insert(0, "public".to_owned());
                }
                let named = extra("dbname").or(extra("database")).or(connection.schema.as_deref());
                // PostgreSQL's clients take the user's name for a database that is not named.
                parts.insert(0, named.or(connection.login.as_deref())?.to_owned());
                server("postgres", host, connection.port.unwrap_or(POSTGRES_PORT))
            }
            Dialect::MySql => {
                if !has_schema {
                    parts.insert(0, connection.schema.clone()?);
                }
                server("mysql", host, connection.port.unwrap_or(MYSQL_PORT))
            }
            Dialect::Sqlite => format!("sqlite://{}", connection.host.as_deref().or(connection.schema.as_deref())?),
        };
        Some(Self { namespace, name: parts.join(".") })
    }

    /// Returns the dataset with its secrets masked. The scheme stays, even if somebody's password is `postgres`.
    pub fn masked(self, vault: &Vault) -> Self {
        let namespace = match self.namespace.split_once("://") {
            Some((scheme, place)) => format!("{scheme}://{}", masked(vault, place)),
            None => self.namespace.clone(),
        };
        Self { namespace, name: masked(vault, &self.name) }
    }
}

/// Returns the URL of a server, with `port` unless `host` has one.
fn server(scheme: &str, host: &str, port: u16) -> String {
    let has_port = host.rsplit_once(':').is_some_and(|(_, end)| end.parse::<u16>().is_ok());
    if has_port { format!("{scheme}://{host}") } else { format!("{scheme}://{host}:{port}") }
}

/// Returns the one key that matches `pattern` or, if there can be several, the folder that holds them all.
fn fixed_part(pattern: &str, matching: Match) -> Option<String> {
    let pattern = KeyPattern::new(pattern, matching).ok()?;
    if let Some(key) = pattern.literal() {
        return Some(key.into_owned());
    }
    let prefix = pattern.prefix();
    let end = prefix.rfind('/').map_or(0, |slash| slash + 1);
    Some(prefix[..end].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(dataset: Option<Dataset>) -> String {
        dataset.map(|dataset| format!("{} {}", dataset.namespace, dataset.name)).unwrap_or_default()
    }

    #[test]
    fn urls_are_named_as_the_specification_has_it() {
        let cases = [
            ("S3A://lake/in/a?b#1.csv", "s3://lake in/a?b#1.csv"),
            ("s3://lake", "s3://lake /"),
            ("gcs://lake/orders/", "gs://lake orders"),
            ("wasb://raw@acme.blob.core.windows.net/a", "wasbs://raw@acme.blob.core.windows.net a"),
            ("abfss://raw@acme.dfs.core.windows.net/a/b", "abfss://raw@acme.dfs.core.windows.net a/b"),
            ("file:///data/in/", "file /data/in"),
            ("hdfs://node:8020/data", "hdfs://node:8020 /data"),
            ("postgresql://etl:secret@db/shop/public/orders?password=secret", "postgres://db:5432 shop.public.orders"),
            ("mysql://db:3307/shop/orders", "mysql://db:3307 shop.orders"),
            ("bigquery://acme/shop/orders", "bigquery acme.shop.orders"),
            ("trino://db:8080/lake/shop/orders", "trino://db:8080 lake.shop.orders"),
            ("kafka://broker:9092/orders", "kafka://broker:9092 orders"),
            ("x-team://orders", ""),
            ("orders", ""),
        ];
        for (url, expected) in cases {
            assert_eq!(shown(Dataset::at(url)), expected, "{url}");
        }
    }

    #[test]
    fn a_pattern_is_named_by_its_folder_and_a_table_by_its_connection() {
        assert_eq!(shown(Dataset::of_objects("s3://lake", "in/part-*.csv", Match::Glob)), "s3://lake in");
        assert_eq!(shown(Dataset::of_objects("s3://lake", "in/*", Match::Exact)), "s3://lake in/*");
        assert_eq!(shown(Dataset::of_files(Some(Path::new("/dags")), "./in/*", Match::Glob)), "file /dags/in");
        assert_eq!(shown(Dataset::of_files(None, "in/*", Match::Glob)), "");

        let connection = |uri: &str| Connection::parse("id", uri).unwrap();
        let blobs = Dataset::in_bucket(ObjectStore::Azure, "raw", "in/*", Match::Glob);
        let blobs = blobs.map(|blobs| blobs.in_account(|| connection("wasb://acme:a2V5@").azure_account()));
        assert_eq!(shown(blobs), "wasbs://raw@acme.dfs.core.windows.net in");
        let hdfs = Dataset::of_hdfs_files(&connection("webhdfs://node:9870"), "/in/*", Match::Glob);
        assert_eq!(shown(hdfs), "webhdfs://node:9870 /in");
        let cases = [
            ("postgres://etl:secret@db/shop", "orders", "postgres://db:5432 shop.public.orders"),
            ("postgres://etl@db:6432", r#"raw."Orders""#, "postgres://db:6432 etl.raw.Orders"),
            ("mysql://db/shop", "orders", "mysql://db:3306 shop.orders"),
            ("mysql://db/shop", "raw.orders", "mysql://db:3306 raw.orders"),
        ];
        for (uri, table, expected) in cases {
            assert_eq!(shown(Dataset::of_table(&connection(uri), table)), expected, "{uri}");
        }
    }
}
