//! Lends the user's subscription login to a run.
//!
//! A refresh token works once. So a refresh in the copy must reach the user's file, or they are logged out, and
//! two copies must not both refresh.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::read_within;
use crate::{
    base::{AtPath, Error, Result, secrets},
    config::AgentName,
    record::Files,
};

/// The CLIs refresh up to five minutes before a token expires.
const MARGIN: Duration = Duration::from_secs(600);

pub struct Login {
    /// The user's own file.
    file: PathBuf,
    /// Its place in a fresh home.
    place: &'static str,
    /// The key that holds the login, where the file holds other secrets too.
    entry: Option<String>,
}

/// A copy in a run's home, kept in step with the user's file until it is dropped.
pub struct Lent {
    login: Login,
    home: PathBuf,
    /// What both held when they last agreed.
    agreed: Value,
    timeout: Duration,
    /// A lock on the login's folder, held while this run may have to refresh.
    turn: Option<fs::File>,
}

impl Login {
    pub fn find(agent: AgentName, provider: Option<&str>) -> Option<Self> {
        let (variable, folder, place, entry) = match agent {
            AgentName::Claude => {
                ("CLAUDE_CONFIG_DIR", ".claude", ".claude/.credentials.json", Some("claudeAiOauth"))
            }
            AgentName::Codex => ("CODEX_HOME", ".codex", ".codex/auth.json", None),
            _ => ("XDG_DATA_HOME", ".local/share", ".local/share/opencode/auth.json", provider),
        };
        let file = match env::var_os(variable).filter(|moved| !moved.is_empty()) {
            Some(moved) => Path::new(&moved).join(Path::new(place).strip_prefix(folder).ok()?),
            None => env::home_dir()?.join(place),
        };
        let login = Self { file: file.canonicalize().ok()?, place, entry: entry.map(Into::into) };
        login.current().map(|_| login)
    }

    /// Waits for its turn if the token may expire within `timeout`.
    pub async fn lend(self, home: &Path, timeout: Duration) -> Result<Lent> {
        let folder = fs::File::open(self.folder()).at(self.folder())?;
        let has_turn = loop {
            if self.current().is_some_and(|login| outlasts(&login, timeout)) {
                break false;
            }
            match folder.try_lock() {
                Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
                _ => break true,
            }
        };
        let agreed = self.current().ok_or_else(|| {
            Error::stopped(format!("{} no longer holds a login", self.file.display()))
                .hint("log in, then run the same command again")
        })?;
        let lent = Lent { login: self, home: home.into(), agreed, timeout, turn: has_turn.then_some(folder) };
        lent.hand_over()?;
        Ok(lent)
    }

    fn folder(&self) -> &Path {
        self.file.parent().expect("a file has a folder")
    }

    fn whole(&self) -> Option<Value> {
        serde_json::from_slice(&fs::read(&self.file).ok()?).ok()
    }

    fn current(&self) -> Option<Value> {
        self.pick(self.whole()?)
    }

    fn pick(&self, whole: Value) -> Option<Value> {
        Some(self.entry.as_ref().map_or(&whole, |entry| &whole[entry]).clone()).filter(Value::is_object)
    }

    fn put(&self, mut whole: Value, login: &Value) -> Value {
        match &self.entry {
            Some(entry) => whole[entry] = login.clone(),
            None => whole = login.clone(),
        }
        whole
    }

    /// By renaming, so that no reader sees half a file. The new file is private.
    fn store(&self, login: &Value) -> Option<()> {
        let whole = self.put(self.whole().filter(Value::is_object)?, login);
        let mut file = tempfile::NamedTempFile::new_in(self.folder()).ok()?;
        file.write_all(format!("{whole:#}").as_bytes()).and_then(|()| file.as_file().sync_all()).ok()?;
        file.persist(&self.file).ok().map(drop)
    }
}

impl Lent {
    /// Carries a refresh either way. If both sides changed, the user's file wins. What fails is tried next time.
    pub fn sync(&mut self) {
        let Some(current) = self.login.current() else { return };
        let copy =
            read_within(&self.home, self.login.place).and_then(|text| serde_json::from_str(&text).ok());
        let copy = copy.and_then(|whole| self.login.pick(whole));
        copy.iter().for_each(remember);
        if current != self.agreed {
            self.agreed = current;
            let _ = self.hand_over();
        } else if let Some(copy) = copy.filter(|copy| *copy != current && is_refresh(&current, copy))
            && self.login.store(&copy).is_some()
        {
            self.agreed = copy;
        }
        self.turn.take_if(|_| outlasts(&self.agreed, self.timeout));
    }

    fn hand_over(&self) -> Result<()> {
        remember(&self.agreed);
        let mut files = Files::default();
        files.put(self.login.place, self.login.put(json!({}), &self.agreed).to_string());
        files.write(&self.home)
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        self.sync();
    }
}

/// Every value in a login, with its key.
fn fields(login: &Value) -> Vec<(&str, &Value)> {
    let entries = login.as_object().into_iter().flatten();
    entries
        .flat_map(|(key, value)| if value.is_object() { fields(value) } else { vec![(key.as_str(), value)] })
        .collect()
}

fn is_token(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("token") || key.ends_with("key") || key == "access" || key == "refresh"
}

fn remember(login: &Value) {
    let tokens = fields(login).into_iter().filter(|(key, _)| is_token(key));
    tokens.filter_map(|(_, token)| token.as_str()).for_each(secrets::remember);
}

/// New tokens for the same account. A logout, an emptied token or another account is never written back.
fn is_refresh(old: &Value, new: &Value) -> bool {
    old.as_object().into_iter().flatten().all(|(key, old)| match old {
        Value::Object(_) => is_refresh(old, &new[key]),
        Value::String(_) if key.to_lowercase().contains("account") || key.to_lowercase().ends_with("key") => {
            *old == new[key]
        }
        Value::String(token) if is_token(key) && !token.is_empty() => {
            new[key].as_str().is_some_and(|token| !token.is_empty())
        }
        _ => true,
    })
}

/// Whether no token in it needs a refresh within `timeout`. Codex keeps the time inside the token, a JWT.
fn outlasts(login: &Value, timeout: Duration) -> bool {
    let claim = |token: &Value| {
        let payload = URL_SAFE_NO_PAD.decode(token.as_str()?.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<Value>(&payload).ok()?["exp"].as_f64()
    };
    let mut expiries = fields(login).into_iter().filter_map(|(key, value)| match key {
        "expiresAt" | "expires" => value.as_f64().filter(|&ms| ms > 0.0).map(|ms| ms / 1000.0),
        "access_token" => claim(value),
        _ => None,
    });
    let needed = jiff::Timestamp::now().as_second() as f64 + (timeout + MARGIN).as_secs_f64();
    expiries.all(|expiry| expiry > needed)
}
