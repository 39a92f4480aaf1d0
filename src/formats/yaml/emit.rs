//! Writes block-style YAML. Keys whose value is null are left out.

use crate::text::{joined, steers};
use serde_json::Value;

pub fn emit(document: &Value) -> String {
    let entries = document.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let entry = |(key, value): (&String, &Value)| match emit(value) {
        block if block.is_empty() => format!("{}: {}\n", scalar(key), inline(value)),
        block => format!("{}:\n  {}\n", scalar(key), joined(block.lines(), "\n  ")),
    };
    entries.map(entry).collect()
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", joined(items.iter().map(inline), ", ")),
        Value::Object(_) => "{}".into(),
        other => other.to_string(),
    }
}

/// Quotes whatever any YAML reader might take for something other than this text.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.+".contains(c))
        && !["true", "false", "yes", "no", "on", "off", "y", "n", "null"].contains(&text.to_ascii_lowercase().as_str());
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        // Go's and Python's readers reject a file that holds one of those two as it is.
        _ if steers(c) || matches!(c, '\u{fffe}' | '\u{ffff}') => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    if is_plain { text.into() } else { format!("\"{}\"", text.chars().map(escape).collect::<String>()) }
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
