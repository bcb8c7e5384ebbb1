//! Settings: flags, then `PITOT_*` variables, then `pitot.toml`.

mod context;
mod environment;
mod file;
mod openlineage;
mod projects;
mod values;

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
pub use context::{Context, Global};
pub use environment::{variable, with_trimmed_variables};
pub use openlineage::OPENLINEAGE_API_KEY;
use pitot_bus::nats::Broker;
use pitot_connect::HashicorpSettings;
use pitot_model::cluster::LeaseTiming;
use pitot_model::definition::DEFAULT_PROJECT;
use pitot_server::{OidcSettings, Provider};
use serde::Deserialize;
pub use values::{AirflowVersion, DurationSetting};

/// The variable that holds Pitot's secret at the identity provider.
pub const OIDC_CLIENT_SECRET: &str = "PITOT_OIDC_CLIENT_SECRET";
const DEFAULT_LISTEN: &str = "127.0.0.1:7480";
/// The heading of the executor's flags in the help.
const KUBERNETES: &str = "Kubernetes";

/// What the roles run with. `pitot.toml` has the same names.
#[derive(Args, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The folder of DAG files [default: dags]
    #[arg(long, env = "PITOT_DAGS", value_name = "DIR")]
    pub dags: Option<PathBuf>,
    /// Where HTTP is served [default: 127.0.0.1:7480, or a free port for a role without the API]
    #[arg(long, env = "PITOT_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,
    /// The store: postgres://… or sqlite://PATH [default of `up`: SQLite in the state folder]
    #[arg(long, env = "PITOT_DB", hide_env_values = true, value_name = "URL")]
    pub db: Option<String>,
    /// A NATS server with JetStream [default of `up`: a bus within the process]
    #[arg(long, env = "PITOT_NATS", hide_env_values = true, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    pub nats: Option<String>,
    /// What every NATS subject starts with [default: pitot]
    #[arg(long, env = "PITOT_NATS_PREFIX", value_name = "NAME")]
    pub nats_prefix: Option<String>,
    /// A .creds file that holds a NATS user's JWT and seed
    #[arg(long, env = "PITOT_NATS_CREDS", value_name = "FILE")]
    pub nats_creds: Option<PathBuf>,
    /// The authorities that vouch for NATS, in PEM; makes TLS a must [default: the system's]
    #[arg(long, env = "PITOT_NATS_CA", value_name = "FILE")]
    pub nats_ca: Option<PathBuf>,
    /// A client certificate for NATS, in PEM
    #[arg(long, env = "PITOT_NATS_CERT", value_name = "FILE")]
    pub nats_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "PITOT_NATS_KEY", value_name = "FILE")]
    pub nats_key: Option<PathBuf>,
    /// Copies of each NATS stream [default: as it has; for a new one 3 on a cluster, else 1]
    #[arg(long, env = "PITOT_NATS_REPLICAS", value_name = "N", value_parser = values::positive::<NonZeroUsize>)]
    pub nats_replicas: Option<NonZeroUsize>,
    /// How often a role renews its lease [default: 2s]
    #[arg(long, env = "PITOT_HEARTBEAT", value_name = "DURATION")]
    pub heartbeat: Option<DurationSetting>,
    /// How long a silent role keeps its work; at least three heartbeats [default: 8s]
    #[arg(long, env = "PITOT_LEASE", value_name = "DURATION")]
    pub lease: Option<DurationSetting>,
    /// Tasks that run at once; waits take none [default: 32]
    #[arg(long, env = "PITOT_SLOTS", value_name = "N", value_parser = values::positive::<NonZeroU32>)]
    pub slots: Option<NonZeroU32>,
    /// The queues to serve, parted by commas [default: every queue]
    #[arg(long, env = "PITOT_QUEUES", value_delimiter = ',', value_name = "NAMES")]
    pub queues: Option<Vec<String>>,
    /// Whether a worker runs its tasks as its own processes, or each in a pod [default: local]
    #[arg(long, env = "PITOT_EXECUTOR", value_name = "KIND", help_heading = KUBERNETES)]
    pub executor: Option<crate::executor::ExecutorKind>,
    /// Names the executor, which adopts the pods of earlier ones with this name [default: kept in the state folder]
    #[arg(long, env = "PITOT_EXECUTOR_NAME", value_name = "NAME", help_heading = KUBERNETES)]
    pub executor_name: Option<String>,
    /// The cluster in which tasks run [default: that of Pitot's own pod]
    #[arg(long, env = "PITOT_KUBECONFIG", value_name = "FILE", help_heading = KUBERNETES)]
    pub kubeconfig: Option<PathBuf>,
    /// The namespace of the tasks' pods [default: that of the kubeconfig, or of Pitot's own pod]
    #[arg(long, env = "PITOT_POD_NAMESPACE", value_name = "NAME", help_heading = KUBERNETES)]
    pub pod_namespace: Option<String>,
    /// The URL at which pods reach a Pitot server [default: --public-url]
    #[arg(long, env = "PITOT_POD_SERVER_URL", value_name = "URL", help_heading = KUBERNETES)]
    pub pod_server_url: Option<String>,
    /// The pod that every task starts from, in YAML
    #[arg(long, env = "PITOT_POD_TEMPLATE", value_name = "FILE", help_heading = KUBERNETES)]
    pub pod_template: Option<PathBuf>,
    /// The image of a task that names none [default: the template's]
    #[arg(long, env = "PITOT_POD_IMAGE", value_name = "IMAGE", help_heading = KUBERNETES)]
    pub pod_image: Option<String>,
    /// How long a pod may take to be placed, pull its image and reach the server [default: 10m]
    #[arg(long, env = "PITOT_POD_START_TIMEOUT", value_name = "DURATION", help_heading = KUBERNETES)]
    pub pod_start_timeout: Option<DurationSetting>,
    /// The interpreter for Python tasks and Airflow's files [default: python3]
    #[arg(long, env = "PITOT_PYTHON", value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// On Airflow 3: which Airflow a file was written for, where its text does not tell [default: 3]
    #[arg(long, env = "PITOT_AIRFLOW_VERSION", value_name = "2|3")]
    pub airflow_version: Option<AirflowVersion>,
    /// The connection to a running Airflow that keeps its DAGs until they are adopted
    #[arg(long, env = "PITOT_AIRFLOW", value_name = "CONN", value_parser = NonEmptyStringValueParser::new())]
    pub airflow: Option<String>,
    /// Requests that waits and watchers have in flight to one endpoint [default: 64]
    #[arg(long, env = "PITOT_MAX_REQUESTS", value_name = "N", value_parser = values::positive::<NonZeroUsize>)]
    pub max_requests: Option<NonZeroUsize>,
    /// How long finished runs, their logs and their events are kept, or `forever` [default: 90d]
    #[arg(long, env = "PITOT_RETENTION", value_name = "DURATION")]
    pub retention: Option<DurationSetting>,
    /// How long events are kept at least, so that a repeated id is ignored [default: 30d]
    #[arg(long, env = "PITOT_ID_RETENTION", value_name = "DURATION")]
    pub id_retention: Option<DurationSetting>,
    /// How long the audit trail is kept, or `forever` [default: 400d, or --retention if that is longer]
    #[arg(long, env = "PITOT_AUDIT_RETENTION", value_name = "DURATION")]
    pub audit_retention: Option<DurationSetting>,
    /// How long running tasks may go on after a stop is asked for, or `forever` [default: 10s]
    #[arg(long, env = "PITOT_GRACE", value_name = "DURATION")]
    pub grace: Option<DurationSetting>,
    /// Where people open the page, for links such as `ti.log_url` [default: the address of --listen]
    #[arg(long, env = "PITOT_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<String>,
    /// The OpenLineage collector to report runs and tasks to; its key comes from PITOT_OPENLINEAGE_API_KEY
    #[arg(long, env = "PITOT_OPENLINEAGE", hide_env_values = true, value_name = "URL")]
    pub openlineage: Option<String>,
    /// The namespace of the jobs that are reported [default: as Airflow's variables name it, else default]
    #[arg(long, env = "PITOT_OPENLINEAGE_NAMESPACE", value_name = "NAME")]
    pub openlineage_namespace: Option<String>,
    #[arg(skip)]
    projects: BTreeMap<String, projects::ProjectTable>,
    #[arg(skip)]
    #[serde(rename = "vault")]
    pub hashicorp_vault: Option<HashicorpSettings>,
    #[arg(skip)]
    oidc: Option<OidcSettings>,
    /// The file that these settings were read from.
    #[arg(skip)]
    #[serde(skip)]
    file: Option<PathBuf>,
    #[arg(skip)]
    state: Option<PathBuf>,
    #[arg(skip)]
    url: Option<String>,
}

