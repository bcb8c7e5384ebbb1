//! `wait_dataset` waits for an event of a dataset.

use std::sync::Arc;

use pitot_connect::Fault;
use pitot_model::definition::DatasetWait;
use pitot_model::partition;
use pitot_model::record::Event;
use pitot_model::scheduling::Need;
use serde_json::json;

use super::Rendering;
use crate::poller::{Observation, Round, Source, Style, Topic, topic};
use crate::{Services, store_fault};

pub struct Datasets(pub Arc<Services>);

pub fn need(wait: &DatasetWait, rendering: &Rendering) -> Result<Need, Fault> {
    let partition = wait.partition.as_ref().map(|partition| rendering.partition(partition)).transpose()?;
    Ok(Need {
        dataset: rendering.name("dataset", &wait.dataset)?.into(),
        partitions: partition.into_iter().collect(),
        since: wait.newer_than.as_ref().map(|at| rendering.threshold(at)).transpose()?,
    })
}

pub fn topics_of(event: &Event) -> [Topic; 2] {
    [None, event.body.partition.as_deref().map(partition::canonical)]
        .map(|partition| topic((&event.body.dataset, partition.as_ref())))
}

impl Source for Datasets {
    const STYLE: Style = Style::Pushed;
    type Target = Need;

    fn name(&self) -> &'static str {
        "dataset"
    }

    fn endpoint(&self, _: &Need) -> String {
        String::new()
    }

    fn topics(need: &Need) -> Vec<Topic> {
        vec![topic((&need.dataset, need.partitions.first()))]
    }

    async fn check(&self, round: &Round<Self>) {
        round
            .each(async |need: &Need| {
                let event = round
                    .endpoint()
                    .request(async { self.0.store.event_meeting(need).await.map_err(store_fault) })
                    .await?;
                let event = event.map(|event| self.0.vault.open_event(event)).transpose()?;
                Ok(event.map_or_else(
                    || Observation::unmet("no such event yet"),
                    |event| Observation::Met(json!(event.view())),
                ))
            })
            .await;
    }
}
