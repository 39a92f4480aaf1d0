//! Reads a server's JSON into plain structs, without ever failing on a field.
//!
//! Doctor runs when things are broken, and against many releases of Kubernetes and OpenStack, so one odd field must
//! not cost a whole view. A field that is missing, null or of another type is read as empty:
//!
//! | The field's type | What it is then |
//! |---|---|
//! | `String` | `""` |
//! | `Option<String>` | `None`; use it where `""` means something else |
//! | `bool`, `u64` | `false`, `0` |
//! | `Vec<T>` | no items |
//! | a struct | one whose fields are all empty |
//! | `Value` | whatever was sent, or null |
//!
//! Use only these types. In particular, an `Option` of anything but a string is not supported.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Error, Value};

/// Reads `json` as a `T`, by the table above.
pub fn read<T: DeserializeOwned + Default>(json: &Value) -> T {
    T::deserialize(Forgiving(json)).unwrap_or_default()
}

/// The text of a field, or None if the field was empty.
pub fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() { None } else { Some(text.to_owned()) }
}

/// A JSON value that gives serde whichever type it asks for.
struct Forgiving<'a>(&'a Value);

impl<'de> Deserializer<'de> for Forgiving<'de> {
    type Error = Error;

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.0.as_str().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_string() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.0.as_bool().unwrap_or_default())
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u64(self.0.as_u64().unwrap_or_default())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = self.0.as_array().map(Vec::as_slice).unwrap_or_default();
        visitor.visit_seq(SeqDeserializer::new(items.iter().map(Forgiving)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        // Indexing gives null for a key that is missing, and for a value that is no object.
        let entries = fields.iter().map(|&field| (field, Forgiving(&self.0[field])));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        map enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Forgiving<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;
    use serde_json::json;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    struct Sample {
        kept: String,
        text: String,
        optional: Option<String>,
        flag: bool,
        number: u64,
        list: Vec<Inner>,
        inner: Inner,
    }

    #[derive(Debug, Default, Deserialize, PartialEq)]
    struct Inner {
        name: String,
    }

    #[test]
    fn a_missing_or_odd_field_is_empty_and_spoils_no_other() {
        let expected = Sample { kept: "yes".into(), ..Sample::default() };
        assert_eq!(read::<Sample>(&json!({"kept": "yes", "unknown": 1})), expected);

        for odd in [json!(null), json!(-1), json!(1.5), json!({"other": 1}), json!([])] {
            let answer = json!({
                "kept": "yes", "text": odd, "optional": odd, "flag": odd, "number": odd, "list": odd, "inner": odd
            });
            assert_eq!(read::<Sample>(&answer), expected, "{odd}");
        }
    }

    #[test]
    fn an_odd_item_spoils_no_other() {
        let items: Vec<Inner> = read(&json!([7, ["by position"], {"name": "a"}]));
        assert_eq!(items, [Inner::default(), Inner::default(), Inner { name: "a".into() }]);
    }

    #[test]
    fn an_empty_string_differs_from_none() {
        assert_eq!(read::<Sample>(&json!({"optional": ""})).optional, Some(String::new()));
    }
}
