//! The daemon that joins broker, mesh and pairing, with its API and client.
