//! Makes docs/config.schema.json from the config's types, whose doc comments become its descriptions.
//!
//! The program only includes that file, so this is compiled for the tests alone. `make docs` rewrites it.

use super::volumes::{FORBIDDEN_OPTIONS, LONGEST_NAME};
use super::{AddressRule, Config, Growth, MetaKey, MetadataUrl, Mode, Selector};
use crate::duration::Wait;
use crate::sys::owner::Owner;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};
use std::borrow::Cow;

/// For fields whose type says less than their reader checks.
pub struct AbsolutePath;
pub struct MountOption;
pub struct Sections;
pub struct RandomKey;

/// Gives the schema of a type that has a reader of its own.
macro_rules! written_as {
    ($kind:ty, $schema:tt) => {
        impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                stringify!($kind).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json!($schema).try_into().unwrap()
            }
        }
    };
}

written_as!(AbsolutePath, {"type": "string", "pattern": "^/.", "not": {"type": "string", "pattern": "/\\.\\.(/|$)"}});
written_as!(MountOption, {
    "type": "string",
    "pattern": "^\\S+$",
    "not": {"type": "string", "pattern": format!("(^|,)(({})(=|,|$)|[xX]-mount\\.)", FORBIDDEN_OPTIONS.join("|"))},
});
written_as!(Sections, {"type": "object", "additionalProperties": {"type": ["object", "null"]}});
written_as!(RandomKey, {"type": "string", "enum": ["random"]});
written_as!(Mode, {"type": ["string", "integer"], "pattern": "^(0o)?0*[0-7]{3,4}$", "examples": ["0700"]});
written_as!(Owner, {"type": ["string", "integer"], "pattern": "^[^:\\s]+(:[^:\\s]+)?$", "examples": ["0:0"]});
written_as!(MetadataUrl, {"type": "string", "pattern": "^http://[^@?#]+$"});
written_as!(MetaKey, {"type": "string", "pattern": "^[A-Za-z0-9_:. -]{1,255}$"});
written_as!(Wait, {
    "type": ["string", "number"],
    "minimum": 0,
    "pattern": format!("^({}|[0-9.]+|([0-9.]+ ?[A-Za-z]+ ?)+)$", in_any_case("forever")),
    "examples": ["30s", "5m", "forever"],
});
written_as!(Growth, {"anyOf": [{"type": "boolean"}, {"type": "string", "enum": ["partition"]}]});
written_as!(AddressRule, {
    "type": "string",
    "pattern": "^(tag:[^,/]{1,60}(/[Ii][Pp][Vv][46])?|([0-9]+\\.){3}[0-9]+(/[0-9]{1,2})?|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+(/[0-9]{1,3})?)$",
    "examples": ["198.51.100.0/24", "tag:cluster"],
});
written_as!(Selector, {
    "type": "object",
    "properties": {
        "id": {
            "description": "The Cinder volume's ID. Give exactly one of id, tag and local.",
            "type": "string",
            "pattern": "^([0-9A-Fa-f]{32}|[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){2}-[0-9A-Fa-f]([0-9A-Fa-f]{3}-[0-9A-Fa-f]{12})?)$",
        },
        "tag": {
            "description": "The Nova device tag that the disk was attached with.",
            "type": ["string", "integer"],
            "pattern": "^[^,/]{1,60}$",
        },
        "local": {
            "description": "The local disks that no other volume claims: the flavor's ephemeral ones, or those of a model.",
            "anyOf": [
                {"type": "string", "enum": ["ephemeral"]},
                {
                    "type": "object",
                    "properties": {"model": {"description": "A pattern with * and ?.", "type": "string"}},
                    "required": ["model"],
                    "additionalProperties": false,
                },
            ],
        },
    },
});

fn generate() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Config>().to_value();
    schema["title"] = "novanode's config".into();
    schema["description"] = "/etc/novanode/config.yaml. `novanode config check` has the last word.".into();

    add_rules_between_keys(&mut schema);
    let mut schema: Schema = schema.try_into().unwrap();
    schemars::transform::Transform::transform(&mut RecursiveTransform(list_keywords), &mut schema);

    let mut schema = schema.to_value();
    allow_short_forms(&mut schema);
    // An empty file is a config too.
    schema["type"] = json!(["object", "null"]);
    schema
}

