//! Key patterns.
