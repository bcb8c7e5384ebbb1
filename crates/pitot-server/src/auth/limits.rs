//! Keeps someone who has rights in only some projects to those projects.
//!
//! Each request gets a [`Server`] of its own. Its store reads only the rows of those projects, and it sends commands
//! only for their DAGs. So a handler needs no check of its own, unless it has data from the scheduler or a triggerer.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use pitot_model::record::{FeedItem, NewEvent, Scope};
use pitot_model::scheduling::Command;
use pitot_store::{Store, Visible};

use super::{Caller, forbidden};
use crate::Server;
use crate::lineage::{Node, arrows};
use crate::openapi::Input;
use crate::problem::Problem;

/// The server as the caller of one request may use it.
#[derive(Clone)]
pub struct RequestServer(pub Arc<Server>);

impl Deref for RequestServer {
    type Target = Arc<Server>;

    fn deref(&self) -> &Arc<Server> {
        &self.0
    }
}

impl FromRequestParts<Arc<Server>> for RequestServer {
    type Rejection = Infallible;

    /// A route that has no caller gets the server that all share.
    async fn from_request_parts(head: &mut Parts, shared: &Arc<Server>) -> Result<Self, Infallible> {
        Ok(head.extensions.get::<Self>().cloned().unwrap_or_else(|| Self(shared.clone())))
    }
}

impl Input for RequestServer {}

impl Server {
    /// Returns a server that knows `caller`, and only the projects in which they hold `scope`.
    pub(crate) async fn for_caller(&self, caller: &Caller, scope: Scope) -> pitot_store::Result<Self> {
        let mut server = self.clone();
        server.access.caller = Some(caller.clone());
        if let Some(projects) = caller.projects_with(scope) {
            server.store = self.store.limited_to(visible_in(projects, &self.store.unlimited()).await?);
        }
        Ok(server)
    }

    /// Whether this server knows only some projects.
    pub fn is_limited(&self) -> bool {
        self.store.visible().is_some()
    }

    /// Whether this server may show the DAG, or act on it.
    pub fn sees_dag(&self, dag: &str) -> bool {
        self.store.visible().is_none_or(|visible| visible.dags.contains(dag))
    }

    /// Whether this server may show the dataset and its events.
    pub fn sees_dataset(&self, dataset: &str) -> bool {
        self.store.visible().is_none_or(|visible| visible.datasets.contains(dataset))
    }

    pub(crate) fn sees_feed_item(&self, item: &FeedItem) -> bool {
        match item {
            _ if !self.is_limited() => true,
            FeedItem::Dataset(event) => self.sees_dataset(&event.body.dataset),
            FeedItem::Run(run) => self.sees_dag(&run.dag),
            FeedItem::Task(task) => self.sees_dag(&task.dag),
            FeedItem::Alert(alert) => match &alert.dag {
                Some(dag) => self.sees_dag(dag),
                None => alert.dataset.as_ref().is_some_and(|dataset| self.sees_dataset(dataset)),
            },
            FeedItem::DeadLetter(_) => false,
        }
    }

    /// Refuses to act on a DAG outside this server's projects. `None` stands for an action on all projects.
    pub(crate) fn check_reach(&self, dag: Option<&str>) -> Result<(), Problem> {
        match dag {
            Some(dag) if !self.sees_dag(dag) => {
                Err(forbidden(format!("DAG {dag} is not in a project in which you may do this")))
            }
            None if self.is_limited() => Err(forbidden("this would reach all projects; name a DAG of yours")),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_command(&self, command: &Command) -> Result<(), Problem> {
        match command {
            Command::ListPools | Command::ListWorkers => Ok(()),
            // A command that is not about one DAG needs rights in all projects.
            _ => self.check_reach(command.dag().map(|dag| &**dag)),
        }
    }

    /// An event reaches every project, unless it is a replay for one DAG.
    pub(crate) fn check_events(&self, events: &[NewEvent]) -> Result<(), Problem> {
        events.iter().try_for_each(|event| self.check_reach(event.origin.only_for.as_deref()))
    }
}

async fn visible_in(projects: BTreeSet<String>, store: &Store) -> pitot_store::Result<Visible> {
    let mut visible = Visible { projects, ..Visible::default() };
    for (record, dag) in store.dags("", usize::MAX).await? {
        if visible.projects.contains(&*dag.project) {
            visible.dags.insert(record.id);
            for node in arrows(&dag).into_iter().flat_map(|(from, to, _)| [from, to]) {
                if let Node::Dataset(dataset) = node {
                    visible.datasets.insert(dataset);
                }
            }
        }
    }
    for record in store.dataset_records().await? {
        if record.declared && visible.projects.contains(&*record.definition.project) {
            visible.datasets.insert(record.definition.name.clone());
        }
    }
    Ok(visible)
}
