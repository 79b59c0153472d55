//! Node keys, authenticated QUIC links and discovery.
