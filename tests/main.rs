//! Black-box tests that drive the `scout` binary from outside.
