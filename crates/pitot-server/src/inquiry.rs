//! Asks the triggerers about waits and watchers, and merges the answers, since each knows only those that it runs.

use futures::future::join_all;
use pitot_bus::{Findings, Inquiry};
use pitot_model::cluster::ALONE;

use crate::Server;
use crate::problem::Problem;

impl Server {
    /// Returns the merged answers of the triggerers and, if any could not be asked, the cause.
    pub(crate) async fn inquire(&self, inquiries: Vec<Inquiry>) -> (Findings, Option<String>) {
        let mut found = Findings::default();
        let mut member_ids = Vec::new();
        let mut outage = None;
        if self.bus.nats().is_some() && !inquiries.is_empty() {
            match self.store.membership().await {
                Ok(membership) => member_ids.extend(membership.member_ids()),
                Err(error) => return (found, Some(error.to_string())),
            }
        }
        if member_ids.is_empty() {
            member_ids.push(ALONE);
        }
        let ask = async |member_id| {
            let mut answers = Vec::new();
            for inquiry in &inquiries {
                answers.push(self.bus.inquire(member_id, inquiry).await?);
            }
            Ok::<_, pitot_bus::Error>(answers)
        };
        for answers in join_all(member_ids.into_iter().map(ask)).await {
            if let Err(error) = &answers {
                outage = Some(error.to_string());
            }
            for answer in answers.unwrap_or_default() {
                if answer.is_still_reading {
                    outage = Some("the triggerer is still reading the waits from the store; try again soon".to_owned());
                }
                found.waits.extend(answer.waits);
                found.watches.extend(answer.watches);
                found.groups.extend(answer.groups);
                found.found.extend(answer.found);
            }
        }
        (found, outage)
    }

    /// Like [`Self::inquire`], but fails unless every triggerer answers.
    pub(crate) async fn inquire_all(&self, inquiry: Inquiry) -> Result<Findings, Problem> {
        let (found, outage) = self.inquire(vec![inquiry]).await;
        outage.map_or(Ok(found), |outage| Err(Problem::unavailable(outage)))
    }
}
