//! Asks the triggerers what they see. Each knows only its own share.

use futures::future::join_all;
use pitot_bus::{Findings, Inquiry};
use pitot_model::cluster::ALONE;

use crate::Server;
use crate::problem::Problem;

impl Server {
    /// Gives all that was found, and why something may be missing.
    pub(crate) async fn inquire(&self, inquiries: Vec<Inquiry>) -> (Findings, Option<String>) {
        let mut found = Findings::default();
        let mut member_ids = Vec::new();
        let mut absence = None;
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
            for answer in answers.inspect_err(|error| absence = Some(error.to_string())).into_iter().flatten() {
                found.waits.extend(answer.waits);
                found.watches.extend(answer.watches);
                found.groups.extend(answer.groups);
                found.found.extend(answer.found);
            }
        }
        (found, absence)
    }

    /// Refuses an answer from which a triggerer's share is missing.
    pub(crate) async fn inquire_all(&self, inquiry: Inquiry) -> Result<Findings, Problem> {
        let (found, absence) = self.inquire(vec![inquiry]).await;
        absence.map_or(Ok(found), |absence| Err(Problem::unavailable(absence)))
    }
}
