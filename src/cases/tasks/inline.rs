//! Rust's unit tests, which share a file with the code that they test.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::base::regex;

/// The attributes that open a test item, what may hide a bracket, and the marks that end an item.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let tokens = [
        r"(?m)^(?<test>(?:(?:#\[|///).*\n)*#\[(?:test|cfg\(test\)|cfg\(all\(test,.*\))\])",
        r"//.*|/\*(?s:.*?)\*/",
        r####"\b[bc]?r(?s:".*?"|#".*?"#|##".*?"##|###".*?"###)"####,
        r#""(?s:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)'"#,
        r"\};?|[{()\[\];]",
    ];
    regex(&tokens.join("|"))
});

/// The top-level items that only tests compile.
fn places(source: &str) -> Vec<Range<usize>> {
    let (mut places, mut start, mut depth) = (Vec::new(), None, 0usize);
    for found in TOKENS.captures_iter(source) {
        let token = found.get_match();
        match token.as_str() {
            "{" | "(" | "[" => depth += 1,
            "}" | "};" | ")" | "]" => depth = depth.saturating_sub(1),
            _ if depth == 0 && found.name("test").is_some() => start = start.or(Some(token.start())),
            _ => {}
        }
        if depth == 0 && matches!(token.as_str(), "}" | "};" | ";") {
            places.extend(start.take().map(|start| start..token.end()));
        }
    }
    places
}

pub fn tests(source: &str) -> Vec<&str> {
    places(source).into_iter().map(|place| &source[place]).collect()
}

/// `source` with these tests in place of its own.
pub fn with_tests(source: &str, tests: &[&str]) -> String {
    let (mut tests, mut result, mut done) = (tests.iter().copied(), String::new(), 0);
    for place in places(source) {
        result.extend([&source[done..place.start], tests.next().unwrap_or_default()]);
        done = place.end;
    }
    result += &source[done..];
    result.extend(tests.flat_map(|test| ["\n", test, "\n"]));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_swapped_whatever_their_text_holds() {
        let module = "#[allow(unused)]\n#[cfg(test)]\nmod tests {\n // }\n fn f<'a>(_: &'a [u8; 1]) { ('}', '\"', \
                      \"\\\"}\", r#\"\"\n}\"#); /* } */ }\n}";
        let (import, code) = ("#[cfg(test)]\nuse a::{b, c};", "const S: &str = \"\n#[test]\nfn no() {}\";");
        let source = format!("#![no_std]\n{import}\n{code}\n{module}\nfn after() {{}}\n");
        assert_eq!(tests(&source), [import, module]);
        assert_eq!(with_tests(&source, &[import, module]), source);
        assert_eq!(with_tests(&source, &[]), format!("#![no_std]\n\n{code}\n\nfn after() {{}}\n"));
        assert_eq!(with_tests(code, &[module]), format!("{code}\n{module}\n"));
    }
}
