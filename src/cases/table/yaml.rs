//! YAML, as JSON values.

use std::fmt;

use serde::de::{self, DeserializeSeed, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde_json::{Map, Value};

use super::{Reading, Table, layout};
use crate::base::Result;

pub fn read(reading: &Reading, text: &str) -> Result<Table> {
    let mut documents = Vec::new();
    for document in serde_yaml_ng::Deserializer::from_str(text) {
        let value = Counted(reading).deserialize(document).map_err(|error| {
            reading.spend(0, 0).err().unwrap_or_else(|| {
                let line = error.location().map_or(1, |at| at.line());
                reading
                    .error(line, format_args!("not valid YAML: {error}"))
                    .hint("correct that line; quote text that holds a colon")
            })
        })?;
        documents.extend(Some(value).filter(|value| !value.is_null()));
    }
    reading.spent.take();
    let rows = match documents.pop() {
        Some(Value::Array(rows)) if documents.is_empty() => rows,
        Some(document) if documents.is_empty() => {
            return layout::document(reading, "YAML", document, &|_| lines_of_rows(text));
        }
        last => documents.into_iter().chain(last).collect(),
    };
    Ok(Table::of("YAML", layout::named(reading, layout::numbered(rows, lines_of_rows(text)))?))
}

/// The lines on which the outermost list's members start. The parser does not tell.
fn lines_of_rows(text: &str) -> Vec<usize> {
    let indent = |line: &str| {
        let member = line.trim_start_matches(' ');
        (member == "-" || member.starts_with("- ")).then(|| line.len() - member.len())
    };
    let outermost = text.lines().find_map(indent);
    text.lines()
        .zip(1..)
        .filter(|(line, _)| outermost.is_some() && indent(line) == outermost)
        .map(|(_, number)| number)
        .collect()
}

/// Reads a value within the table's limits, since each alias repeats all of its anchor.
#[derive(Clone, Copy)]
struct Counted<'a>(&'a Reading<'a>);

impl Counted<'_> {
    fn spend<E: de::Error>(self, cells: usize, bytes: usize) -> Result<(), E> {
        self.0.spend(cells, bytes).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Counted<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.spend(1, 0)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($kind:ty))*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Value, E> {
            Ok(serde_json::to_value(value).unwrap_or_else(|_| value.to_string().into()))
        })*
    };
}

impl<'de> Visitor<'de> for Counted<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_i128(i128) visit_u128(u128) visit_f64(f64));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        self.spend(0, text.len()).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| members.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (mut fields, mut merged) = (Map::new(), Vec::new());
        while let Some(key) = entries.next_key::<String>()? {
            self.spend(0, key.len())?;
            match (key.as_str(), entries.next_value_seed(self)?) {
                ("<<", Value::Array(anchors)) => merged.extend(anchors),
                ("<<", anchor) => merged.push(anchor),
                // Two rows become one where a dash is missing.
                _ if fields.contains_key(&key) => {
                    return Err(de::Error::custom(format_args!("{key} is given twice")));
                }
                (_, value) => drop(fields.insert(key, value)),
            }
        }
        for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
            fields.entry(key).or_insert_with(|| value.clone());
        }
        Ok(fields.into())
    }

    /// A tag, such as `!label`, says nothing to us.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Value, A::Error> {
        tagged.variant::<de::IgnoredAny>()?.1.newtype_variant_seed(self)
    }
}
