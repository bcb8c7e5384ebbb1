//! The kinds of value that settings take.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

pub fn positive<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "it must be a whole number, 1 or more")
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct DurationSetting(pub Duration);

impl FromStr for DurationSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // A retention of 90 taken as seconds would delete history.
        if text.parse::<f64>().is_ok_and(|number| number != 0.0) {
            return Err(format!("give a unit, as in {text}s or {text}d"));
        }
        let parsed = if text.eq_ignore_ascii_case("forever") {
            Ok(pitot_model::limits::DURATION)
        } else {
            pitot_model::time::parse_duration(text)
        };
        parsed.map(Self).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for DurationSetting {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Deserialize)]
#[serde(try_from = "u8")]
pub enum AirflowVersion {
    #[value(name = "2")]
    Two,
    #[value(name = "3")]
    Three,
}

impl TryFrom<u8> for AirflowVersion {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        clap::ValueEnum::from_str(&number.to_string(), false).map_err(|_| "it must be 2 or 3")
    }
}
