//! The functions that a model may call, from OpenAI's, Anthropic's, Gemini's or MCP's definitions.

use serde_json::{Value, json};

use crate::base::{Error, Result, text};

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments.
    pub parameters: Value,
    pub strict: bool,
}

impl Function {
    /// Whether it is more than a name, as any object might have.
    pub fn is_described(&self) -> bool {
        !self.description.is_empty()
            || self.parameters["properties"].as_object().is_some_and(|all| !all.is_empty())
    }
}

const LISTS: [&str; 5] = ["tools", "functions", "functionDeclarations", "function_declarations", "result"];
const SCHEMAS: [&str; 4] = ["parameters", "input_schema", "inputSchema", "parametersJsonSchema"];

pub fn read(path: &str, source: &str) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    collect(&parse(path, source)?, &mut functions).map_err(|why| unusable(path, &why))?;
    if functions.is_empty() { Err(unusable(path, "it defines none")) } else { Ok(functions) }
}

/// The definitions without their descriptions: all that an editor must leave alone.
pub fn signatures(path: &str, source: &str) -> Result<Value> {
    let mut definitions = parse(path, source)?;
    drop_descriptions(&mut definitions);
    Ok(definitions)
}

fn unusable(path: &str, why: &str) -> Error {
    Error::input(format!("the functions in {path} cannot be read: {why}"))
        .hint("give a JSON or YAML list of definitions, each with a name, a description and parameters")
}

fn parse(path: &str, source: &str) -> Result<Value> {
    let source = source.trim_start_matches('\u{FEFF}');
    match path.ends_with(".yaml") || path.ends_with(".yml") {
        true => serde_yaml_ng::from_str(source).map_err(|error| unusable(path, &error.to_string())),
        false => serde_json::from_str(source).map_err(|error| unusable(path, &error.to_string())),
    }
}

fn collect(value: &Value, functions: &mut Vec<Function>) -> Result<(), String> {
    if let Some(items) = value.as_array() {
        return items.iter().try_for_each(|item| collect(item, functions));
    } else if let Some(inner) = LISTS.iter().chain(&["function"]).find_map(|key| value.get(key)) {
        return collect(inner, functions);
    }
    let is_function = value["type"].as_str().is_none_or(|kind| ["function", "custom"].contains(&kind));
    let name = value["name"].as_str().filter(|_| is_function);
    let name = name.ok_or_else(|| format!("{} is not a function", text::line(&value.to_string(), 80)))?;
    if functions.iter().any(|function| function.name == name) {
        return Err(format!("two are named {name}"));
    }
    let schema = SCHEMAS.iter().find_map(|key| value.get(key).filter(|schema| !schema.is_null()));
    functions.push(Function {
        name: name.into(),
        description: value["description"].as_str().unwrap_or_default().into(),
        parameters: schema.cloned().unwrap_or_else(|| json!({ "type": "object", "properties": {} })),
        strict: value["strict"] == true,
    });
    Ok(())
}

fn drop_descriptions(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_descriptions),
        Value::Object(fields) => {
            fields.retain(|key, value| key != "description" || !value.is_string());
            for (key, value) in fields {
                match (key.as_str(), value) {
                    // These hold data, or names of the user's choice.
                    ("default" | "const" | "enum" | "examples", _) => {}
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        named.values_mut().for_each(drop_descriptions);
                    }
                    (_, value) => drop_descriptions(value),
                }
            }
        }
        _ => {}
    }
}
