mod backfill;
mod branching;
mod clock;
mod definitions;
mod events;
mod mapping;
mod outlets;
mod past;
mod properties;
mod requirements;
mod retries;
mod rework;
mod runs;
mod schedules;
mod slots;
mod waits;
mod why;
mod workers;
mod world;

use std::time::Duration;

use world::World;
use world::build::*;

use super::batch::*;
use super::command::*;
use super::input::*;
use super::reply::*;
use crate::definition::*;
use crate::record::*;
use crate::time::Time;
use crate::{JsonMap, Name};
