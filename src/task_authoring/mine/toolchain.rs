//! How a Python, Node or Rust project is set up and tested, going by the files that one commit holds.

use serde_json::Value;

use crate::{
    base::{Result, file_name},
    git::{Oid, Repo},
};

#[derive(Clone, Copy)]
enum Language {
    Python,
    Node,
    Rust,
}

#[rustfmt::skip]
const MANIFESTS: [(&str, Language); 6] = [
    ("Cargo.toml", Language::Rust), ("pyproject.toml", Language::Python), ("setup.py", Language::Python),
    ("package.json", Language::Node), ("requirements.txt", Language::Python), ("setup.cfg", Language::Python),
];

#[rustfmt::skip]
const REQUIREMENTS: [&str; 11] = [
    "requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "requirements-test.txt",
    "requirements_test.txt", "test-requirements.txt", "tests/requirements.txt", "requirements/test.txt",
    "requirements/tests.txt", "requirements/dev.txt",
];
/// Names of the extra or dependency group that holds what tests need, the narrowest first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const NODE_RUNNERS: [&str; 10] =
    ["vitest", "jest", "mocha", "ava", "tap", "tape", "uvu", "jasmine", "borp", "node"];

pub struct Toolchain<'a> {
    repo: &'a Repo,
    commit: Oid,
    language: Language,
}

impl<'a> Toolchain<'a> {
    pub fn at(repo: &'a Repo, commit: Oid) -> Result<Option<Self>> {
        let names = repo.names(commit, "")?;
        let found = MANIFESTS.iter().find(|(manifest, _)| names.iter().any(|name| name == manifest));
        Ok(found.map(|&(_, language)| Self { repo, commit, language }))
    }

    fn text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.repo.file_at(self.commit, path)?.map(|file| file.text().into_owned()))
    }

    /// Whether the user's own `test` command may need the set-up. It does not if the project depends on nothing.
    pub fn is_needed_by(&self, test: &str) -> Result<bool> {
        Ok(match self.language {
            Language::Python => {
                let mut is_needed = test.contains(".venv") || lists_dependencies(&self.pyproject()?.into());
                for path in REQUIREMENTS.iter().chain(&["setup.py", "setup.cfg"]) {
                    is_needed |= self.text(path)?.is_some();
                }
                is_needed
            }
            Language::Node => {
                let package = self.text("package.json")?.unwrap_or_default().to_lowercase();
                package.contains("dependencies") || package.contains("workspaces")
            }
            // The build is kept.
            Language::Rust => true,
        })
    }

    fn pyproject(&self) -> Result<toml::Table> {
        Ok(self.text("pyproject.toml")?.and_then(|text| text.parse().ok()).unwrap_or_default())
    }

    /// It installs into the folder, since nothing else is kept. Node packages' install scripts are off: those of
    /// old releases often call hosts that are gone, and tests seldom need them.
    pub fn setup(&self) -> Result<String> {
        let has = |path| Ok::<_, crate::base::Error>(self.text(path)?.is_some());
        Ok(match self.language {
            Language::Python => self.python_setup()?,
            Language::Node if has("pnpm-lock.yaml")? => "npx --yes pnpm install --ignore-scripts".into(),
            Language::Node if has("yarn.lock")? && !has(".yarnrc.yml")? => {
                "npx --yes yarn install --ignore-scripts --ignore-engines".into()
            }
            Language::Node => {
                "npm install --ignore-scripts --no-audit --no-fund --loglevel=error --legacy-peer-deps".into()
            }
            Language::Rust => "CARGO_HOME=$PWD/target/cargo-home cargo test --workspace --no-run".into(),
        })
    }

    fn python_setup(&self) -> Result<String> {
        let pyproject = self.pyproject()?;
        let mut packages = vec!["pytest".to_owned()];
        let groups = pyproject.get("dependency-groups");
        let group = TEST_GROUPS.iter().find_map(|name| groups?.get(name)?.as_array());
        packages.extend(group.into_iter().flatten().filter_map(|package| quote(package.as_str()?)));
        if ["project", "build-system"].iter().any(|table| pyproject.contains_key(*table))
            || self.text("setup.py")?.is_some()
        {
            let extras = pyproject.get("project").and_then(|project| project.get("optional-dependencies"));
            let named =
                TEST_GROUPS.into_iter().find(|name| extras.is_some_and(|extras| extras.get(name).is_some()));
            // A setup.py is not read. Pip only warns of an extra that it lacks.
            packages.push(format!("-e '.[{}]'", named.unwrap_or("test,tests")));
        }
        for path in REQUIREMENTS {
            packages.extend(self.text(path)?.map(|_| format!("-r {path}")));
        }
        // Old pins may no longer install, and many tests run without them. The proof decides.
        let pip = ".venv/bin/python -m pip install --quiet";
        Ok(format!("python3 -m venv .venv && {{ {pip} {} || {pip} pytest; }}", packages.join(" ")))
    }

    /// The command that runs the `changed` test files, if one of them can be run.
    pub fn test(&self, changed: &[&String]) -> Result<Option<String>> {
        Ok(match self.language {
            Language::Python => {
                let mut files = Vec::new();
                for path in changed.iter().filter(|path| is_python_test(path)) {
                    files.extend(self.text(path)?.and(quote(path)));
                }
                // The project's own options may ask for plugins, or for coverage that a part of the tests cannot give.
                (!files.is_empty())
                    .then(|| format!(".venv/bin/python -m pytest -q -o addopts= {}", files.join(" ")))
            }
            Language::Node => {
                let package: Value =
                    serde_json::from_str(&self.text("package.json")?.unwrap_or_default()).unwrap_or_default();
                package["scripts"]["test"].as_str().map(node_test)
            }
            Language::Rust => Some("CARGO_HOME=$PWD/target/cargo-home cargo test --workspace".into()),
        })
    }
}

/// Under any of the keys that the standards, Poetry and uv have for them.
fn lists_dependencies(pyproject: &toml::Value) -> bool {
    pyproject.as_table().into_iter().flatten().any(|(key, value)| {
        (key.contains("dependenc") && !value.as_array().is_some_and(Vec::is_empty))
            || lists_dependencies(value)
    })
}

fn quote(word: &str) -> Option<String> {
    shlex::try_quote(word).ok().map(Into::into)
}

fn is_python_test(path: &str) -> bool {
    let stem = file_name(path).strip_suffix(".py");
    stem.is_some_and(|stem| stem.starts_with("test") || stem.ends_with("_test") || stem.ends_with("_tests"))
}

/// The test script without its linters and type checks, whose newer releases often reject old code.
fn node_test(script: &str) -> String {
    let steps: Vec<&str> = script.split("&&").map(str::trim).collect();
    let runs_tests = |step: &&str| step.split(' ').any(|word| NODE_RUNNERS.contains(&word));
    let builds = steps.iter().any(|step| step.contains("build") || step.contains("compile"));
    match Vec::from_iter(steps.into_iter().filter(runs_tests)) {
        runs if runs.is_empty() || builds => "CI=1 npm test".into(),
        runs => format!(r#"export CI=1 PATH="$PWD/node_modules/.bin:$PATH"; {}"#, runs.join(" && ")),
    }
}
