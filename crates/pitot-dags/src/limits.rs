//! The limits on definition files, as docs/definitions.md states them.

use std::time::Duration;

pub const FILE_BYTES: u64 = 16 << 20;
/// A file's size once all that it repeats has been written out.
pub const EXPANDED_BYTES: usize = 256 << 20;
/// What a value counts towards `EXPANDED_BYTES` beside its text.
pub const VALUE_BYTES: usize = 32;
pub const NESTING: usize = 64;
pub const TASKS: usize = 100_000;
pub const DEPENDENCIES: usize = 1_000_000;
pub const GENERATED: usize = 100_000;
pub const CONDITION_DEPTH: usize = 16;
/// The shortest `poke_interval` that a definition may state.
pub const MIN_POKE_INTERVAL: Duration = Duration::from_millis(10);
pub const PROBLEMS_PER_FILE: usize = 1_000;