impl Settings {
    fn or(self, other: Self) -> Self {
        Self {
            file: self.file.or(other.file),
            dags: self.dags.or(other.dags),
            listen: self.listen.or(other.listen),
            db: self.db.or(other.db),
            nats: self.nats.or(other.nats),
            nats_prefix: self.nats_prefix.or(other.nats_prefix),
            nats_creds: self.nats_creds.or(other.nats_creds),
            nats_ca: self.nats_ca.or(other.nats_ca),
            nats_cert: self.nats_cert.or(other.nats_cert),
            nats_key: self.nats_key.or(other.nats_key),
            nats_replicas: self.nats_replicas.or(other.nats_replicas),
            heartbeat: self.heartbeat.or(other.heartbeat),
            lease: self.lease.or(other.lease),
            slots: self.slots.or(other.slots),
            queues: self.queues.or(other.queues),
            executor: self.executor.or(other.executor),
            executor_name: self.executor_name.or(other.executor_name),
            kubeconfig: self.kubeconfig.or(other.kubeconfig),
            pod_namespace: self.pod_namespace.or(other.pod_namespace),
            pod_server_url: self.pod_server_url.or(other.pod_server_url),
            pod_template: self.pod_template.or(other.pod_template),
            pod_image: self.pod_image.or(other.pod_image),
            pod_start_timeout: self.pod_start_timeout.or(other.pod_start_timeout),
            python: self.python.or(other.python),
            airflow_version: self.airflow_version.or(other.airflow_version),
            airflow: self.airflow.or(other.airflow),
            max_requests: self.max_requests.or(other.max_requests),
            retention: self.retention.or(other.retention),
            id_retention: self.id_retention.or(other.id_retention),
            audit_retention: self.audit_retention.or(other.audit_retention),
            grace: self.grace.or(other.grace),
            public_url: self.public_url.or(other.public_url),
            openlineage: self.openlineage.or(other.openlineage),
            openlineage_namespace: self.openlineage_namespace.or(other.openlineage_namespace),
            projects: if self.projects.is_empty() { other.projects } else { self.projects },
            hashicorp_vault: self.hashicorp_vault.or(other.hashicorp_vault),
            oidc: self.oidc.or(other.oidc),
            state: self.state.or(other.state),
            url: self.url.or(other.url),
        }
    }

