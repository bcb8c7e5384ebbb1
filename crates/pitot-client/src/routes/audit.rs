//! The audit trail, and the notes that go into it.

use pitot_model::record::AuditEntry;

use crate::filter::AuditFilter;
use crate::{Client, Result};

impl Client {
    /// Returns a client that gives `note` with each change, for the audit trail to keep.
    pub fn with_note(self, note: Option<String>) -> Self {
        Self { note, ..self }
    }

    /// Lists who has changed what, newest first.
    pub async fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditEntry>> {
        self.get(&["audit"]).filter(filter).items(limit).await
    }
}
