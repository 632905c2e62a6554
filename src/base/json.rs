//! Reading other programs' JSON, in which any field may be missing or of another type.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Exports often hold JSON as a string.
pub fn unpacked(value: Value) -> Value {
    let inside = value.as_str().filter(|text| text.starts_with(['{', '[', '"']));
    inside.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(value)
}
