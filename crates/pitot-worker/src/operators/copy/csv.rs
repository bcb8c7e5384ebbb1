//! Loads a CSV file.

use pitot_connect::Cell;

use super::columns::Selection;
use super::csv_fields::delimiter_advice;
use super::loader::Loader;
use super::objects::Layout;
use super::records::{Csv, Input};
use crate::operators::{Halt, Result};

pub async fn load(input: Input, layout: &Layout<'_>, loader: &mut Loader) -> Result<()> {
    let mut csv = Csv::open(input, u8::try_from(layout.delimiter)?).await?;
    let Some((line, first)) = csv.next().await? else { return Ok(()) };
    let width = first.len();
    let names = Vec::from_iter(first.iter().map(|cell| cell.text().trim().to_owned()));
    let advice = delimiter_advice(|other| other != layout.delimiter && names.iter().any(|name| name.contains(other)));

    // `columns` could rename a header that was not split, and then each whole line would load as one value.
    if let (true, [name], Some(advice)) = (layout.header, names.as_slice(), &advice)
        && !layout.columns.contains(name)
        && loader.table().column_name(name).is_err()
    {
        return Err(format!("the header is the one field {name:?}; {advice}").into());
    }
    let selection = match (begin(line, first, &names, layout, loader).await, advice) {
        (Err(Halt::Failed(cause)), Some(advice)) if layout.header || width == 1 => {
            return Err(format!("{cause}; {advice}").into());
        }
        (outcome, _) => outcome?,
    };

    while let Some((line, row)) = csv.next().await? {
        if row.len() != width {
            return Err(format!("line {line} has {} fields, but the first line has {width}", row.len()).into());
        }
        loader.add(line, selection.pick(row)).await?;
    }
    Ok(())
}

/// Takes the first record as the header, or else as a row.
async fn begin(
    line: u64,
    first: Vec<Cell>,
    names: &[String],
    layout: &Layout<'_>,
    loader: &mut Loader,
) -> Result<Selection> {
    let selection =
        if layout.header { Selection::new(names, layout.columns)? } else { Selection::new(layout.columns, &[])? };
    loader.use_columns(&selection.names).await?;
    if !layout.header {
        loader.add(line, first).await?;
    }
    Ok(selection)
}
