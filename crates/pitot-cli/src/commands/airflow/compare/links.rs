//! Finds which DAGs are linked to which. Only the folder tells that, since Airflow's API has no arguments of tasks.

use std::collections::{BTreeMap, BTreeSet};

use pitot_model::definition::{Action, Dag, DagLink, Operator, Sensor, Task};
use pitot_model::text::Template;
use pitot_model::{DagId, DatasetName, Name};
use serde::Serialize;
use strum::Display;

/// What a DAG is to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    #[strum(to_string = "waits for")]
    WaitsFor,
    #[strum(to_string = "awaited by")]
    AwaitedBy,
    #[strum(to_string = "triggers")]
    Triggers,
    #[strum(to_string = "triggered by")]
    TriggeredBy,
    /// It has an `ExternalTaskMarker` for the other.
    #[strum(to_string = "clears")]
    Clears,
    #[strum(to_string = "cleared by")]
    ClearedBy,
    /// It updates an asset on which the other is scheduled.
    #[strum(to_string = "feeds")]
    Feeds,
    #[strum(to_string = "fed by")]
    FedBy,
}

impl Relation {
    fn reversed(self) -> Self {
        match self {
            Self::WaitsFor => Self::AwaitedBy,
            Self::AwaitedBy => Self::WaitsFor,
            Self::Triggers => Self::TriggeredBy,
            Self::TriggeredBy => Self::Triggers,
            Self::Clears => Self::ClearedBy,
            Self::ClearedBy => Self::Clears,
            Self::Feeds => Self::FedBy,
            Self::FedBy => Self::Feeds,
        }
    }
}

/// A link, as one of its two DAGs sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Link {
    pub relation: Relation,
    /// The other DAG. It is `None` if only a run will tell, and for an asset that no DAG of the folder updates.
    pub dag: Option<DagId>,
    /// The template that gives the other DAG's id.
    pub template: Option<String>,
    /// The task that makes the link, in whichever of the two DAGs it is.
    pub task: Option<Name>,
    pub asset: Option<DatasetName>,
}

/// The links of every DAG.
#[derive(Default)]
pub struct Links(BTreeMap<DagId, BTreeSet<Link>>);

impl Links {
    pub fn between<'a>(dags: impl Iterator<Item = &'a Dag>) -> Self {
        let dags = Vec::from_iter(dags);
        let mut links = Self::default();
        let mut producers = BTreeMap::<&DatasetName, BTreeSet<&DagId>>::new();
        for &dag in &dags {
            for task in &dag.tasks {
                for (relation, target) in targets(task) {
                    let other = target.filter(|target| target.is_plain()).map(|id| DagId::from(id.0.as_str()));
                    let template = target.filter(|target| !target.is_plain()).map(|template| template.0.clone());
                    let link = Link { relation, dag: other, template, task: Some(task.id.clone()), asset: None };
                    links.add(&dag.id, link);
                }
                for asset in updated_assets(task) {
                    producers.entry(asset).or_default().insert(&dag.id);
                }
            }
        }
        for &dag in &dags {
            for asset in dag.inputs().iter().chain(dag.requires.iter().map(|required| &required.dataset)) {
                let asset_link = |producer: Option<DagId>| Link {
                    relation: Relation::FedBy,
                    dag: producer,
                    template: None,
                    task: None,
                    asset: Some(asset.clone()),
                };
                match producers.get(asset) {
                    Some(found) => found.iter().for_each(|&id| links.add(&dag.id, asset_link(Some(id.clone())))),
                    None => links.add(&dag.id, asset_link(None)),
                }
            }
        }
        links
    }

    pub fn of(&self, id: &str) -> Vec<Link> {
        self.0.get(id).into_iter().flatten().cloned().collect()
    }

    /// Adds the link to both of its DAGs. A DAG's link to itself moves with it, and is left out.
    fn add(&mut self, id: &DagId, link: Link) {
        if link.dag.as_ref() == Some(id) {
            return;
        }
        if let Some(other) = &link.dag {
            let reversed = Link { relation: link.relation.reversed(), dag: Some(id.clone()), ..link.clone() };
            self.0.entry(other.clone()).or_default().insert(reversed);
        }
        self.0.entry(id.clone()).or_default().insert(link);
    }
}

/// Returns the DAGs that a task names, whether it is native or runs in Python. `None` is one that only a run will tell.
fn targets(task: &Task) -> Vec<(Relation, Option<&Template>)> {
    let mut found = Vec::new();
    match &task.action {
        Action::Wait(sensor) if let Sensor::WaitTask(wait) = &**sensor => {
            found.push((Relation::WaitsFor, Some(&wait.dag)));
        }
        Action::Run(operator) if let Operator::TriggerDag(trigger) = &**operator => {
            found.push((Relation::Triggers, Some(&trigger.dag)));
        }
        Action::Wait(_) | Action::Run(_) | Action::Empty => {}
    }
    for link in links_in_python(task) {
        match link {
            DagLink::WaitsFor(dag) => found.push((Relation::WaitsFor, dag.as_ref())),
            DagLink::Triggers(dag) => found.push((Relation::Triggers, dag.as_ref())),
            DagLink::UpdatesAlias(_) => {}
        }
    }
    if let Some(cleared) = &task.rules.also_clears {
        // A task that stands for a whole run is a `SubDagOperator`.
        let relation = if cleared.task.is_some() { Relation::Clears } else { Relation::Triggers };
        found.push((relation, Some(&cleared.dag)));
    }
    found
}

fn updated_assets(task: &Task) -> impl Iterator<Item = &DatasetName> {
    let aliases = links_in_python(task).filter_map(|link| match link {
        DagLink::UpdatesAlias(name) => Some(name),
        DagLink::WaitsFor(_) | DagLink::Triggers(_) => None,
    });
    task.outlets.iter().map(|outlet| &outlet.dataset).chain(aliases)
}

fn links_in_python(task: &Task) -> impl Iterator<Item = &DagLink> {
    task.in_airflow().into_iter().flat_map(|operator| &operator.links)
}
