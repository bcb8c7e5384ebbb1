//! Messages between the roles, in process or over NATS JetStream.
