//! The partitions for which a dataset has events, in their canonical form.

use std::ops::Range;

use crate::sql::{Row, params};
use crate::{Result, Store};

impl Store {
    /// Returns the partitions of a dataset's newest `limit` events, newest first.
    pub async fn newest_partitions(&self, dataset: &str, limit: usize) -> Result<Vec<String>> {
        let sql = "SELECT canonical_partition FROM events WHERE dataset = ? ORDER BY seq DESC LIMIT ?";
        let partitions = self.database.read().await?.all(sql, params![dataset, limit], Row::optional::<String>).await?;
        Ok(partitions.into_iter().flatten().collect())
    }

    /// Returns the first `limit` different partitions of a dataset in `range`, in byte order. The query steps from one
    /// partition to the next in the index, so its cost does not depend on how many events each has.
    pub async fn partitions_in(&self, dataset: &str, range: Range<String>, limit: usize) -> Result<Vec<String>> {
        let first = |condition: &str| {
            format!(
                "(SELECT canonical_partition FROM events WHERE dataset = ? AND canonical_partition {condition} \
                 ORDER BY canonical_partition LIMIT 1)"
            )
        };
        let sql = format!(
            "WITH RECURSIVE found (name) AS (SELECT {} UNION ALL SELECT {} FROM found WHERE name < ?) \
             SELECT name FROM found WHERE name < ? LIMIT ?",
            first(">= ?"),
            first("> found.name")
        );
        let params = params![dataset, range.start, dataset, range.end.clone(), range.end, limit];
        self.database.read().await?.all(&sql, params, Row::get::<String>).await
    }
}
