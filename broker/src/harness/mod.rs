//! The harnesses that Scout can drive.
