//! Where the cache keeps what an agent left behind.

use std::{fs, path::PathBuf};

use super::{Trajectory, Work};

impl Work {
    /// The files that the agent made or changed.
    pub fn files_folder(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// What the changed files held before.
    pub fn originals_folder(&self) -> PathBuf {
        self.folder.join("before")
    }

    /// What a verifier that was not satisfied printed. It gives the tests away, so only the user may see it.
    pub fn verifier_output_path(&self) -> PathBuf {
        self.folder.join("verifier.txt")
    }

    pub fn trajectory_path(&self) -> PathBuf {
        self.folder.join("trajectory.json")
    }

    pub fn trajectory(&self) -> Option<Trajectory> {
        serde_json::from_slice(&fs::read(self.trajectory_path()).ok()?).ok()
    }
}
