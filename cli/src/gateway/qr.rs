//! A QR code that scans whatever the terminal's colours are.

use qrcode::{EcLevel, QrCode, render::unicode::Dense1x2};
use scout_node::Refusal;

use crate::output;

/// Half blocks make the modules square. The lowest error correction keeps it within 80×24.
pub(super) fn draw(text: &str) -> Result<(), Refusal> {
    let code = QrCode::with_error_correction_level(text, EcLevel::L)
        .map_err(|error| Refusal::new("internal", format!("no QR code holds the link: {error}")))?;
    output::black_on_white(&code.render::<Dense1x2>().build());
    Ok(())
}
