//! Finding the prompt: a file of its own, or a string in a program or a settings file.

use std::{fs, path::Path};

use crate::{
    base::{Error, Result, text},
    git::git,
    harness::{
        embedded::{self, Host, Language, MESSAGES},
        prompt::is_chat_file,
    },
};

const USUAL: [&str; 4] = ["prompt.md", "prompt.txt", "system.md", "system_prompt.md"];
/// Source files whose strings cannot be named.
const OTHER_SOURCES: [&str; 18] = [
    "go", "rs", "java", "kt", "scala", "cs", "swift", "dart", "rb", "php", "c", "cc", "cpp", "h", "ex", "sh",
    "vue", "ipynb",
];
const SYSTEM_WORDS: [&str; 5] = ["system", "sys_", "instruction", "persona", "系统"];
const USER_WORDS: [&str; 3] = ["user", "human", "用户"];
const PROMPT_WORDS: [&str; 4] = ["prompt", "template", "messages", "提示"];
/// A search of the repo passes over larger files, and reads no more than so many.
const SEARCHED_BYTES: u64 = 256 << 10;
const SEARCHED_FILES: usize = 300;

/// What may be a prompt, as the config would name it.
struct Candidate {
    path: String,
    text: String,
    /// Its name says that it is one.
    is_named: bool,
}

fn has_word(path: &str, words: &[&str]) -> bool {
    let name = embedded::split(path).map_or(path, |(_, name)| name).to_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// Whether the name of a string says whose message it is: the user's, or the system's.
pub fn is_users(path: &str) -> Option<bool> {
    let is_system = has_word(path, &SYSTEM_WORDS);
    (embedded::split(path).is_none() || is_system)
        .then_some(false)
        .or(has_word(path, &USER_WORDS).then_some(true))
}

/// What `--prompt` stands for.
pub fn in_file(root: &Path, path: &str) -> Result<Vec<String>> {
    let file = embedded::split(path).map_or(path, |(host, _)| host);
    if !root.join(file).is_file() {
        return Err(Error::input(format!("there is no file {file}")).hint("give --prompt a file that exists"));
    } else if path.rsplit_once('.').is_some_and(|(_, ending)| file == path && OTHER_SOURCES.contains(&ending))
    {
        return Err(Error::input(format!(
            "{path} is source code, and strings in its language cannot be named"
        ))
        .hint("move the prompt to a text file that the program reads, and give --prompt that file"));
    }
    let Some(language) = Language::of(path).filter(|_| file == path) else { return Ok(vec![path.into()]) };
    let found = candidates(path, &text::read(&root.join(path))?)?;
    match found.is_empty() {
        true if language.is_program() => {
            Err(Error::input(format!("{path} is source code, and no string in it reads like a prompt"))
                .hint(format!("name the string, as --prompt '{path}#NAME'")))
        }
        // Some prompts are written as data.
        true => Ok(vec![path.into()]),
        false => choose(found, path),
    }
}

pub fn usual(root: &Path) -> Vec<String> {
    USUAL.into_iter().find(|name| root.join(name).is_file()).map(String::from).into_iter().collect()
}

/// The prompt among the files of the repo.
pub fn in_repo(root: &Path, data: &str) -> Result<Vec<String>> {
    let words = SYSTEM_WORDS.iter().chain(&PROMPT_WORDS).chain(&["role"]).flat_map(|word| ["-e", word]);
    let search: Vec<&str> =
        ["grep", "-z", "-l", "-i", "-I", "--untracked"].into_iter().chain(words).collect();
    // With no match, `git grep` fails.
    let listing = git(root, &search).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    let is_aside = |part: &str| {
        part.starts_with(['.']) || part.starts_with("test") || ["node_modules", "vendor"].contains(&part)
    };
    let paths = listing.split_terminator('\0').filter(|path| *path != data && !path.split('/').any(is_aside));
    let paths = paths.filter(|path| {
        Language::of(path).is_some() || path.ends_with(".prompt") || path.ends_with(".prompty")
    });
    let paths =
        paths.filter(|path| root.join(path).metadata().is_ok_and(|found| found.len() <= SEARCHED_BYTES));
    let mut paths: Vec<&str> = paths.collect();
    paths.sort_by_key(|path| !has_word(path, &PROMPT_WORDS));
    let is_whole = paths.len() <= SEARCHED_FILES;
    let found = paths
        .iter()
        .take(SEARCHED_FILES)
        .filter_map(|path| candidates(path, &fs::read_to_string(root.join(path)).ok()?).ok());
    let found: Vec<_> = found.flatten().filter(|candidate| candidate.is_named).collect();
    match found.is_empty() {
        true => Err(Error::input("there is no prompt.md here")
            .hint("name the system prompt with --prompt FILE or --prompt 'FILE#NAME'")),
        false if is_whole => choose(found, "this folder"),
        false => Err(unclear(found, "this folder")),
    }
}

fn candidates(path: &str, source: &str) -> Result<Vec<Candidate>> {
    if is_chat_file(path, source) || Language::of(path).is_none() {
        let path = if Language::of(path).is_some() { format!("{path}#{MESSAGES}") } else { path.into() };
        return Ok(vec![Candidate { path, text: source.into(), is_named: true }]);
    }
    let host = Host::parse(path, source)?;
    let candidate = |(name, text): (String, String)| {
        let own = name.rsplit('.').take(2).collect::<Vec<_>>().join(".");
        let is_named =
            has_word(&own, &SYSTEM_WORDS) || has_word(&own, &PROMPT_WORDS) || host.is_message_list(&name);
        let words = text.split_whitespace().count() + text.chars().filter(|&c| text::is_cjk(c)).count() / 2;
        let is_prose = words >= if is_named { 3 } else { 8 } || (is_named && words > 1 && text.contains('{'));
        is_prose.then(|| Candidate { path: format!("{path}#{}", host.shortest(&name)), text, is_named })
    };
    Ok(host.strings().into_iter().filter_map(candidate).collect())
}

/// The only candidate, or a system prompt and the template of the user's message beside it.
fn choose(mut found: Vec<Candidate>, place: &str) -> Result<Vec<String>> {
    if found.iter().any(|candidate| candidate.is_named) {
        found.retain(|candidate| candidate.is_named || is_users(&candidate.path) == Some(true));
    }
    found.sort_by_key(|candidate| is_users(&candidate.path) != Some(false));
    let host = |candidate: &Candidate| embedded::split(&candidate.path).map(|(host, _)| host.to_owned());
    match &found[..] {
        [only] => Ok(vec![only.path.clone()]),
        [system, user]
            if host(system) == host(user)
                && is_users(&system.path) != Some(true)
                && is_users(&user.path) == Some(true) =>
        {
            Ok(vec![system.path.clone(), user.path.clone()])
        }
        _ => Err(unclear(found, place)),
    }
}

fn unclear(mut found: Vec<Candidate>, place: &str) -> Error {
    found.sort_by_key(|candidate| std::cmp::Reverse(candidate.text.len()));
    let line = |Candidate { path, text, .. }: &Candidate| {
        format!("\n  {path} ({} characters): {}", text.chars().count(), text::line(text, 60))
    };
    let listed: String = found.iter().take(12).map(line).collect();
    Error::input(format!("which is the prompt in {place}?{listed}"))
        .hint(format!("name it, as --prompt '{}'", found[0].path))
}
