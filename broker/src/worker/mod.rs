//! Supervisors, and the node's side of talking to them.
