//! A task that refers to a past commit: do again what it did.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Checkout, inline};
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
    pub const USUAL_TESTS: [&str; 4] = [
        "**/{test,tests,Tests,__tests__,spec,testdata,fixtures,snapshots,__snapshots__}",
        "**/{test_*,test.*,tests.*,conftest.py}",
        "**/*{_test,_tests,_spec,.test,.spec,Test,Tests}.*",
        "**/{__mocks__,pytest.ini,jest.config.*,vitest.config.*,.mocharc.*}",
    ];

    pub fn parent(&self, repo: &Repo) -> Result<Oid> {
        if !repo.has_commit(self.commit) {
            return Err(absent("", self.commit));
        }
        let parent = repo.commit(self.commit)?.parents.first().copied();
        parent.filter(|parent| repo.has_commit(*parent)).ok_or_else(|| absent("the parent of ", self.commit))
    }

    /// Where the agent starts.
    pub fn checkout(&self, repo: &Repo) -> Result<Checkout> {
        Ok(Checkout { commit: self.parent(repo)?, setup: self.setup.clone() })
    }

    pub fn test_paths(&self) -> Result<Paths> {
        Paths::new(&self.tests)
    }

    /// Whether the commit changed a `package.json`'s test script, which an agent could not guess.
    pub fn changes_test_script(&self, repo: &Repo, path: &str) -> Result<bool> {
        if !Path::new(path).ends_with("package.json") {
            return Ok(false);
        }
        let script = |commit| -> Result<Value> {
            let package: Value = serde_json::from_str(&text_at(repo, commit, path)?).unwrap_or_default();
            Ok(package["scripts"]["test"].clone())
        };
        Ok(script(self.parent(repo)?)? != script(self.commit)?)
    }

    /// The commit's files that it changed unit tests in.
    pub fn with_inline_tests(&self, repo: &Repo, changed: &[String]) -> Result<Vec<String>> {
        let (parent, mut found) = (self.parent(repo)?, Vec::new());
        for path in changed.iter().filter(|path| path.ends_with(".rs")) {
            let (before, after) = (text_at(repo, parent, path)?, text_at(repo, self.commit, path)?);
            let tests = inline::tests(&after);
            if !tests.is_empty() && tests != inline::tests(&before) {
                found.push(path.clone());
            }
        }
        Ok(found)
    }

    /// A Rust file with the unit tests that the commit has at `path`, and no others.
    pub fn swap_inline_tests(&self, repo: &Repo, path: &str, source: &str) -> Result<String> {
        Ok(inline::with_tests(source, &inline::tests(&text_at(repo, self.commit, path)?)))
    }
}

impl Checkout {
    pub fn require_commit(&self, repo: &Repo) -> Result<()> {
        if repo.has_commit(self.commit) { Ok(()) } else { Err(absent("", self.commit)) }
    }
}

fn absent(what: &str, commit: Oid) -> Error {
    Error::input(format!("{what}commit {} is not in this clone", commit.short()))
        .hint("fetch it; in a shallow clone, run `git fetch --unshallow`")
}

fn text_at(repo: &Repo, commit: Oid, path: &str) -> Result<String> {
    Ok(repo.file_at(commit, path)?.map(|file| file.text().into_owned()).unwrap_or_default())
}
