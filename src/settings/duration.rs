//! This module reads the durations of settings and flags.

use std::time::Duration;

/// Every clock can add this much, and it can be multiplied without overflow.
const MAX: Duration = Duration::from_secs(100 * 31_557_600);
const TOO_LONG: &str = "expected a duration of at most 100 years";

/// Reads a text such as `1h 30m`. `humantime` can panic as it adds huge terms, so it gets them one
/// at a time.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let mut total = Duration::ZERO;
    let mut rest = text.trim();
    loop {
        let after_term = rest
            .trim_start_matches(|letter: char| !letter.is_alphabetic())
            .trim_start_matches(char::is_alphabetic);
        let term = &rest[..rest.len() - after_term.len()];
        let length = humantime::parse_duration(term).map_err(|error| match error {
            humantime::DurationError::NumberOverflow => TOO_LONG.to_owned(),
            _ => format!("expected a duration such as 500ms, 30s or 1h 30m, not \"{text}\""),
        })?;
        total = total.saturating_add(length);
        if total > MAX {
            return Err(TOO_LONG.into());
        }
        if after_term.is_empty() {
            return Ok(total);
        }
        rest = after_term;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_add_up() {
        for (text, millis) in [
            ("0", 0),
            ("1.5s", 1500),
            ("1m30s", 90_000),
            (" 1 min 2000µs ", 60_002),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "5", "s", "1m 5", "-1s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
