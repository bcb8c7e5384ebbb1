//! Feeds the core, commits its decisions and releases their effects.
