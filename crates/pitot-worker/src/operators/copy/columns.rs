//! Decides which of a source's columns go into which of the table's.

#[derive(Debug, PartialEq)]
pub struct Selection {
    /// The table's columns.
    pub names: Vec<String>,
    /// The position of each column in a row of the source, or `None` if they are in the source's order.
    places: Option<Vec<usize>>,
}

impl Selection {
    /// `wanted` picks columns of the source by name, or else renames them all by position.
    pub fn new(source: &[String], wanted: &[String]) -> Result<Self, String> {
        if wanted.is_empty() {
            return Ok(Self { names: source.to_vec(), places: None });
        }
        let find = |name: &String| {
            let exact = source.iter().position(|column| column == name);
            exact.or_else(|| source.iter().position(|column| column.eq_ignore_ascii_case(name)))
        };
        let found = Vec::from_iter(wanted.iter().map(find));
        let Some(missing) = found.iter().position(Option::is_none) else {
            let is_repeated = |place: usize| source[place + 1..].contains(&source[place]);
            if let Some(&place) = found.iter().flatten().find(|&&place| is_repeated(place)) {
                return Err(format!("the source has two columns named {:?}", source[place]));
            }
            return Ok(Self { names: wanted.to_vec(), places: found.into_iter().collect() });
        };
        // A name that the source has in another place shows that positions were not meant.
        let in_order = found.iter().enumerate().all(|(index, place)| place.is_none_or(|place| place == index));
        if in_order && wanted.len() == source.len() {
            return Ok(Self { names: wanted.to_vec(), places: None });
        }
        Err(format!("the source has no column {:?}; it has {}", wanted[missing], source.join(", ")))
    }

    /// Returns the selected values of a row, which must have all the source's columns.
    pub fn pick<T: Clone>(&self, row: Vec<T>) -> Vec<T> {
        match &self.places {
            Some(places) => places.iter().map(|&place| row[place].clone()).collect(),
            None => row,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn picked(wanted: &[&str]) -> Result<Value, String> {
        let wanted = Vec::from_iter(wanted.iter().map(|&name| name.to_owned()));
        let selection = Selection::new(&["id", "Name", "age"].map(String::from), &wanted)?;
        Ok(selection.names.iter().cloned().zip(selection.pick(vec![json!(1), json!("x"), json!(7)])).collect())
    }

    #[test]
    fn columns_go_by_name_or_else_by_position() {
        assert_eq!(picked(&[]), Ok(json!({"id": 1, "Name": "x", "age": 7})));
        assert_eq!(picked(&["age", "name"]), Ok(json!({"age": 7, "name": "x"})));
        assert_eq!(picked(&["id", "label", "years"]), Ok(json!({"id": 1, "label": "x", "years": 7})));
        for wanted in [&["age", "nmae", "id"][..], &["id", "nmae"]] {
            assert_eq!(picked(wanted).unwrap_err(), "the source has no column \"nmae\"; it has id, Name, age");
        }
    }
}
