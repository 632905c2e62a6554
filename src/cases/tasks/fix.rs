//! A task that refers to a past commit: do again what it did.

use serde::{Deserialize, Serialize};

use crate::{
    base::{Error, Result},
    git::{Oid, Repo},
    harness::Paths,
};

/// `[metadata.fix]` in `task.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fix {
    pub commit: Oid,
    /// A shell command that fails before the commit and passes after it.
    pub test: String,
    /// A shell command that is run once, on the parent's files.
    pub setup: Option<String>,
    /// Globs for the files that the verifier takes from the commit.
    pub tests: Vec<String>,
}

impl Fix {
    /// Where the usual languages keep their tests.
    pub const USUAL_TESTS: [&str; 3] = [
        "**/{test,tests,Tests,__tests__,spec,testdata,fixtures,snapshots,__snapshots__}",
        "**/{test_*,test.*,tests.*,conftest.py}",
        "**/*{_test,_tests,_spec,.test,.spec,Test,Tests}.*",
    ];

    pub fn parent(&self, repo: &Repo) -> Result<Oid> {
        let absent = |what: &str| {
            Error::input(format!("{what}commit {} is not in this clone", self.commit.short()))
                .hint("fetch it; in a shallow clone, run `git fetch --unshallow`")
        };
        if !repo.has_commit(self.commit) {
            return Err(absent(""));
        }
        let parent = repo.commit(self.commit)?.parents.first().copied();
        parent.filter(|parent| repo.has_commit(*parent)).ok_or_else(|| absent("the parent of "))
    }

    pub fn test_paths(&self) -> Result<Paths> {
        Paths::new(&self.tests)
    }
}
