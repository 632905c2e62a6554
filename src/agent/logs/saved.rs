//! The sessions that Claude Code and Codex have saved on this machine.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde_json::Value;
use walkdir::WalkDir;

use super::events;
use crate::record::content_text;

/// A session names its folder within this much of its start.
const HEAD_BYTES: u64 = 4 << 20;

/// The files of the sessions that were started in `folder` or below it, newest first. Subagents' are left out.
pub fn sessions(folder: &Path) -> Vec<PathBuf> {
    let home = |variable, default| {
        env::var_os(variable).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(default)))
    };
    let claude =
        home("CLAUDE_CONFIG_DIR", ".claude").map(|home| WalkDir::new(home.join("projects")).max_depth(2));
    let codex = home("CODEX_HOME", ".codex").map(|home| WalkDir::new(home.join("sessions")));
    let files = claude.into_iter().chain(codex).flatten().flatten().map(walkdir::DirEntry::into_path);
    let is_ours = |file: &PathBuf| {
        file.extension().is_some_and(|extension| extension == "jsonl")
            && started_in(file).is_some_and(|start| start.canonicalize().unwrap_or(start).starts_with(folder))
    };
    let mut sessions: Vec<PathBuf> = files.filter(is_ours).collect();
    sessions.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().and_then(|it| it.modified()).ok()));
    sessions
}

fn started_in(file: &Path) -> Option<PathBuf> {
    let lines = BufReader::new(fs::File::open(file).ok()?.take(HEAD_BYTES)).lines().map_while(Result::ok);
    let mut events = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    let first = events.find(|event| body(event)["cwd"].is_string())?;
    let is_subagent = first["isSidechain"] == true || body(&first)["source"].get("subagent").is_some();
    body(&first)["cwd"].as_str().filter(|_| !is_subagent).map(PathBuf::from)
}

/// Codex wraps each event.
fn body(event: &Value) -> &Value {
    event.get("payload").unwrap_or(event)
}

/// When the user said something, and what the log knows of the repository then.
pub struct Occasion {
    pub time: Timestamp,
    pub branch: Option<String>,
    /// HEAD at the start of the session.
    pub commit: Option<String>,
}

/// The first time that the user said `words` in a session's log.
pub fn occasion(log: &str, words: &str) -> Option<Occasion> {
    let (mut branch, mut commit) = (None, None);
    for event in events(log) {
        let git = &body(&event)["git"];
        branch = event["gitBranch"].as_str().or(git["branch"].as_str()).map(String::from).or(branch);
        commit = git["commit_hash"].as_str().map(String::from).or(commit);
        let message = event.get("message").unwrap_or(body(&event));
        if message["role"] == "user" && content_text(&message["content"]) == words {
            return Some(Occasion { time: event["timestamp"].as_str()?.parse().ok()?, branch, commit });
        }
    }
    None
}
