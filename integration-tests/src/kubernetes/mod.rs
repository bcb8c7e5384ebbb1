//! The real kube-apiserver and etcd, with Pitot's Helm chart applied, and a stand-in for the scheduler and a node.
//!
//! No controller runs, so the chart's Deployments get no pods. An executor that a test starts has the chart's own
//! service account and pod template.

mod chart;

use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Answer, HttpClient};
use crate::system::{Port, Process, complete_lines, programs, temp_folder};
use crate::{Link, PitotBuilder, eventually_ok};

const ADMIN_TOKEN: &str = "pitot-test-kubernetes-admin";
const NEW_CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
const CERTIFICATES: [&str; 2] = [
    "-subj /CN=authority -keyout ca.key -out ca.pem",
    "-subj /CN=server -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem \
     -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE",
];
const API_SERVER_FLAGS: &str = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
    --tls-cert-file=server.pem --tls-private-key-file=server.key --cert-dir=. --token-auth-file=tokens.csv \
    --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1 --service-account-key-file=ca.pem \
    --service-account-signing-key-file=ca.key --service-cluster-ip-range=10.0.0.0/24 \
    --kubelet-preferred-address-types=InternalIP";

pub struct Kubernetes {
    /// The executor's way to the API server.
    pub link: Link,
    /// A client of the API server that has every right.
    pub admin: HttpClient,
    /// The objects that the chart has given.
    pub chart: Vec<Value>,
    /// The node comes first, so that it ends before the servers do.
    _processes: [Process; 3],
    _ports: [Port; 4],
    folder: TempDir,
}

impl Kubernetes {
    /// The namespace that the chart makes for tasks.
    pub const TASKS: &str = "/api/v1/namespaces/pitot-tasks";

    /// Returns `None` where the programs are not installed.
    pub async fn start() -> Option<Self> {
        let etcd = programs::conda_program("etcd")?;
        let api_server = programs::conda_program("kube-apiserver")?;
        let helm = programs::conda_program("helm")?;
        let folder = temp_folder("kubernetes");
        let root = folder.path();
        for certificate in CERTIFICATES {
            let mut openssl = programs::command(&programs::system("openssl"), root);
            openssl.args(NEW_CERTIFICATE.split(' ')).args(certificate.split_whitespace());
            programs::run(openssl).await;
        }
        write(root, "tokens.csv", &format!("{ADMIN_TOKEN},admin,admin,system:masters\n"));
        let ports = [(); 4].map(|()| Port::reserve());
        let [client_port, peer_port, api_port, node_port] = &ports;

        let etcd = start_etcd(&etcd, root, client_port, peer_port).await;
        let url = format!("https://{}", api_port.address());
        let authority = fs::read(root.join("ca.pem")).expect("read the certificate");
        let admin = HttpClient::trusting(&url, &authority).with_token(Some(ADMIN_TOKEN));
        let mut command = programs::command(&api_server, root);
        command.args(API_SERVER_FLAGS.split_whitespace());
        command.args(["--etcd-servers", &client_port.url(), "--secure-port", &api_port.number().to_string()]);
        let mut api_server = Process::new("kube-apiserver", command, root.join("api-server.log"));
        let (chart, _) =
            tokio::join!(chart::render(&helm, root), api_server.start(async || admin.try_get("/readyz").await));
        chart::apply(&admin, &chart).await;
        let node = start_node(root, &admin, node_port).await;

        let link = Link::to(api_port.address()).await;
        let cluster = Self { link, admin, chart, _processes: [node, api_server, etcd], _ports: ports, folder };
        let settings = cluster.chart.iter().find(|object| object["kind"] == "ConfigMap").expect("a ConfigMap");
        write(cluster.folder.path(), "pod.yaml", settings["data"]["pod.yaml"].as_str().expect("a pod template"));
        cluster.wait_for_the_executors_rights().await;
        Some(cluster)
    }

    /// Makes `builder` start the executor as the chart does, but with this cluster's addresses and files.
    pub async fn executor(&self, builder: PitotBuilder, server_url: &str) -> PitotBuilder {
        let deployment = self.chart.iter().rfind(|object| object["kind"] == "Deployment").expect("a Deployment");
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().expect("arguments");
        let flags = arguments.iter().filter_map(|argument| argument.as_str()?.split_once('='));
        let kubeconfig = self.kubeconfig("pitot-executor").await;
        flags
            .fold(builder, |builder, (name, value)| builder.flag(name, value))
            .flag("--kubeconfig", &kubeconfig.to_string_lossy())
            .flag("--pod-template", &self.pod_template().to_string_lossy())
            .flag("--pod-server-url", server_url)
    }

    /// The file that holds the chart's template for the pods of tasks.
    pub fn pod_template(&self) -> PathBuf {
        self.folder.path().join("pod.yaml")
    }

