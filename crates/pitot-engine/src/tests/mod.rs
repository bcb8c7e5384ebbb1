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
use super::input::*;
use pitot_model::definition::*;
use pitot_model::record::*;
use pitot_model::scheduling::*;
use pitot_model::time::Time;
use pitot_model::{JsonMap, Name};
