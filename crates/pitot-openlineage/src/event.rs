//! The JSON of an OpenLineage `RunEvent`.

use std::collections::BTreeSet;

use pitot_connect::Vault;
use pitot_model::record::Run;
use pitot_model::time::{self, Time};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::dataset::Dataset;
use crate::datasets_used::{DatasetsUsed, MOST_DATASETS};
use crate::masked;
use crate::stage::Stage;

const PRODUCER: &str = concat!("urn:pitot:", env!("CARGO_PKG_VERSION"));
const CORE_SCHEMA: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json";

/// Names one run of a job. To OpenLineage, a DAG and each of its tasks are jobs, and a try is a run too.
#[derive(Clone)]
pub struct JobRun {
    pub namespace: String,
    pub job: String,
    pub id: Uuid,
}

impl JobRun {
    /// Returns the job run that a run's `conf` names under `openlineage`, as Airflow's provider writes it there.
    /// `role` is `parent` or `rootParent`.
    pub fn in_conf(run: &Run, role: &str, vault: &Vault) -> Option<Self> {
        let section = run.detail.conf()?.get("openlineage")?;
        let field = |name: &str| section.get(format!("{role}{name}"))?.as_str().filter(|text| !text.is_empty());
        Some(Self {
            namespace: masked(vault, field("JobNamespace")?),
            job: masked(vault, field("JobName")?),
            id: field("RunId")?.parse().ok()?,
        })
    }

    fn to_json(&self) -> Value {
        json!({"run": {"runId": self.id.to_string()}, "job": {"namespace": self.namespace, "name": self.job}})
    }
}

/// All that the events of one change of state say.
pub struct Report<'a> {
    pub time: Time,
    pub subject: JobRun,
    /// It is `DAG` or `TASK`.
    pub job_type: &'static str,
    pub parent: Option<JobRun>,
    /// The first of the subject's ancestors. With `None`, that is the parent.
    pub root: Option<JobRun>,
    pub run: &'a Run,
    pub try_number: Option<u32>,
    pub map_index: Option<u32>,
    /// Why the subject has ended, with its secrets masked.
    pub note: Option<String>,
    pub datasets: DatasetsUsed,
}

impl Report<'_> {
    pub fn event(&self, stage: Stage) -> Value {
        let job_type = json!({"processingType": "BATCH", "integration": "PITOT", "jobType": self.job_type});
        let mut event = json!({
            "eventType": stage.event_type(),
            "eventTime": time::show(self.time),
            "producer": PRODUCER,
            "schemaURL": format!("{CORE_SCHEMA}#/$defs/RunEvent"),
            "run": {"runId": self.subject.id.to_string(), "facets": self.run_facets(stage)},
            "job": {
                "namespace": self.subject.namespace,
                "name": self.subject.job,
                "facets": {"jobType": standard_facet("JobTypeJobFacet", "2-0-4", job_type)},
            },
            "inputs": listed(&self.datasets.inputs),
            "outputs": listed(&self.datasets.outputs),
        });
        if stage == Stage::Skip {
            event["outputs"] = json!([]);
        }
        event
    }

    fn run_facets(&self, stage: Stage) -> Value {
        let Run { dag, run_id, interval, partition, .. } = self.run;
        let nominal =
            json!({"nominalStartTime": time::show(interval.start), "nominalEndTime": time::show(interval.end)});
        let own = json!({
            "dag": dag,
            "runId": run_id,
            "partition": partition,
            "try": self.try_number,
            "mapIndex": self.map_index,
        });
        let mut facets = json!({
            "nominalTime": standard_facet("NominalTimeRunFacet", "1-0-1", nominal),
            "pitot_run": facet(format!("{CORE_SCHEMA}#/$defs/RunFacet"), own),
        });
        if let Some(parent) = &self.parent {
            let mut fields = parent.to_json();
            fields["root"] = self.root.as_ref().unwrap_or(parent).to_json();
            facets["parent"] = standard_facet("ParentRunFacet", "1-2-0", fields);
        }
        let message = match stage {
            Stage::Fail => Some(self.note.as_deref().unwrap_or("a task has failed")),
            Stage::Abort => Some(self.note.as_deref().unwrap_or("the task was cleared or marked")),
            Stage::Start | Stage::Complete | Stage::Skip => None,
        };
        if let Some(message) = message {
            // The specification asks for the language of the system that has seen the error.
            let fields = json!({"message": message, "programmingLanguage": "rust"});
            facets["errorMessage"] = standard_facet("ErrorMessageRunFacet", "1-0-1", fields);
        }
        facets
    }
}

fn standard_facet(name: &str, version: &str, fields: Value) -> Value {
    facet(format!("https://openlineage.io/spec/facets/{version}/{name}.json#/$defs/{name}"), fields)
}

fn facet(schema_url: String, mut fields: Value) -> Value {
    fields["_producer"] = PRODUCER.into();
    fields["_schemaURL"] = schema_url.into();
    fields
}

fn listed(datasets: &BTreeSet<Dataset>) -> Value {
    let first = datasets.iter().take(MOST_DATASETS);
    first.map(|dataset| json!({"namespace": dataset.namespace, "name": dataset.name})).collect()
}
