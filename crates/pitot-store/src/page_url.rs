//! The address of the page, which a worker on another machine needs for links.

use crate::sql::params;
use crate::{Result, Store};

impl Store {
    /// Returns the URL that the latest server to start has recorded, if any has.
    pub async fn page_url(&self) -> Result<Option<String>> {
        self.database.read().await?.value("SELECT value FROM meta WHERE name = 'page_url'", params![]).await
    }

    /// Records where people open the page.
    pub async fn set_page_url(&self, url: &str) -> Result<()> {
        let sql = "INSERT INTO meta VALUES ('page_url', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.database.write_one(sql, params![url]).await.map(drop)
    }
}
