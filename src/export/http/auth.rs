//! This module checks basic authentication.
//!
//! A bcrypt check takes tens of milliseconds on purpose. So one runs at a time, off the runtime's
//! thread; addresses take turns; and a password that has passed is known by its digest after that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::HeaderValue;
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use tokio::sync::Semaphore;

use super::config::{ConfigError, invalid};
use super::lock::lock;
use super::table::Peer;

/// This is how long an address waits after a wrong password. It bounds the CPU that guessing can
/// use.
const FAILURE_DELAY: Duration = Duration::from_millis(500);

static BCRYPT: Semaphore = Semaphore::const_new(1);

pub struct Users(BTreeMap<String, Arc<User>>);

struct User {
    hash: String,
    /// This is the digest of the last password that passed.
    verified: Mutex<Option<Vec<u8>>>,
}

impl User {
    /// The digest is salted by the hash, so the time that a comparison takes tells a client
    /// nothing.
    fn digest(&self, password: &[u8]) -> Vec<u8> {
        digest(&SHA256, &[self.hash.as_bytes(), password].concat())
            .as_ref()
            .to_vec()
    }

    fn is_verified(&self, password: &[u8]) -> bool {
        *lock(&self.verified) == Some(self.digest(password))
    }

    async fn verify(self: Arc<Self>, password: Vec<u8>) -> bool {
        let Ok(permit) = BCRYPT.acquire().await else {
            return false;
        };
        // The thread owns the permit, so closing a connection does not let a second check start.
        let check = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let right = bcrypt::verify(&password, &self.hash).unwrap_or(false);
            if right {
                *lock(&self.verified) = Some(self.digest(&password));
            }
            right
        });
        check.await.unwrap_or(false)
    }
}

impl Users {
    /// Returns `None` when there are no users, and so no password is asked for.
    pub fn new(hashes: &BTreeMap<String, String>) -> Result<Option<Self>, ConfigError> {
        let mut users = BTreeMap::new();
        for (name, hash) in hashes {
            let key = format!("basic_auth_users.{name}");
            let hash = hash.trim();
            if name.contains(':') {
                return Err(invalid(key, "a user's name cannot hold a colon"));
            }
            if !hash
                .parse::<bcrypt::HashParts>()
                .is_ok_and(|parts| (4..=31).contains(&parts.get_cost()))
            {
                return Err(invalid(
                    key,
                    "expected a bcrypt hash, as `htpasswd -nBC 10 USER` makes",
                ));
            }
            users.insert(
                name.clone(),
                Arc::new(User {
                    hash: hash.into(),
                    verified: Mutex::default(),
                }),
            );
        }
        Ok((!users.is_empty()).then_some(Self(users)))
    }

    pub async fn admit(&self, authorization: Option<&HeaderValue>, peer: &Peer) -> bool {
        let Some((name, password)) = authorization.and_then(credentials) else {
            return false;
        };
        let user = self.0.get(&name);
        let is_verified = || user.is_some_and(|user| user.is_verified(&password));
        if is_verified() {
            return true;
        }
        let _guard = peer.auth_lock.lock().await;
        if is_verified() {
            return true;
        }
        // An unknown name costs a check too, or the delay would tell which names exist.
        let Some(checked) = user.or(self.0.values().next()) else {
            return false;
        };
        let admitted = checked.clone().verify(password.clone()).await && user.is_some();
        if !admitted {
            tokio::time::sleep(FAILURE_DELAY).await;
        }
        admitted
    }
}

fn credentials(header: &HeaderValue) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD
        .decode(encoded.trim())
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = decoded.iter().position(|&byte| byte == b':')?;
    Some((
        String::from_utf8(decoded[..colon].to_vec()).ok()?,
        decoded[colon + 1..].to_vec(),
    ))
}
