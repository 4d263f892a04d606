//! Bodies are rendered and compressed once per snapshot, however many clients ask.

use std::io::Write;
use std::sync::{Arc, Mutex, Weak};

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::lock::lock;
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Cached(Mutex<Rendered>);

#[derive(Default)]
struct Rendered {
    of: Weak<Snapshot>,
    plain: Bytes,
    gzip: Option<Bytes>,
}

impl Cached {
    pub fn answer(
        &self,
        request: &HeaderMap,
        snapshot: &Arc<Snapshot>,
        render: impl FnOnce() -> Vec<u8>,
    ) -> Response {
        let mut cached = lock(&self.0);
        if cached.of.as_ptr() != Arc::as_ptr(snapshot) {
            *cached = Rendered {
                of: Arc::downgrade(snapshot),
                plain: render().into(),
                gzip: None,
            };
        }
        let wants_gzip = request
            .get_all(header::ACCEPT_ENCODING)
            .iter()
            .any(accepts_gzip);
        if wants_gzip && cached.gzip.is_none() {
            cached.gzip = compress(&cached.plain).ok();
        }
        let vary = [(header::VARY, "Accept-Encoding")];
        match cached.gzip.clone().filter(|_| wants_gzip) {
            Some(gzip) => (vary, [(header::CONTENT_ENCODING, "gzip")], gzip).into_response(),
            None => (vary, cached.plain.clone()).into_response(),
        }
    }
}

fn compress(plain: &[u8]) -> std::io::Result<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain)?;
    Ok(encoder.finish()?.into())
}

fn accepts_gzip(header: &HeaderValue) -> bool {
    header.to_str().unwrap_or_default().split(',').any(|offer| {
        let (coding, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let refused = weight
            .split_once('=')
            .is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !refused
    })
}
