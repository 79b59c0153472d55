//! The one function for which SQLite and ranking would have every command load the system's libm.

// SAFETY: it has the signature and the meaning of the C function whose name it takes.
#[expect(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn log(x: f64) -> f64 {
    libm::log(x)
}
