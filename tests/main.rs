//! Black-box tests that drive the `scout` binary from outside.

#[cfg(target_os = "linux")]
mod lab;
