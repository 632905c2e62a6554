//! One run at a time in a repository.

use std::{fs, io::Write};

use crate::{
    base::{AtPath, Error, Result},
    git::Repo,
};

/// Locked against other runs. It names its holder.
const TURN: &str = "last-run";
/// Locked for onlookers to test, since a test of the turn could refuse a run that is starting.
const SIGN: &str = "at-work";

/// The command and the process that hold the lock now.
pub fn holder(repo: &Repo) -> Option<String> {
    let sign = fs::File::open(repo.state_dir().join(SIGN)).ok()?;
    let is_held = matches!(sign.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
    is_held.then(|| fs::read_to_string(repo.state_dir().join(TURN)).ok())?
}

/// The system releases it when the process ends, however that happens.
pub struct Lock {
    _held: [fs::File; 2],
}

impl Lock {
    pub fn take(repo: &Repo) -> Result<Self> {
        let path = repo.state_dir().join(TURN);
        fs::create_dir_all(repo.state_dir()).at(repo.state_dir())?;
        let mut file = fs::File::options().create(true).append(true).open(&path).at(&path)?;
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&path).unwrap_or_default();
                return Err(Error::input(format!("another run is at work in this repository: {holder}"))
                    .hint("wait for it, or end it; it resumes where it stopped"));
            }
            other => other.at(&path)?,
        }
        let command = std::env::args_os().nth(1).unwrap_or_default();
        let (id, now) = (std::process::id(), jiff::Timestamp::now());
        file.set_len(0).at(&path)?;
        write!(file, "`git harness {}`, process {id}, started {now:.0}", command.display()).at(&path)?;
        let path = repo.state_dir().join(SIGN);
        let sign = fs::File::create(&path).and_then(|sign| sign.lock().map(|()| sign)).at(&path)?;
        Ok(Self { _held: [sign, file] })
    }
}
