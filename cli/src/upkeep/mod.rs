//! Commands that look after a home: its settings, its health, its backups and its size.

mod backup;
mod config;
mod doctor;
mod prune;

pub(crate) use backup::{Backup, Restore};
pub(crate) use config::{Config, Init};
pub(crate) use doctor::Doctor;
pub(crate) use prune::Prune;
