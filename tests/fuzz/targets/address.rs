//! Whatever names an agent, a flight or a host.

#![no_main]

use scout_broker::{
    Handle,
    address::{Address, Target},
};
use scout_mesh::HostPort;

libfuzzer_sys::fuzz_target!(|typed: &str| {
    let target = typed.parse::<Target>();
    match &target {
        // Its keys can take the shown form past the limit.
        Ok(Target::Agent(address)) if typed.len() < 400 => {
            assert_eq!(address.to_string().parse::<Address>().as_ref(), Ok(address));
        }
        Ok(_) => {}
        Err(refusal) => assert!(refusal.code == "invalid_target" && refusal.message.len() < 8192),
    }
    if typed.len() < 400 {
        assert_eq!(format!(" {typed}\r\n").parse::<Target>().ok(), target.ok());
    }
    if let Ok(handle) = Handle::read(typed) {
        assert_eq!(handle.short_ref().len(), 8);
        assert_eq!(Handle::read(&typed.to_ascii_uppercase()), Ok(handle));
    }
    if let Ok(host) = typed.parse::<HostPort>() {
        assert_eq!(host.to_string().parse().ok(), Some(host));
    }
});
