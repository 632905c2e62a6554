//! What a command depends on that git does not hold: ignored settings, variables and installed packages.

use std::{collections::BTreeMap, env, fs};

use super::{content, tree::Tree};
use crate::{
    base::{file_name, secrets},
    record::Digest,
};

const SETTINGS: &[&str] =
    &[".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties", ".py", ".js", ".sh"];

/// Libraries read variables with these in their names, though the repo's code never mentions them.
const ABOUT_MODELS: &[&str] = &[
    "MODEL",
    "LLM",
    "TEMPERATURE",
    "BASE_URL",
    "API_BASE",
    "API_VERSION",
    "ENDPOINT",
    "DEPLOYMENT",
    "OLLAMA_",
];

/// These differ from one shell to the next, and are often mentioned.
#[rustfmt::skip]
const ABOUT_THE_SHELL: &[&str] = &[
    "", "PATH", "HOME", "PWD", "OLDPWD", "SHLVL", "SHELL", "USER", "HOSTNAME", "TMPDIR", "TERM", "COLUMNS", "LINES",
    "DISPLAY", "CI", "SSH", "XDG", "GIT", "GITHUB", "RUNNER", "VIRTUAL",
];

/// Keys are left out, so that a new key repeats no call. Those of a `.env` are secrets from now on.
pub fn digest(tree: &Tree, command: &[String], granted: &[String]) -> Digest {
    let (mut files, mut dotenv) = (BTreeMap::new(), Vec::new());
    for name in tree.ignored.iter().chain(tree.copied.keys()) {
        let (path, base) = (tree.top.join(name), file_name(name));
        let is_settings = SETTINGS.iter().any(|ending| base.ends_with(ending))
            || base.ends_with(".json") && (base.contains("config") || base.contains("settings"));
        if is_dotenv(name) && path.is_file() {
            let text = fs::read_to_string(&path).unwrap_or_default();
            for line in text.trim_start_matches('\u{FEFF}').lines().map(str::trim) {
                match dotenvy::from_read_iter(line.as_bytes()).next() {
                    Some(Ok((variable, value))) if secrets::notice(&variable, &value) => {
                        dotenv.push(variable)
                    }
                    Some(_) => dotenv.push(line.to_owned()),
                    None => {}
                }
            }
        } else if tree.copied.contains_key(name) {
            continue;
        } else if is_settings {
            files.insert(name, content(&path));
        } else if let Ok(pythons) = fs::read_dir(path.join("lib")) {
            let installed =
                pythons.flatten().flat_map(|python| fs::read_dir(python.path().join("site-packages")));
            let names =
                installed.flatten().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
            let mut packages = Vec::from_iter(names.filter(|name| name.ends_with(".dist-info")));
            packages.sort();
            files.extend((!packages.is_empty()).then(|| (name, Digest::of(packages))));
        }
    }
    let texts = tree.copied.values().filter_map(|file| file.as_str());
    let texts = texts.chain(command.iter().chain(granted).chain(&dotenv).map(String::as_str));
    Digest::of_json(&(files, &dotenv, variables(texts)))
}

pub fn is_dotenv(path: &str) -> bool {
    path.ends_with(".env") || file_name(path).starts_with(".env")
}

/// The variables that `texts` mention, and those that choose a model.
pub fn variables<'a>(texts: impl Iterator<Item = &'a str>) -> BTreeMap<String, String> {
    let all =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let matters = |(name, value): &(String, String)| {
        !ABOUT_THE_SHELL.contains(&name.split('_').next().unwrap_or_default())
            && !secrets::notice(name, value)
    };
    let (mut used, mut others): (BTreeMap<_, _>, BTreeMap<_, _>) =
        all.filter(matters).partition(|(name, _)| ABOUT_MODELS.iter().any(|part| name.contains(part)));
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let names = words.filter(|word| word.starts_with(|c: char| c.is_ascii_uppercase()));
    used.extend(names.filter_map(|name| others.remove_entry(name)));
    used
}
