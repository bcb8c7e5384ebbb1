//! Connections, secrets and the shared clients of outside services.