/// What the types' `mistakes` and `document` check, as far as a schema can say it.
fn add_rules_between_keys(config: &mut Value) {
    let has = |key: &str| json!({"required": [key], "properties": {key: {"not": {"type": "null"}}}});
    let is = |key: &str, value: Value| json!({"required": [key], "properties": {key: {"const": value}}});
    let one_of = |keys: &[&str]| json!({"oneOf": keys.iter().map(|key| has(key)).collect::<Vec<_>>()});
    let name = json!({"pattern": format!("^[A-Za-z0-9][A-Za-z0-9_.-]{{0,{}}}$", LONGEST_NAME - 1)});

    config["if"] = json!({
        "type": "object",
        "required": ["kubelet"],
        "properties": {"kubelet": {"type": "object", "allOf": [is("regional-provider-id", true.into())]}},
    });
    config["then"] = has("region");

    let keys = &mut config["properties"];
    keys["identity"]["properties"]["sources"]["minItems"] = 1.into();
    keys["kubelet"]["properties"]["node-ip"]["maxItems"] = 2.into();
    keys["volumes"]["propertyNames"] = name.clone();

    let volume = &mut keys["volumes"]["additionalProperties"];
    volume["properties"]["binds"]["propertyNames"] = name;
    volume["properties"]["partition"]["minimum"] = 1.into();
    volume["properties"]["encryption"]["if"] = json!({"type": "object"});
    volume["properties"]["encryption"]["then"] = one_of(&["key-file", "key-command", "key"]);

    let formats =
        json!({"required": ["format"], "properties": {"format": {"type": "string", "pattern": "^[Ii][Ff]-"}}});
    let has_random_key =
        json!({"required": ["encryption"], "properties": {"encryption": {"type": "object", "required": ["key"]}}});
    let is_disposable = json!({"required": ["disposable"], "properties": {"disposable": {"not": {"const": false}}}});
    volume["if"] = json!({"type": "object"});
    volume["then"] = json!({"allOf": [
        one_of(&["id", "tag", "local"]),
        {"if": has("partition"), "then": {"not": formats}},
        {"if": is("stripe", true.into()), "then": has("local")},
        {"if": is("grow", "partition".into()), "then": has("partition")},
        {"if": has("local"), "then": {"anyOf": [has("mount"), has("binds")]}},
        {"if": has_random_key, "then": {"allOf": [is_disposable, formats]}},
    ]});
}

/// Turns an enum's variants into one plain list, which editors offer as completions.
fn list_keywords(schema: &mut Schema) {
    let Some(Value::Array(variants)) = schema.get("oneOf") else { return };

    let mut words = Vec::new();
    for variant in variants {
        words.extend(variant.get("const").cloned());
        words.extend(variant["enum"].as_array().into_iter().flatten().cloned());
    }
    if !words.is_empty() {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), words.into());
    }
}

/// Adds what the YAML reader takes everywhere: null for any key, one value for a list, and keywords in any letter case.
fn allow_short_forms(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.shift_remove("format");
    if fields.get("default").is_some_and(|default| default.is_null() || default.is_object()) {
        fields.shift_remove("default");
    }
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }

    for (keyword, inner) in fields.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(keys)) => keys.values_mut().for_each(allow_short_forms_or_null),
            ("additionalProperties", inner @ Value::Object(_)) => allow_short_forms_or_null(inner),
            ("items", inner) => allow_short_forms(inner),
            ("anyOf", Value::Array(forms)) => forms.iter_mut().for_each(allow_short_forms),
            _ => {}
        }
    }

    if let Some(Value::Array(words)) = fields.shift_remove("enum") {
        let words: Vec<&str> = words.iter().filter_map(Value::as_str).collect();
        schema["examples"] = json!(words);
        schema["pattern"] = any_of(&words).into();
    } else if has_type(schema, "boolean") {
        add_type(schema, "string");
        schema["pattern"] = any_of(&["true", "false", "yes", "no", "on", "off"]).into();
    } else if has_type(schema, "array") {
        let item = schema["items"].clone();
        schema.as_object_mut().unwrap().shift_remove("type");
        schema["anyOf"] = json!([{"type": "array"}, item]);
    } else if schema.get("required") == Some(&json!(["path"])) {
        // A bind may be its path alone.
        add_type(schema, "string");
        schema["pattern"] = "^/.".into();
    }
}

fn allow_short_forms_or_null(schema: &mut Value) {
    allow_short_forms(schema);

    if schema.get("type").is_some() {
        add_type(schema, "null");
    } else if let Some(Value::Array(forms)) = schema.get_mut("anyOf") {
        forms.retain(|form| *form != json!({"type": "null"}));
        forms.push(json!({"type": "null"}));
    }
}

fn types_of(schema: &Value) -> Vec<Value> {
    match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        one => one.into_iter().cloned().collect(),
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    types_of(schema).contains(&name.into())
}

fn add_type(schema: &mut Value, name: &str) {
    if !has_type(schema, name) {
        schema["type"] = [types_of(schema), vec![name.into()]].concat().into();
    }
}

fn any_of(words: &[&str]) -> String {
    format!("^({})$", crate::text::joined(words.iter().map(|word| in_any_case(word)), "|"))
}

/// A schema's patterns have no flag for this.
fn in_any_case(word: &str) -> String {
    let either = |c: char| if c.is_ascii_alphabetic() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.into() };

    word.chars().map(either).collect()
}

#[test]
fn the_committed_schema_is_that_of_the_types() {
    let generated = serde_json::to_string_pretty(&generate()).unwrap() + "\n";

    crate::testing::assert_is_up_to_date("docs/config.schema.json", &generated);
}
