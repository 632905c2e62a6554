//! Keys, kept out of what is stored or shown. What is scored or delivered is never changed.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{LazyLock, Mutex},
};

use regex::Regex;

use super::regex;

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
    regex(&pattern)
});

/// Whatever stands in these places is a credential, though in a harness it may be only an example.
static PLACES: LazyLock<Regex> = LazyLock::new(|| {
    let places = [
        r#"://[^\s/:@"\\]*:([^\s/"\\]+)@"#,
        r"[?&](?:api[-_]?key|key|(?:access_)?token|sig)=([\w%.~+/-]{16,})",
        r#"authorization\\?['"]?: b?\\?['"]?(?:basic|bearer) ([\w.~+/=-]{12,})"#,
    ];
    regex(&format!("(?i){}", places.join("|").replace(r"\w", "0-9a-z_")))
});

static VALUES: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
        key_in(&name, &value).map(str::to_owned)
    });
    Mutex::new(variables.collect())
});

/// Those of the values that we were given as credentials, and did not only take for keys.
static CREDENTIALS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The key that a variable or an option of this name holds.
fn key_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let (name, value) = (name.to_uppercase().replace('-', "_"), value.trim());
    if let Some((_, rest)) = value.split_once("://") {
        let (_, password) = rest.rsplit_once('@')?.0.split_once(':')?;
        return could_be_key(password).then_some(password);
    }
    let has = |words: &[&str]| name.split('_').any(|part| words.iter().any(|word| part.ends_with(word)));
    let is_sure = has(&["APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD"]) || name.contains("API_KEY");
    // `PARTITION_KEY=customer_id` holds none.
    let is_likely = has(&["KEY", "PASS", "AUTH", "CREDENTIAL"])
        && (value.len() >= 24 || value.contains(|c: char| c.is_ascii_digit()));
    ((is_sure || is_likely) && could_be_key(value)).then_some(value)
}

/// Remembers the key that a variable or an option holds, and says whether it holds nothing else.
pub fn notice(name: &str, value: &str) -> bool {
    key_in(name, value).inspect(|key| add(&VALUES, key)) == Some(value.trim())
}

/// Remembers the keys in a command line: `--api-key VALUE`, `--token=VALUE` or `API_KEY=VALUE`.
pub fn notice_arguments(argv: &[String]) {
    let words = Vec::from_iter(argv.iter().flat_map(|word| word.split_whitespace()));
    let options = words.windows(2).filter(|pair| pair[0].starts_with('-')).map(|pair| (pair[0], pair[1]));
    for (name, value) in words.iter().filter_map(|word| word.split_once('=')).chain(options) {
        notice(name, value.trim_matches(['"', '\'']));
    }
}

/// Not a path, and not a word such as `password`, which would be struck from honest text.
fn could_be_key(value: &str) -> bool {
    let is_word = value.len() < 16 && value.chars().all(char::is_alphabetic);
    value.len() >= SHORTEST_KEY && !value.starts_with(['/', '.', '~', '$']) && !is_word
}

/// Treats a credential as secret from now on, whatever its shape.
pub fn remember(key: &str) {
    add(&VALUES, key);
    add(&CREDENTIALS, key);
}

fn add(list: &Mutex<Vec<String>>, key: &str) {
    let (key, mut list) = (key.trim(), list.lock().expect("no holder panics"));
    if could_be_key(key) && !list.iter().any(|known| known == key) {
        list.push(key.to_owned());
    }
}

/// For a deliverable, which stays whole but for the login or key that its agent was lent.
pub fn without_credentials(text: &str, original: &str) -> String {
    let credentials = CREDENTIALS.lock().expect("no holder panics");
    let new = credentials.iter().filter(|key| !original.contains(*key));
    new.fold(text.to_owned(), |text, key| text.replace(key, MARK))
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

/// Like [`find`], with the passwords and tokens in addresses and headers.
pub fn find_to_hide(text: &str) -> Vec<Range<usize>> {
    let placed = PLACES.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    let mut found = Vec::from_iter(placed.map(|key| key.range()).chain(find(text)));
    found.sort_by_key(|range| range.start);
    found
}

pub fn redact(text: &str) -> Cow<'_, str> {
    strike(text, &find_to_hide(text), MARK)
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

    #[test]
    fn a_name_and_a_value_together_make_a_key() {
        let cases = [
            ("PARTITION_KEY", "customer_id", None),
            ("MAX_TOKENS", "100000000", None),
            ("TOKEN_URL", "https://example.com/token/v2", None),
            ("azure_openai_key_2", "9f8e7d6c5b4a", Some("9f8e7d6c5b4a")),
            ("DB_PASSWORD", "correct_horse", Some("correct_horse")),
            ("https_proxy", "http://ann:s3cret-pw@proxy:8080", Some("s3cret-pw")),
        ];
        for (name, value, key) in cases {
            assert_eq!(key_in(name, value), key, "{name}");
        }
    }

    #[test]
    fn credentials_in_addresses_and_headers_go() {
        let said = "via http://ann:p@ss@proxy:80/x?key=0123456789abcdef&q=1 {'Authorization': 'Basic YW5uOnBAc3M9PQ=='}";
        let shown = "via http://ann:[key removed]@proxy:80/x?key=[key removed]&q=1 {'Authorization': 'Basic [key removed]'}";
        assert_eq!(redact(said), shown);
        assert_eq!(redact(shown), shown);
    }
}
