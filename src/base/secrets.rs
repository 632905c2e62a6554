//! Keys, kept out of everything that is stored or shown.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{LazyLock, Mutex},
};

use regex::Regex;

pub const MARK: &str = "[key removed]";

/// Shorter values are placeholders such as `dummy` or `ollama`, and also ordinary words.
const SHORTEST_KEY: usize = 8;

static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}",
        r"sk-[A-Za-z0-9]{20,}",
        r"(?:gsk|hf|gh[pousr]|sk_live|lsv2_pt|lsv2_sk)_[A-Za-z0-9]{24,}\w*",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"xai-[A-Za-z0-9]{40,}",
        r"xox[abprs]-\d[\w-]{20,}",
        r"AIza[\w-]{35}",
        r"A[KS]IA[A-Z0-9]{16}\b",
        r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
    ];
    let private_key = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\n){40,}";
    // In JSON a key may follow an escaped line end, which hides the word boundary.
    let pattern = format!(r"(?-u)(?:\b|\\[nrt])({})|({private_key})", shapes.join("|"));
    Regex::new(&pattern).expect("the pattern is valid")
});

static VALUES: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
        (is_key_name(&name) && could_be_key(value.trim())).then(|| value.trim().to_owned())
    });
    Mutex::new(variables.collect())
});

/// Whether an environment variable of this name holds a key.
pub fn is_key_name(name: &str) -> bool {
    ["_KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|ending| name.ends_with(ending))
}

/// Not a path, and not a word such as `password`, which would be struck from honest text.
fn could_be_key(value: &str) -> bool {
    let is_word = value.len() < 16 && value.chars().all(char::is_alphabetic);
    value.len() >= SHORTEST_KEY && !value.starts_with('/') && !is_word
}

/// Treats `key` as secret from now on, whatever its shape.
pub fn remember(key: &str) {
    let (key, mut values) = (key.trim(), VALUES.lock().expect("no holder panics"));
    if could_be_key(key) && !values.iter().any(|known| known == key) {
        values.push(key.to_owned());
    }
}

/// Where `text` holds a key of a known shape or the value of a key variable, in order of their starts.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let shaped = SHAPES.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
    let mut found: Vec<_> = shaped.map(|key| key.range()).collect();
    for value in VALUES.lock().expect("no holder panics").iter() {
        found.extend(text.match_indices(value).map(|(at, _)| at..at + value.len()));
    }
    found.sort_by_key(|range| range.start);
    found
}

pub fn redact(text: &str) -> Cow<'_, str> {
    strike(text, &find(text), MARK)
}

/// Puts `mark` in place of `ranges`, which are in order of their starts and may overlap.
pub fn strike<'a>(text: &'a str, ranges: &[Range<usize>], mark: &str) -> Cow<'a, str> {
    if ranges.is_empty() {
        return text.into();
    }
    let (mut result, mut done) = (String::new(), 0);
    for range in ranges {
        if range.start >= done {
            result.extend([&text[done..range.start], mark]);
        }
        done = done.max(range.end);
    }
    (result + &text[done..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_and_prose_stays() {
        let key = format!("sk-ant-{}", "a1".repeat(12));
        assert_eq!(redact(&format!("密钥{key}，\"a\\n{key}\"")), "密钥[key removed]，\"a\\n[key removed]\"");
        remember("plain-value-7");
        remember("ollama");
        assert_eq!(redact("plain-value-7 for ollama"), "[key removed] for ollama");
        let prose =
            "a task-or-something-else-entirely-long, sk-learn, sk-... and risk-assessmentprocedures2024";
        assert_eq!(redact(prose), prose);
    }
}
