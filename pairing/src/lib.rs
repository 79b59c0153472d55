//! Invites, pairing, signed trust records and what each principal may do.
