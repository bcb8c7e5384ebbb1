//! The harness for black-box scenarios and benchmarks: the real `pitot` binary, and real servers around it.
//!
//! Every server gets its own loopback port and temporary folder, is ready when its constructor returns, and ends
//! with all its processes when dropped. Whatever goes wrong here panics, with the logs. See `docs/testing.md`.

mod airflow;
mod emulator;
pub mod faults;
mod git;
mod hashicorp_vault;
mod http;
mod identity_provider;
mod kubernetes;
mod link;
mod mariadb;
mod moto;
mod nats;
mod nginx;
mod pgbouncer;
mod pitot;
mod postgres;
mod restate;
mod s3;
mod shape;
mod smtp;
mod system;
mod wait;

pub use airflow::{Airflow, AirflowBuilder, AirflowRelease, Service};
pub use emulator::{Cloud, Emulator};
pub use git::GitRemote;
pub use hashicorp_vault::HashicorpVault;
pub use http::{Answer, CountingProxy, HttpClient, Reply, Request, ScriptedServer, StubHttp, TlsFront, percent_encode};
pub use identity_provider::IdentityProvider;
pub use kubernetes::Kubernetes;
pub use link::Link;
pub use mariadb::MariaDb;
pub use moto::Moto;
pub use nats::Nats;
pub use nginx::Nginx;
pub use pgbouncer::PgBouncer;
pub use pitot::{Api, EventStream, Gate, Output, Pitot, PitotBuilder, Spawned, StreamEvent};
pub use postgres::Postgres;
pub use restate::Restate;
pub use rustix::process::Signal;
pub use s3::{Notify, S3, Upload};
pub use shape::Shape;
pub use smtp::{Mail, Smtp};
pub use system::programs::{
    airflow2_program, cloud_packages, conda_program, kubernetes_provider, openlineage_packages, provider_path,
    system as system_program, venv_program,
};
pub use system::tree::is_alive;
pub use system::{Memory, Port, complete_lines, memory};
pub use wait::{DEADLINE, eventually, eventually_ok, eventually_within, in_time};
