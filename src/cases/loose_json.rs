//! Almost JSON, as models write it and Python prints it: single quotes, bare keys, comments, trailing commas,
//! `None`, and line breaks inside strings.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::regex;

/// A string, a comment, a bare word or any other character, after white space.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?s)\A\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|“[^”]*”|(?://|#[ ])[^\n]*|/\*.*?\*/|[^\s\[\]{},:，："'/]+|.)"#,
    )
});

/// Why no value starts at a bracket.
pub enum Broken {
    /// The text ends inside it.
    Unfinished,
    Invalid,
}

/// The list or object that is all of `text`.
pub fn parse(text: &str) -> Option<Value> {
    let text = Some(text.trim()).filter(|text| text.starts_with(['[', '{']))?;
    leading(text).ok().filter(|(_, length)| *length == text.len()).map(|(value, _)| value)
}

/// The list or object with which `text` starts, and its length.
pub fn leading(text: &str) -> Result<(Value, usize), Broken> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    match values.next() {
        Some(Ok(value)) => return Ok((value, values.byte_offset())),
        Some(Err(error)) if error.is_eof() => return Err(Broken::Unfinished),
        _ => {}
    }
    let (mut json, mut rest, mut depth) = (String::new(), text, 0);
    while let Some(found) = TOKEN.find(rest) {
        let token = found.as_str().trim_start();
        rest = &rest[found.end()..];
        match token {
            "[" | "{" => {
                depth += 1;
                json += token;
            }
            "]" | "}" => {
                depth -= 1;
                json.truncate(json.strip_suffix(',').map_or(json.len(), str::len));
                json += token;
            }
            "," | "，" => json += ",",
            ":" | "：" => json += ":",
            _ if token.starts_with(['"', '\'', '“']) => {
                // NumPy prints no commas between the strings of a list.
                json += if json.ends_with('"') && token.starts_with('\'') { "," } else { "" };
                json += &string(token).ok_or(Broken::Invalid)?;
            }
            // An address or a ticket's number in brackets is no comment.
            _ if token.starts_with("//") && json.ends_with(':') && found.as_str() == token => {
                return Err(Broken::Invalid);
            }
            _ if token.starts_with("# ") || (token.starts_with('/') && token.len() > 1) => {}
            _ if rest.trim_start().starts_with(':') => json += &Value::from(token).to_string(),
            "null" | "None" | "nan" | "NaN" => json += "null",
            "true" | "True" => json += "true",
            "false" | "False" => json += "false",
            _ if token.parse::<f64>().is_ok() => json += &format!(" {token}"),
            _ => return Err(Broken::Invalid),
        }
        if depth <= 0 {
            let value = serde_json::from_str(&json).map_err(|_| Broken::Invalid)?;
            return Ok((value, text.len() - rest.len()));
        }
    }
    Err(Broken::Unfinished)
}

/// A string in any quotes, as a JSON string.
fn string(token: &str) -> Option<String> {
    let mut inside = token.chars();
    inside.next().and(inside.next_back())?;
    let mut json = String::from('"');
    while let Some(next) = inside.next() {
        match next {
            '\\' => match inside.next()? {
                '\'' => json.push('\''),
                'x' => json += "\\u00",
                known @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u') => json.extend(['\\', known]),
                other => json.extend(['\\', '\\', other]),
            },
            '"' => json += "\\\"",
            control @ ..' ' => json += &format!("\\u{:04x}", control as u32),
            plain => json.push(plain),
        }
    }
    Some(json + "\"")
}
