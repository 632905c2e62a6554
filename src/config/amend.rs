//! A change to the config's text that leaves the rest of it, comments included, as it is.

use toml_edit::{Array, DocumentMut, Item, Value};

use super::FILE_NAME;
use crate::base::{Error, Result};

/// `text` after `edit`, such as `|config| config["score"]["metric"] = toml_edit::value("f1")`.
pub fn amend(text: &str, edit: impl FnOnce(&mut DocumentMut)) -> Result<String> {
    let body = text.trim_start_matches('\u{FEFF}');
    let mut config: DocumentMut = body
        .replace("\r\n", "\n")
        .parse()
        .map_err(|error| Error::input(format!("{FILE_NAME}: {error}")).hint("correct it at that line"))?;
    edit(&mut config);
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(format!("{}{}", &text[..text.len() - body.len()], config.to_string().replace('\n', line_end)))
}

/// `text` with `paths` added to `[harness] plugins`.
pub fn with_plugins(text: &str, paths: &[&str]) -> Result<String> {
    amend(text, |config| {
        let plugins = &mut config["harness"]["plugins"];
        let old = std::mem::take(plugins).into_value().unwrap_or_else(|_| Array::new().into());
        let comment = old.decor().clone();
        let mut list = match old {
            Value::Array(list) => list,
            one => Array::from_iter([one.decorated("", "")]),
        };
        if let Some(first) =
            list.get_mut(0).filter(|first| first.decor().prefix().is_none_or(|it| it.as_str() == Some("")))
        {
            first.decor_mut().set_prefix(" ");
        }
        paths.iter().enumerate().for_each(|(at, &path)| list.insert_formatted(at, path.into()));
        *list.decor_mut() = comment;
        *plugins = Item::Value(list.into());
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_there() {
        let cases = [
            ("# a\n[harness] # b\nprompt = 'p'\n", "# a\n[harness] # b\nprompt = 'p'\nplugins = [\"n\"]\n"),
            (
                "\u{FEFF}[harness]\r\nplugins = 'o' # c\r\n",
                "\u{FEFF}[harness]\r\nplugins = [\"n\", 'o'] # c\r\n",
            ),
            ("[harness]\nplugins = [ # c\n 'o',\n]\n", "[harness]\nplugins = [\"n\", # c\n 'o',\n]\n"),
            ("harness = { plugins = [] }\n", "harness = { plugins = [\"n\"] }\n"),
            ("harness.prompt = 'p'\n", "harness.prompt = 'p'\nharness.plugins = [\"n\"]\n"),
        ];
        for (before, after) in cases {
            assert_eq!(with_plugins(before, &["n"]).unwrap(), after);
        }
    }
}
