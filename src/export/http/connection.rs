//! This module serves one connection, from its handshake to its end.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tower::ServiceExt;

use super::access::Access;
use super::clock::{Clock, Clocked, Phase};
use super::routes::PUBLIC_PATHS;
use super::stats::{Refusal, Stats};
use super::table::Peer;

/// This leaves room for the cookies and tokens that a proxy adds.
const MAX_HEAD_BYTES: usize = 32 * 1024;

pub struct Connection {
    pub router: Router,
    pub access: watch::Receiver<Arc<Access>>,
    pub stats: Stats,
    pub timeout: Duration,
    pub peer: Arc<Peer>,
    pub clock: Clock,
}

impl Connection {
    pub async fn serve(mut self, stream: TcpStream) {
        let access = self.access.borrow_and_update().clone();
        tokio::select! {
            () = self.open(stream, &access) => {}
            phase = self.clock.expired(self.timeout) => {
                if phase != Phase::Idle {
                    self.stats.count(Refusal::Timeout);
                }
            }
        }
    }

    async fn open(&self, stream: TcpStream, access: &Access) {
        let Some(tls) = &access.tls else {
            return self.serve_http(stream, access).await;
        };
        match tls.accept(stream).await {
            Ok(stream) => self.serve_http(stream, access).await,
            // A `tcpSocket` probe connects and leaves.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) => {}
            Err(error) => {
                tracing::debug!(%error, "a TLS handshake failed");
                self.stats.count(Refusal::Handshake);
            }
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, access: &Access) {
        let service = hyper::service::service_fn(|request| self.answer(request, access));
        let mut http_connection = std::pin::pin!(
            hyper::server::conn::http1::Builder::new()
                .half_close(true)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(
                    TokioIo::new(Clocked {
                        stream,
                        clock: self.clock.clone()
                    }),
                    service
                )
        );
        let mut reloads = self.access.clone();
        let ended = tokio::select! {
            ended = &mut http_connection => ended,
            // The client connects again, and meets the new certificates and passwords.
            Ok(()) = reloads.changed() => {
                http_connection.as_mut().graceful_shutdown();
                http_connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!(%error, "an HTTP connection failed");
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        access: &Access,
    ) -> Result<Response, Infallible> {
        // A client that pipelines requests gets one answer a turn, like every other.
        tokio::task::yield_now().await;
        let admitted = match access
            .users
            .as_ref()
            .filter(|_| !PUBLIC_PATHS.contains(&request.uri().path()))
        {
            Some(users) => {
                users
                    .admit(request.headers().get(header::AUTHORIZATION), &self.peer)
                    .await
            }
            None => true,
        };
        let mut response = if admitted {
            self.router.clone().oneshot(request).await?
        } else {
            self.refuse()
        };
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(
            header::X_CONTENT_TYPE_OPTIONS,
            HeaderValue::from_static("nosniff"),
        );
        headers.extend(access.headers.clone());
        Ok(response)
    }

    fn refuse(&self) -> Response {
        self.stats.count(Refusal::Unauthorized);
        let challenge = [(
            header::WWW_AUTHENTICATE,
            r#"Basic realm="hopper-exporter", charset="UTF-8""#,
        )];
        (StatusCode::UNAUTHORIZED, challenge, "Unauthorized\n").into_response()
    }
}
