//! This module counts the entries of a message's lists before the message is parsed. An entry of
//! three bytes can take a hundred once parsed, so the exact limits would come too late.

use std::fmt;

use hopper_protocol::MAX_LAUNCHES;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::sample::Rejection;

/// No list of the protocol may be longer than its launches.
const MAX_ENTRIES: usize = MAX_LAUNCHES;
/// A message that is at every limit has about 400,000.
const MAX_VALUES: usize = 1 << 19;

pub fn check(line: &[u8]) -> Result<(), Rejection> {
    let counted = Count(&mut 0).deserialize(&mut serde_json::Deserializer::from_slice(line));
    // Any JSON value is taken, so only the count gives an error about the data.
    counted.map_err(|error| match error.is_data() {
        true => Rejection::TooLarge,
        false => Rejection::Malformed,
    })
}

/// This struct holds the number of values so far.
struct Count<'a>(&'a mut usize);

impl Count<'_> {
    /// Calls `next` for each entry of a list or a map.
    fn entries<E: Error>(self, mut next: impl FnMut(Count) -> Result<bool, E>) -> Result<(), E> {
        let mut entries = 0;
        while next(Count(self.0))? {
            entries += 1;
            *self.0 += 1;
            if entries > MAX_ENTRIES || *self.0 > MAX_VALUES {
                return Err(E::custom("too many values"));
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Count<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Count<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.entries(|count| Ok(list.next_element_seed(count)?.is_some()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.entries(|count| match map.next_key()? {
            Some(IgnoredAny) => map.next_value_seed(count).map(|()| true),
            None => Ok(false),
        })
    }
}
