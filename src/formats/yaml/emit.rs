//! Writes block-style YAML.

use crate::text::{joined, steers};
use serde_json::Value;

/// Words that some YAML reader takes for a boolean or for null, in some letter case.
const KEYWORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

/// Writes a JSON object as YAML. Keys whose value is null are left out, and anything but an object gives no text.
pub fn emit(document: &Value) -> String {
    let Some(entries) = document.as_object() else { return String::new() };

    let mut yaml = String::new();
    for (key, value) in entries {
        if !value.is_null() {
            yaml += &entry(key, value);
        }
    }

    yaml
}

/// One key and its value. A map with something in it goes on indented lines below the key.
fn entry(key: &str, value: &Value) -> String {
    let key = scalar(key);
    let block = emit(value);

    if block.is_empty() {
        format!("{key}: {}\n", inline(value))
    } else {
        format!("{key}:\n  {}\n", joined(block.lines(), "\n  "))
    }
}

/// A value on one line. A map comes out empty, so a list cannot hold maps.
fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(inline), ", ")),
        Value::Object(_) => "{}".into(),
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// The text, in quotes if any YAML reader might take it for something else.
fn scalar(text: &str) -> String {
    if is_safe_without_quotes(text) {
        return text.into();
    }

    let mut escaped = String::new();
    for c in text.chars() {
        if matches!(c, '"' | '\\') {
            escaped.push('\\');
            escaped.push(c);
        } else if needs_its_code(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }

    format!("\"{escaped}\"")
}

/// Whether the text is a plain word or path, which cannot pass for a number, a date or a keyword.
fn is_safe_without_quotes(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.+".contains(c))
        && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text))
}

/// Whether the character has to be written as `\uXXXX`.
fn needs_its_code(c: char) -> bool {
    // Go's and Python's readers reject a file that holds one of the last two as it is.
    steers(c) || matches!(c, '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_text_reads_back_unchanged() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let text = crate::testing::awkward_text(&mut rng);
            let yaml = super::emit(&serde_json::json!({"outer": {&text: [&text]}}));
            let document = crate::formats::yaml::parse("f", yaml.as_bytes()).unwrap();
            assert_eq!(document.get("outer").unwrap().get(&text).unwrap().items()[0].text().unwrap(), text, "{yaml}");
        }
    }
}
