//! Parameters and cells. Every column is an integer or text.

use std::str::FromStr;

use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, RunId, WorkerId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

#[derive(Clone)]
pub enum Param {
    Integer(Option<i64>),
    Text(Option<String>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::Param::from($value)),*] };
}
pub(crate) use params;

macro_rules! param_from {
    ($($type:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl From<Option<$type>> for Param {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
        impl From<$type> for Param {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

param_from! {
    i64 => Integer(std::convert::identity),
    u32 => Integer(i64::from),
    u64 => Integer(|value| value.try_into().unwrap_or(i64::MAX)),
    usize => Integer(|value| value.try_into().unwrap_or(i64::MAX)),
    Time => Integer(|time| time.timestamp_micros()),
    std::time::Duration => Integer(|span| span.as_micros().try_into().unwrap_or(i64::MAX)),
    String => Text(std::convert::identity),
    &str => Text(str::to_owned),
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records are made of what JSON can hold")
}

/// How the tables that need it in their key write the absence of a map index.
pub fn map_index(index: Option<u32>) -> i64 {
    index.map_or(-1, i64::from)
}

/// A row whose cells are read from left to right.
pub struct Row(std::vec::IntoIter<Param>);

impl Row {
    pub fn of(cells: Vec<Param>) -> Self {
        Self(cells.into_iter())
    }

    pub fn into_cells(self) -> Vec<Param> {
        self.0.collect()
    }

    pub fn optional<T: Column>(&mut self) -> Result<Option<T>> {
        T::read(self)
    }

    pub fn get<T: Column>(&mut self) -> Result<T> {
        T::read(self)?.ok_or_else(|| Error::Unreadable("a column is null".to_owned()))
    }

    pub fn parsed<T: FromStr>(&mut self) -> Result<T> {
        let text: String = self.get()?;
        text.parse().map_err(|_| Error::Unreadable(format!("{text:?} is not known")))
    }

    /// Null reads as the default.
    pub fn json_or_default<T: DeserializeOwned + Default>(&mut self) -> Result<T> {
        Ok(self.optional::<String>()?.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.get::<String>()?)?)
    }
}

pub trait Column: Sized {
    fn read(row: &mut Row) -> Result<Option<Self>>;
}

macro_rules! column_from {
    ($($type:ty => $variant:ident($convert:expr)),* $(,)?) => {$(
        impl Column for $type {
            fn read(row: &mut Row) -> Result<Option<Self>> {
                match row.0.next() {
                    Some(Param::Integer(None) | Param::Text(None)) => Ok(None),
                    Some(Param::$variant(Some(value))) => Ok(Some(value).and_then($convert)),
                    _ => Err(Error::Unreadable(format!("a column holds no {}", stringify!($variant)))),
                }
            }
        }
    )*};
}

column_from! {
    i64 => Integer(Some),
    u32 => Integer(|value| value.try_into().ok()),
    u64 => Integer(|value| value.try_into().ok()),
    Time => Integer(Time::from_timestamp_micros),
    String => Text(Some),
    Name => Text(|text| Some(text.into())),
    DagId => Text(|text| Some(text.into())),
    RunId => Text(|text| Some(text.into())),
    DatasetName => Text(|text| Some(text.into())),
    WorkerId => Text(|text| Some(text.into())),
    Box<str> => Text(|text| Some(text.into())),
}
