//! Lets serde read the tree, with the file and line in every error.
//!
//! It reads as people write:
//! - a key with `null` or nothing after it counts as absent;
//! - a single value counts as a list of one;
//! - keywords and booleans may be in any letter case;
//! - a key that a struct does not have is an error, which names the nearest one that it has.

use super::{Entry, Node, Value};
use crate::text::{expected_one_of, quoted};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use std::{fmt, slice};

/// The most items that one list may have.
const LONGEST_LIST: usize = 64;

/// Reads a `T` from a document.
pub fn deserialize<T: DeserializeOwned>(document: &Node) -> anyhow::Result<T> {
    let reader = Reader { key: "", node: document };

    T::deserialize(reader).map_err(|error| error.at(document))
}

/// Why a value could not be read.
#[derive(Debug)]
enum Error {
    /// The message starts with a file and a line.
    Placed(anyhow::Error),
    /// From a type's own `Deserialize`, which knows no lines. The nearest node around it supplies them.
    Unplaced(String),
}

impl Error {
    /// The finished error. It is blamed on `node`, unless it has a place already.
    fn at(self, node: &Node) -> anyhow::Error {
        match self {
            Self::Placed(error) => error,
            Self::Unplaced(message) => node.place.error(message),
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::Placed(error)
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Unplaced(message.to_string())
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Unplaced(format!("this needs a `{key}`"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placed(error) => error.fmt(f),
            Self::Unplaced(message) => message.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

/// One node, offered to serde as whichever type it asks for.
#[derive(Clone, Copy)]
struct Reader<'a> {
    /// The key that the node stands under, for messages.
    key: &'a str,
    node: &'a Node,
}

impl<'a> Reader<'a> {
    /// Reads the node, and puts its place on any error that has none.
    fn read<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| Error::Placed(error.at(self.node)))
    }
}

impl<'a> de::Deserializer<'a> for Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Empty | Value::Null => visitor.visit_unit(),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.node.boolean()?)
    }

    fn deserialize_u32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.node.parse()?)
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.node.text()?)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_unset() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _name: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = self.node.items();
        if items.len() > LONGEST_LIST {
            return Err(Error::Unplaced(format!("`{}` has more than {LONGEST_LIST} items", self.key)));
        }

        visitor.visit_seq(ListReader { key: self.key, rest: items.iter() })
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapReader { rest: self.node.entries()?.iter(), current: None })
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _name: &str, keys: &[&str], visitor: V) -> Result<V::Value, Error> {
        // Such as `encryption: true`, where no colon can be missing.
        if let Value::Text(word) = &self.node.value
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "/.-_".contains(c))
        {
            return Err(self
                .node
                .place
                .error(format!("expected `key: value` lines, with the keys {}", keys.join(", ")))
                .into());
        }
        self.node.refuse_unknown_keys(keys)?;

        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _name: &str, words: &[&str], visitor: V) -> Result<V::Value, Error> {
        let typed = self.node.text()?;
        let Some(&word) = words.iter().find(|word| word.eq_ignore_ascii_case(typed)) else {
            return Err(Error::Unplaced(format!("{}: {}", quoted(typed), expected_one_of(words))));
        };

        visitor.visit_enum(word.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

/// Hands serde the items of a list.
struct ListReader<'a> {
    key: &'a str,
    rest: slice::Iter<'a, Node>,
}

impl<'a> de::SeqAccess<'a> for ListReader<'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(node) = self.rest.next() else { return Ok(None) };

        Reader { key: self.key, node }.read(seed).map(Some)
    }
}

/// Hands serde those entries of a map that have a value.
struct MapReader<'a> {
    rest: slice::Iter<'a, Entry>,
    /// The entry whose key serde has read last.
    current: Option<&'a Entry>,
}

impl<'a> de::MapAccess<'a> for MapReader<'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.current = self.rest.find(|entry| !entry.node.is_unset());
        let Some(entry) = self.current else { return Ok(None) };

        seed.deserialize(entry.key.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Some(entry) = self.current.take() else {
            return Err(Error::Unplaced("a value was asked for before its key".into()));
        };

        Reader { key: &entry.key, node: &entry.node }.read(seed)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use std::net::Ipv4Addr;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Sample {
        on: bool,
        count: u32,
        sizes: Vec<Size>,
        addresses: Vec<Ipv4Addr>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    enum Size {
        Small,
        Large,
    }

    fn read(text: &str) -> Result<Sample, String> {
        let document = crate::formats::yaml::parse("f", text.as_bytes()).unwrap();
        super::deserialize(&document).map_err(|error| error.to_string())
    }

    #[test]
    fn a_plain_field_is_read_as_people_write_it() {
        let expected = Sample { on: true, count: 7, sizes: vec![Size::Large], addresses: Vec::new() };
        assert_eq!(read("on: Yes\ncount: '7'\nsizes: LARGE\naddresses:"), Ok(expected));
    }

    #[test]
    fn each_error_has_the_line_of_its_cause() {
        for (text, message) in [
            ("on: no\nsize:", "f:2: unknown key \"size\"; the nearest known key is \"sizes\""),
            ("sizes:\n- small\n- huge", "f:3: \"huge\": expected one of small, large"),
            ("addresses:\n- 192.0.2.1\n- here", "f:3: invalid IPv4 address syntax"),
            ("\non: [yes]", "f:2: expected one value, not a list"),
        ] {
            assert_eq!(read(text).unwrap_err(), message);
        }
    }
}
