//! Helpers for `#[serde(deserialize_with)]`, for fields that are written as text and checked as they are read.
//!
//! An error quotes the text that was refused, so none of these is for a field that may hold a secret.

use crate::text::quoted;
use serde::de::{DeserializeSeed, Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt::{self, Display};
use std::str::FromStr;

/// A function that turns text into a value, or says what is wrong with it.
type Parse<T, Why> = fn(&str) -> Result<T, Why>;

/// Reads a value by its `FromStr`.
pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    one(input, T::from_str)
}

/// Reads a value that may be null by its `FromStr`.
pub fn parsed_if_set<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    optional(input, T::from_str)
}

/// Reads a value with `parse`.
pub fn one<'de, D: Deserializer<'de>, T, Why: Display>(input: D, parse: Parse<T, Why>) -> Result<T, D::Error> {
    let text = String::deserialize(input)?;

    parse(&text).map_err(|why| refusal(&text, why))
}

/// Reads a value that may be null with `parse`.
pub fn optional<'de, D: Deserializer<'de>, T, Why: Display>(
    input: D,
    parse: Parse<T, Why>,
) -> Result<Option<T>, D::Error> {
    let Some(text) = Option::<String>::deserialize(input)? else { return Ok(None) };

    parse(&text).map(Some).map_err(|why| refusal(&text, why))
}

/// Reads each item of a list with `parse`.
pub fn list<'de, D: Deserializer<'de>, T, Why: Display>(input: D, parse: Parse<T, Why>) -> Result<Vec<T>, D::Error> {
    input.deserialize_seq(List(parse))
}

/// The error for a value that was refused.
pub fn refusal<E: Error>(text: &str, why: impl Display) -> E {
    E::custom(format!("{}: {why}", quoted(text)))
}

/// Parses the items of a list one by one, so that an error has the line of its own item.
struct List<T, Why>(Parse<T, Why>);

/// Parses one item of a `List`.
struct Item<T, Why>(Parse<T, Why>);

impl<'de, T, Why: Display> Visitor<'de> for List<T, Why> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = items.next_element_seed(Item(self.0))? {
            values.push(value);
        }

        Ok(values)
    }
}

impl<'de, T, Why: Display> DeserializeSeed<'de> for Item<T, Why> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<T, D::Error> {
        one(input, self.0)
    }
}
