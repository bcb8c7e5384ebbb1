//! Copies events in both directions. An event never goes back to the side that it came from.

use pitot_bus::{Notice, Submission};
use pitot_connect::Airflow;
use pitot_connect::plugin::{AssetEvent, EventProducer, EventRef, OwnEvent};
use pitot_model::record::{
    AIRFLOW_SOURCE, AliasRoute, DeadLetter, Event, NewEvent, Origin, Producer, REPLAY_SOURCE, task_label,
};
use pitot_model::time::{self, Interval, Time};
use pitot_model::{DagId, DatasetName};

use super::{Link, Result};

const EVENTS_AT_ONCE: usize = 100;
/// The id of an event that is owed to an adopted DAG begins with this, and then has the id that its copy has.
const OWED: &str = "airflow-";

impl Link {
    pub(super) async fn copy_events(&self, events: Vec<AssetEvent>) -> Result<()> {
        let mut copies = Vec::new();
        for event in events.iter().flat_map(copies_of) {
            if self.store.event_named(&event.dataset, &event.source, &event.id).await?.is_some() {
                continue;
            }
            match event.check() {
                Ok(()) => copies.push(self.vault().seal_event(event)),
                Err(cause) => {
                    let excerpt = self.vault().mask(event.extra.text());
                    let letter = DeadLetter::new(time::now(), "Airflow", &cause.to_string(), excerpt.as_bytes());
                    self.bus.submit(vec![Submission::DeadLetter(letter)]).await;
                }
            }
        }
        if !copies.is_empty() {
            self.store.publish(&copies).await?;
            self.bus.notify(Notice::EventsStored);
        }
        Ok(())
    }

    /// Returns events that reach only `dag`, whose adoption began at `since`.
    pub(super) fn owed_to(&self, dag: &DagId, since: Time, events: &[AssetEvent]) -> Vec<NewEvent> {
        let addressed = |mut event: NewEvent| {
            event.source = REPLAY_SOURCE.to_owned();
            event.id = format!("{OWED}{}@{dag}@{}", event.id, since.timestamp_micros());
            event.origin.only_for = Some(dag.clone());
            self.vault().seal_event(event)
        };
        events.iter().flat_map(copies_of).map(addressed).collect()
    }

    pub(super) async fn send_events(&mut self, airflow: &Airflow) -> Result<()> {
        let end = self.store.last_event().await?;
        while self.progress.sent_event < end {
            let events = self.store.events_after(self.progress.sent_event, EVENTS_AT_ONCE).await?;
            let Some(last) = events.last().map(|event| event.seq) else { break };
            let mut news = Vec::new();
            for event in events.into_iter().filter(|event| self.is_news_to_airflow(&event.body)) {
                news.push(for_airflow(self.vault().open_event(event)?));
            }
            if !news.is_empty() {
                airflow.put_events(self.store.installation(), &news).await?;
            }
            self.progress.sent_event = last;
        }
        Ok(())
    }

    fn is_news_to_airflow(&self, event: &NewEvent) -> bool {
        let is_for_an_alias = event.origin.through.as_ref().is_some_and(|route| route.dataset != event.dataset);
        let is_own = event.source != AIRFLOW_SOURCE && !event.is_replay();
        let aliases = event.origin.through.iter().flat_map(|route| &route.aliases);
        is_own && !is_for_an_alias && aliases.chain([&event.dataset]).any(|name| self.assets.contains(&**name))
    }
}

/// Returns the name by which Airflow knows an event that a run has claimed.
pub(super) fn name_in_airflow(Event { seq, body, .. }: &Event) -> Option<EventRef> {
    let copy_id = match &*body.source {
        AIRFLOW_SOURCE => &body.id,
        REPLAY_SOURCE => body.id.strip_prefix(OWED)?,
        _ => return Some(EventRef::Seq(*seq)),
    };
    copy_id.split('@').next()?.parse().ok().map(EventRef::Id)
}

/// Returns an event for the asset, and one for each alias that it came through.
fn copies_of(event: &AssetEvent) -> Vec<NewEvent> {
    let producer = event.producer.as_ref().map(|producer| {
        let logical_date = producer.logical_date.unwrap_or(event.time);
        Box::new(Producer {
            dag: producer.dag_id.clone(),
            run_id: producer.run_id.clone(),
            task: task_label(&producer.task_id, producer.map_index.try_into().ok()),
            logical_date,
            interval: producer.interval.unwrap_or(Interval::at(logical_date)),
        })
    });
    let route = AliasRoute { dataset: event.name.clone(), aliases: event.aliases.clone() };
    let through = (!event.aliases.is_empty()).then(|| Box::new(route));
    let copy = |dataset: &DatasetName| NewEvent {
        dataset: dataset.clone(),
        source: AIRFLOW_SOURCE.to_owned(),
        // An Airflow with a new database uses its numbers again.
        id: format!("{}@{}", event.id, event.time.timestamp_micros()),
        partition: event.partition.clone(),
        time: Some(event.time),
        extra: event.extra.clone().into(),
        origin: Origin { producer: producer.clone(), through: through.clone(), ..Origin::default() },
    };
    std::iter::once(&event.name).chain(&event.aliases).map(copy).collect()
}

fn for_airflow(Event { seq, body, .. }: Event) -> OwnEvent {
    let producer = body.origin.producer.map(|producer| {
        let mapped = producer.task.strip_suffix(']').and_then(|label| label.rsplit_once('['));
        let mapped = mapped.and_then(|(task, index)| Some((task.into(), index.parse().ok()?)));
        let (task_id, map_index) = mapped.unwrap_or((producer.task.clone(), -1));
        EventProducer {
            dag_id: producer.dag,
            run_id: producer.run_id,
            task_id,
            map_index,
            logical_date: Some(producer.logical_date),
            interval: Some(producer.interval),
        }
    });
    OwnEvent {
        seq,
        uri: body.dataset.clone(),
        name: body.dataset,
        extra: body.extra.unpack(),
        partition: body.partition,
        aliases: body.origin.through.map(|route| route.aliases).unwrap_or_default(),
        producer,
    }
}
