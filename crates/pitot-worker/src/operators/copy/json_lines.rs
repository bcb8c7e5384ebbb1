//! Loads JSON Lines, whose lines need not all have the same keys.

use pitot_connect::{Bucket, Cell, Object, Table};

use super::download;
use super::loader::Loader;
use super::records::JsonLines;
use crate::operators::Result;

/// The state of one copy's JSON Lines, which lasts across all its objects.
pub struct JsonLoad {
    /// The keys that `columns` picks. If there are none, every key is loaded.
    wanted: Vec<String>,
    /// Whether any line so far had each of `wanted`.
    seen: Vec<bool>,
    /// The first key that `columns` did not pick.
    unpicked: Option<String>,
}

impl JsonLoad {
    pub fn new(wanted: &[String]) -> Self {
        Self { wanted: wanted.to_vec(), seen: vec![false; wanted.len()], unpicked: None }
    }

    pub async fn load(&mut self, bucket: &Bucket, object: &Object, loader: &mut Loader) -> Result<()> {
        let mut columns = self.wanted.clone();
        if columns.is_empty() {
            columns = named_columns_with_defaults(bucket, object, loader.table()).await?;
        }
        loader.use_columns(&columns).await?;
        let mut lines = JsonLines::open(download::open(bucket, object)).await?;
        while let Some((line, members)) = lines.next().await? {
            let width = columns.len();
            let row = self.arrange(members, &mut columns, loader.table());
            let row = row.map_err(|cause| format!("line {line}: {cause}"))?;
            if columns.len() > width {
                loader.use_columns(&columns).await?;
            }
            loader.add(line, row).await?;
        }
        Ok(())
    }

    /// Fails if no line had one of the wanted keys while another key was ignored, as happens when a key is misspelt.
    pub fn finish(self) -> Result<()> {
        match (self.seen.iter().position(|seen| !seen), &self.unpicked) {
            (Some(place), Some(other)) => {
                let missing = &self.wanted[place];
                Err(format!("no line has the key {missing:?} of `columns`, though they have others, such as {other:?}")
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// Puts a line's values in the order of `columns`, to which it may add.
    fn arrange(
        &mut self,
        members: Vec<(String, Cell)>,
        columns: &mut Vec<String>,
        table: &Table,
    ) -> std::result::Result<Vec<Cell>, String> {
        let mut row: Vec<Option<Cell>> = vec![None; columns.len()];
        for (key, cell) in members {
            let place = if self.wanted.is_empty() { Some(find_or_add(&key, columns, table)?) } else { self.pick(&key) };
            let Some(place) = place else { continue };
            row.resize(columns.len(), None);
            if row[place].replace(cell).is_some() {
                return Err(format!("the key {key:?} is there twice"));
            }
        }
        if row.is_empty() {
            return Err("it has no keys to name the columns by".to_owned());
        }
        Ok(row.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn pick(&mut self, key: &str) -> Option<usize> {
        let exact = self.wanted.iter().position(|name| name == key);
        let place = exact.or_else(|| self.wanted.iter().position(|name| name.eq_ignore_ascii_case(key)));
        match place {
            Some(place) => self.seen[place] = true,
            None if self.unpicked.is_none() => self.unpicked = Some(key.to_owned()),
            None => {}
        }
        place
    }
}

fn find_or_add(key: &str, columns: &mut Vec<String>, table: &Table) -> std::result::Result<usize, String> {
    let name = table.column_name(key).map_err(|fault| fault.to_string())?;
    if let Some(place) = columns.iter().position(|column| column == name) {
        return Ok(place);
    }
    columns.push(name.to_owned());
    Ok(columns.len() - 1)
}

/// Returns the columns with a default that some line of the object names. They must be known before the first row is
/// sent. Otherwise a missing key would mean the default until the key first appears, and NULL after that.
async fn named_columns_with_defaults(bucket: &Bucket, object: &Object, table: &Table) -> Result<Vec<String>> {
    let mut unnamed = table.columns_with_defaults();
    let mut named = Vec::new();
    if unnamed.is_empty() {
        return Ok(named);
    }
    let mut lines = JsonLines::open(download::open(bucket, object)).await?;
    while !unnamed.is_empty() {
        let Some((line, members)) = lines.next().await? else { break };
        for (key, _) in members {
            let name = table.column_name(&key).map_err(|fault| format!("line {line}: {fault}"))?;
            if let Some(place) = unnamed.iter().position(|column| column == name) {
                named.push(unnamed.swap_remove(place));
            }
        }
    }
    Ok(named)
}
