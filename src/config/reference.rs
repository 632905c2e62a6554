//! The config's schema and its reference page, both made from the types.

use std::fmt::Write;

use serde_json::Value;

use super::{Config, FILE_NAME};

pub fn schema() -> Value {
    let settings =
        schemars::generate::SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
}

pub fn markdown(schema: &Value) -> String {
    let mut text = format!(
        "# Config\n\nWritten by `git harness schema --markdown`. `{FILE_NAME}` is found upward from the working directory, and \
         its paths are relative to it. An unknown key is an error.\n"
    );
    tables(schema, "", &mut Vec::new(), &mut text);
    text
}

/// The keys of a table that came before are not listed again.
fn tables<'a>(schema: &'a Value, within: &str, seen: &mut Vec<&'a Value>, text: &mut String) {
    let is_table = |value: &Value| within.is_empty() || value.get("properties").is_some();
    let mut ordered: Vec<_> = entries(schema).filter(|(_, value)| is_table(value)).collect();
    // The judge, inside `[score]`, takes the executor's keys.
    ordered.sort_by_key(|(name, _)| !["harness", "data", "executor"].contains(&name.as_str()));
    for (name, table) in ordered {
        let _ = writeln!(text, "\n## [{within}{name}]\n\n{}", description(table));
        let Some(keys) = table.get("properties").filter(|keys| !seen.contains(keys)) else { continue };
        seen.push(keys);
        *text += "\n| Key | Default | Meaning |\n|---|---|---|\n";
        for (name, key) in entries(table) {
            let default = key
                .get("default")
                .map(Value::to_string)
                .filter(|value| !["null", "[]", "{}"].contains(&value.as_str()));
            let meaning = [description(key), choices(key).join(" ")].join(" ").replace('|', "\\|");
            let _ = writeln!(
                text,
                "| `{name}` | {} | {} |",
                default.map(|value| format!("`{value}`")).unwrap_or_default(),
                meaning.trim()
            );
        }
        tables(table, &format!("{within}{name}."), seen, text);
    }
}

fn entries(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn choices(schema: &Value) -> Vec<String> {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let plain: Vec<_> = list("enum").filter_map(Value::as_str).map(|name| format!("`{name}`")).collect();
    let plain = (!plain.is_empty()).then(|| format!("{}.", plain.join(", ")));
    let described = schema["const"].as_str().map(|name| format!("`{name}`: {}", description(schema)));
    plain.into_iter().chain(described).chain(list("oneOf").chain(list("anyOf")).flat_map(choices)).collect()
}