    /// Writes a kubeconfig with a token of one of the chart's service accounts. It leads through [`Self::link`].
    pub async fn kubeconfig(&self, account: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/pitot/serviceaccounts/{account}/token");
        let granted = self.admin.post(&path, json!({"spec": {"expirationSeconds": 86_400}})).await.success().body;
        let server = format!("https://{}", self.link.address());
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": "ca.pem"}}],
            "users": [{"name": "test", "user": {"token": granted["status"]["token"]}}],
        });
        write(self.folder.path(), &format!("{account}.kubeconfig"), &config.to_string())
    }

    /// The pods of tasks that exist now.
    pub async fn pods(&self) -> Vec<Value> {
        let listed = self.admin.get(&format!("{}/pods", Self::TASKS)).await.success().body;
        listed["items"].as_array().cloned().unwrap_or_default()
    }

    /// Every pod that was ever created, as the API server stored it.
    pub fn created_pods(&self) -> Vec<Value> {
        let lines = complete_lines(&self.folder.path().join("pods.jsonl"));
        lines.iter().map(|line| serde_json::from_str(line).expect("a pod")).collect()
    }

    /// Waits for a pod of the task with this id that is not being deleted, and returns its path in the API.
    pub async fn pod_of(&self, task: &str) -> String {
        eventually_ok(&format!("a pod of {task}"), async || {
            let pods = self.pods().await;
            let mut living = pods.iter().map(|pod| &pod["metadata"]).filter(|pod| pod["deletionTimestamp"].is_null());
            let name = living.find(|pod| pod["labels"]["task_id"] == task).and_then(|pod| pod["name"].as_str());
            name.map(|name| format!("{}/pods/{name}", Self::TASKS)).ok_or_else(|| format!("{} other pods", pods.len()))
        })
        .await
    }

    /// Removes a pod with no grace period, as when its node is lost. The stand-in node kills its processes.
    pub async fn lose_pod_of(&self, task: &str) {
        self.admin.delete(&format!("{}?gracePeriodSeconds=0", self.pod_of(task).await)).await.success();
    }

    pub async fn wait_until_no_pod_is_left(&self) {
        eventually_ok("all pods to be deleted", async || match self.pods().await.first() {
            Some(pod) => Err(format!("{} with the status {}", pod["metadata"]["name"], pod["status"])),
            None => Ok(()),
        })
        .await
    }

    /// Sets the status of the tasks' quota, as its controller would, and creates the quota if it is missing.
    pub async fn set_quota(&self, hard: &Value, used: &Value) {
        let quotas = format!("{}/resourcequotas", Self::TASKS);
        self.admin.post(&quotas, json!({"metadata": {"name": "team"}, "spec": {"hard": hard}})).await;
        let request = self.admin.request(Method::PATCH, &format!("{quotas}/team/status"));
        let status = json!({"status": {"hard": hard, "used": used}}).to_string();
        Answer::to(request.header("content-type", "application/merge-patch+json").body(status)).await.success();
    }

    /// Makes a quota that is used up, and waits until the API server enforces it.
    pub async fn fill_quota(&self, hard: &Value) {
        self.set_quota(hard, hard).await;
        let container = json!({"name": "base", "image": "any", "resources": {"requests": {"memory": "1Mi"}}});
        let pod = json!({"metadata": {"name": "trial"}, "spec": {"serviceAccountName": "pitot-task", "containers": [container]}});
        eventually_ok("the quota to be in force", async || {
            let answer = self.admin.post(&format!("{}/pods?dryRun=All", Self::TASKS), pod.clone()).await;
            if answer.text.contains("exceeded quota") { Ok(()) } else { Err(answer.text) }
        })
        .await
    }

    /// The API server takes a moment to learn of a new role.
    async fn wait_for_the_executors_rights(&self) {
        let review = json!({"spec": {
            "user": "system:serviceaccount:pitot:pitot-executor",
            "resourceAttributes": {"namespace": "pitot-tasks", "resource": "pods", "verb": "list"},
        }});
        eventually_ok("the executor's role to be in force", async || {
            let answer = self.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review.clone()).await;
            if answer.body["status"]["allowed"] == true { Ok(()) } else { Err(answer.text) }
        })
        .await
    }
}

fn write(folder: &Path, name: &str, text: &str) -> PathBuf {
    let path = folder.join(name);
    fs::write(&path, text).expect("write a file");
    path
}

async fn start_etcd(program: &Path, folder: &Path, client_port: &Port, peer_port: &Port) -> Process {
    let clients = client_port.url();
    let peers = peer_port.url();
    let mut command = programs::command(program, folder);
    command.args(["--data-dir", "etcd", "--unsafe-no-fsync", "--initial-cluster", &format!("default={peers}")]);
    command.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
    command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
    let mut process = Process::new("etcd", command, folder.join("etcd.log"));
    let http = HttpClient::new(&clients);
    process.start(async || http.try_get("/health").await).await;
    process
}

async fn start_node(folder: &Path, admin: &HttpClient, port: &Port) -> Process {
    let programs_folder = folder.join("bin");
    fs::create_dir(&programs_folder).expect("make a folder");
    std::os::unix::fs::symlink(crate::pitot::binary(), programs_folder.join("pitot")).expect("link to the binary");
    let mut command = programs::command(&programs::venv_program("python"), folder);
    command.args(["-c", include_str!("node.py"), admin.url(), ADMIN_TOKEN, &port.number().to_string()]);
    command.env("PATH", format!("{}:{}", programs_folder.display(), std::env::var("PATH").unwrap_or_default()));
    let mut process = Process::new("the stand-in node", command, folder.join("node.log"));
    process.start(async || admin.try_get("/api/v1/nodes/stand-in").await).await;
    process
}
