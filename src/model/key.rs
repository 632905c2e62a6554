//! An endpoint's key: from a variable, or from a command that is run again when its token expires.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{process::Command, sync::Mutex, time::timeout};

use super::provider::{Address, Host, Provider, variable};
use crate::{
    base::{Error, Result, secrets, text},
    config::Runner,
    process,
};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const GCLOUD: [&str; 3] = ["gcloud", "auth", "print-access-token"];

pub enum Source {
    None,
    /// The first that is set.
    Variables(Vec<String>),
    Command(Vec<String>),
}

#[derive(Clone, PartialEq)]
pub struct Key {
    pub value: String,
    /// The variable that holds it, unless a command gave it.
    pub variable: Option<String>,
}

pub struct Keys {
    pub source: Source,
    root: PathBuf,
    current: RefCell<Option<Key>>,
    /// Held while the command runs, so that it runs once for all the calls that need it.
    fetching: Mutex<()>,
}

impl Keys {
    pub fn new(provider: &Provider, runner: &Runner, address: &Address, root: &Path) -> Self {
        let owned = |words: &[&str]| words.iter().map(|&word| word.into()).collect();
        let source = match (&runner.api_key_command, &runner.api_key_env) {
            (Some(command), _) => Source::Command(command.clone()),
            (_, Some(name)) => Source::Variables(vec![name.clone()]),
            _ if !address.is_trusted => Source::None,
            _ if provider.host == Host::Vertex => Source::Command(owned(&GCLOUD)),
            // A server that the environment names may need no key.
            _ if !address.is_own && variable(provider.keys).is_none() => Source::None,
            _ if provider.keys.is_empty() => Source::None,
            _ => Source::Variables(owned(provider.keys)),
        };
        Self { source, root: root.into(), current: RefCell::default(), fetching: Mutex::new(()) }
    }

    /// The key in use, without running anything.
    pub fn known(&self) -> Option<Key> {
        let Source::Variables(names) = &self.source else { return self.current.borrow().clone() };
        names.iter().find_map(|name| Some(Key { value: variable(&[name])?, variable: Some(name.clone()) }))
    }

    pub async fn get(&self) -> Result<Option<Key>> {
        if self.known().is_none() {
            self.renew(None).await?;
        }
        Ok(self.known())
    }

    /// Returns whether there is now another key than the one that was `refused`.
    pub async fn renew(&self, refused: Option<&Key>) -> Result<bool> {
        let Source::Command(command) = &self.source else { return Ok(false) };
        let _fetching = self.fetching.lock().await;
        if self.known().as_ref() == refused {
            let value = key_from(command, &self.root).await?;
            self.current.replace(Some(Key { value, variable: None }));
        }
        Ok(self.known().as_ref() != refused)
    }

    /// What to do about a refused key.
    pub fn hint(&self) -> String {
        let check = match (&self.source, self.known().and_then(|key| key.variable)) {
            (Source::Command(command), _) => format!("the login of `{}`", command[0]),
            (_, Some(name)) => format!("the key in {name}"),
            _ => {
                return "no standard key is sent to another base_url: name the key's variable in api_key_env"
                    .into();
            }
        };
        format!("check {check}, then run the same command again")
    }
}

/// Runs an `api_key_command`. It needs the user's logins, so it has their environment and no sandbox.
pub async fn key_from(command: &[String], root: &Path) -> Result<String> {
    let failed = |problem: String| {
        Error::stopped(format!("`{}` gave no key: {problem}", command[0]))
            .hint("log in with it, or correct api_key_command; then run the same command again")
    };
    let argv = process::resolve(command, root);
    let mut program = Command::new(&argv[0]);
    program.args(&argv[1..]).current_dir(root).stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(COMMAND_TIMEOUT, program.output())
        .await
        .map_err(|_| failed(format!("it took over {} s", COMMAND_TIMEOUT.as_secs())))?
        .map_err(|error| failed(error.to_string()))?;
    let key = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    secrets::remember(&key);
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failed(format!("{}: {}", output.status, text::line(&secrets::redact(&said), 400))));
    }
    match !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(key),
        false => Err(failed("it must print the key and nothing else".into())),
    }
}
