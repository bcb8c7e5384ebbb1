//! The rows of a result.

use std::sync::Arc;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{DataRowBody, RowDescriptionBody};

use crate::{Error, Format, Oid, Result};

/// A column of a result, as the server describes it.
pub struct Column {
    /// The column's name or alias, which need not be unique in the result.
    pub name: String,
    /// The id of the column's type. For a domain, it is that of the base type.
    pub type_id: Oid,
    /// Whether the column's values come as text or in binary.
    pub format: Format,
}

impl Column {
    pub(crate) fn all(description: &RowDescriptionBody) -> Result<Arc<[Self]>> {
        let mut columns = Vec::new();
        let mut fields = description.fields();
        while let Some(field) = fields.next()? {
            let format = if field.format() == 0 { Format::Text } else { Format::Binary };
            columns.push(Self { name: field.name().to_owned(), type_id: field.type_oid(), format });
        }
        Ok(columns.into())
    }

    /// Reads a cell of this column that came as text.
    pub fn text<'a>(&self, cell: &'a [u8]) -> Result<&'a str> {
        std::str::from_utf8(cell).map_err(|_| Error::Refused(format!("the column {} is not UTF-8", self.name)))
    }
}

/// A value with its column. A null is `None`.
pub type Cell<'a> = (&'a Column, Option<&'a [u8]>);

/// One row of a result, with its values still as the server sent them.
pub struct Row {
    columns: Arc<[Column]>,
    body: DataRowBody,
}

impl Row {
    pub(crate) fn new(columns: Arc<[Column]>, body: DataRowBody) -> Self {
        Self { columns, body }
    }

    /// Returns the result's columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Returns the row's values in order, each with its column. It fails if the server's message is malformed.
    pub fn cells(&self) -> Result<Vec<Cell<'_>>> {
        let mut cells = Vec::with_capacity(self.columns.len());
        let mut ranges = self.body.ranges();
        for column in self.columns.iter() {
            let range = ranges.next()?.ok_or_else(Error::not_postgres)?;
            cells.push((column, range.map(|range| &self.body.buffer()[range])));
        }
        Ok(cells)
    }
}
