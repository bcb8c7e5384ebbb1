//! Deferred waits and watchers on shared probes.
