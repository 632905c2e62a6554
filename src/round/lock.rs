//! One run at a time in a repository.

use std::{fs, io::Write};

use crate::{
    base::{AtPath, Error, Result},
    git::Repo,
};

/// The system releases it when the process ends, however that happens.
pub struct Lock {
    _held: fs::File,
}

impl Lock {
    pub fn take(repo: &Repo) -> Result<Self> {
        let path = repo.state_dir().join("last-run");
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
        Ok(Self { _held: file })
    }
}