    pub fn lease_timing(&self) -> Result<LeaseTiming> {
        let heartbeat = self.heartbeat.map_or(LeaseTiming::DEFAULT.heartbeat, |span| span.0);
        LeaseTiming::new(heartbeat, self.lease.map_or(LeaseTiming::DEFAULT.lease, |span| span.0))
            .map_err(anyhow::Error::msg)
    }

    pub fn broker(&self) -> Result<Option<Broker>> {
        if self.nats_cert.is_some() != self.nats_key.is_some() {
            bail!("--nats-cert and --nats-key go together");
        }
        Ok(self.nats.clone().map(|url| Broker {
            url,
            prefix: self.nats_prefix.clone().unwrap_or_else(|| "pitot".to_owned()),
            credentials: self.nats_creds.clone(),
            authority: self.nats_ca.clone(),
            certificate: self.nats_cert.clone().zip(self.nats_key.clone()),
            replicas: self.nats_replicas,
        }))
    }

    /// Returns the identity provider of the `[oidc]` table, if there is one. `own_url` is where this process listens.
    pub fn identity_provider(&self, own_url: &str) -> Result<Option<Provider>> {
        let Some(oidc) = &self.oidc else { return Ok(None) };
        let is_unknown = |name: &&str| *name != DEFAULT_PROJECT && !self.projects.contains_key(*name);
        if let Some(name) = oidc.named_projects().find(is_unknown) {
            let hint = pitot_model::text::suggest(name, self.projects.keys().map(String::as_str));
            bail!("a role under [oidc] names the project {name:?}, which has no table{hint}");
        }
        let page_url = self.public_url.as_deref().unwrap_or(own_url);
        let provider = Provider::new(oidc.clone(), variable(OIDC_CLIENT_SECRET), page_url);
        provider.map(Some).context("the settings under [oidc] are not valid")
    }

    /// Returns the files and folders that hold Pitot's own state and credentials.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let mut paths = vec![self.state().to_owned()];
        paths.extend([&self.file, &self.kubeconfig, &self.nats_creds, &self.nats_key].into_iter().flatten().cloned());
        paths.extend(self.hashicorp_vault.iter().flat_map(HashicorpSettings::credential_files));
        if let Some(file) = self.db.as_deref().and_then(|url| url.strip_prefix("sqlite://")) {
            paths.extend(["", "-wal", "-shm"].map(|ending| PathBuf::from(format!("{file}{ending}"))));
        }
        paths
    }

    pub fn state(&self) -> &Path {
        self.state.as_deref().unwrap_or(Path::new(".pitot"))
    }

    pub fn listen(&self) -> &str {
        self.listen.as_deref().unwrap_or(DEFAULT_LISTEN)
    }
}
