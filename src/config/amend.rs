//! A change to the config's text that leaves the rest of it, comments included, as it is.

use serde::Deserialize;
use toml::{Spanned, Value};

#[derive(Deserialize)]
struct Lists {
    harness: Spanned<Plugins>,
}

#[derive(Deserialize)]
struct Plugins {
    plugins: Option<Spanned<Value>>,
}

/// `text` with `paths` added to `[harness] plugins`. `None` if that table is written in an unusual way.
pub fn with_plugins(text: &str, paths: &[&str]) -> Option<String> {
    let items: Vec<String> = paths.iter().map(|&path| Value::from(path).to_string()).collect();
    let (items, harness) = (items.join(", "), toml::from_str::<Lists>(text).ok()?.harness);
    let (span, new) = match &harness.get_ref().plugins {
        Some(old) => {
            let new = match (old.get_ref().as_array(), &text[old.span()]) {
                (Some(list), written) if list.is_empty() => format!("[{items}{}", &written[1..]),
                (Some(_), written) => format!("[{items}, {}", &written[1..]),
                (None, written) => format!("[{items}, {written}]"),
            };
            (old.span(), new)
        }
        None => {
            let header = harness.span().start;
            let line_end =
                header + text[header..].find('\n').filter(|_| text[header..].starts_with('['))? + 1;
            let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
            (line_end..line_end, format!("plugins = [{items}]{ending}"))
        }
    };
    Some([&text[..span.start], &new, &text[span.end..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_there() {
        let cases = [
            ("# a\n[harness] # b\nprompt = 'p'\n", "# a\n[harness] # b\nplugins = [\"n\"]\nprompt = 'p'\n"),
            (
                "\u{FEFF}[harness]\r\nplugins = 'o' # c\r\n",
                "\u{FEFF}[harness]\r\nplugins = [\"n\", 'o'] # c\r\n",
            ),
            ("[harness]\nplugins = [ # c\n 'o',\n]\n", "[harness]\nplugins = [\"n\",  # c\n 'o',\n]\n"),
            ("harness = { plugins = [] }", "harness = { plugins = [\"n\"] }"),
        ];
        for (before, after) in cases {
            assert_eq!(with_plugins(before, &["n"]).as_deref(), Some(after));
        }
        assert_eq!(with_plugins("harness = { prompt = 'p' }\n", &["n"]), None);
    }
}
