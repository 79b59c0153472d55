//! The files of `web/`, served from the binary.

use std::io::Read;

use axum::{
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use flate2::read::GzDecoder;

const FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/pages.rs"));

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; manifest-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

struct File {
    path: &'static str,
    kind: &'static str,
    tag: &'static str,
    gzip: &'static [u8],
}

/// `None` if the request is not for one of the files.
pub(super) fn serve(head: &Parts, path: &str) -> Option<Response> {
    let is_read = [Method::GET, Method::HEAD].contains(&head.method);
    let file = FILES.iter().find(|file| is_read && file.path == path)?;
    let headers = [
        (header::CONTENT_TYPE, file.kind),
        (header::ETAG, file.tag),
        (header::CACHE_CONTROL, "no-cache"),
        (header::VARY, "accept-encoding"),
    ];
    let says = |name, word| super::header(head, name).is_some_and(|value| value.contains(word));
    if says(header::IF_NONE_MATCH, file.tag) {
        return Some((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    if says(header::ACCEPT_ENCODING, "gzip") {
        return Some((headers, [(header::CONTENT_ENCODING, "gzip")], file.gzip).into_response());
    }
    let mut plain = Vec::new();
    GzDecoder::new(file.gzip).read_to_end(&mut plain).ok()?;
    Some((headers, plain).into_response())
}

/// For every reply, so that no other page can frame, read or run it.
pub(super) fn harden(headers: &mut HeaderMap) {
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
}
