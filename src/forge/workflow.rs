//! The GitHub Actions workflow that `init --ci` writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use crate::{
    base::{AtPath, Error, Result, template},
    config::{AgentName, Runner},
    harness::Project,
    model::Provider,
};

/// Gives its path, and the secrets that it needs.
pub fn write_workflow(project: &Project, replace: bool) -> Result<(PathBuf, BTreeSet<String>)> {
    let Project { config, repo, .. } = project;
    let name = config.harness.prefix.replace('/', "-");
    let path = repo.top().join(format!(".github/workflows/{name}.yml"));
    let gate_keys: BTreeSet<String> =
        [&config.executor, &config.score.judge].into_iter().filter_map(key_name).collect();
    let keys: BTreeSet<String> = gate_keys.iter().cloned().chain(key_name(&config.editor)).collect();
    // Without verifiers, the editor may be the judge.
    let gate_keys = if config.data.tasks.is_some() || config.score.rubrics().next().is_some() {
        &keys
    } else {
        &gate_keys
    };
    let folder = format!("./{}", repo.prefix());
    let (url, commit) = installed_from().unwrap_or_default();
    let values = serde_json::json!({ "name": name, "source": url, "commit": commit, "folder": folder, "keys": keys, "gate_keys": gate_keys });
    // Actions has the same braces as our templates.
    let source = include_str!("../../templates/ci/github.yml").replace("${{ ", "${{ '{{ ' }}");
    let workflow = template::render("workflow", &source, values)?;
    if !replace && fs::read(&path).is_ok_and(|old| old != workflow.as_bytes()) {
        return Err(Error::input(format!("there is another {} already", path.display()))
            .hint("edit it, or replace it with --ci --force"));
    }
    fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, workflow)).at(&path)?;
    Ok((path, keys))
}

/// The git URL and the commit that `cargo install` took this program from, if another machine could reach them.
pub fn installed_from() -> Option<(String, String)> {
    #[derive(serde::Deserialize)]
    struct Installed {
        installs: BTreeMap<String, serde::de::IgnoredAny>,
    }
    let list = std::env::current_exe().ok()?.ancestors().nth(2)?.join(".crates2.json");
    let installed: Installed = serde_json::from_slice(&fs::read(list).ok()?).ok()?;
    // Such as "git-harness 0.1.0 (git+https://host/repo?branch=main#COMMIT)".
    let start = concat!(env!("CARGO_PKG_NAME"), " ", env!("CARGO_PKG_VERSION"), " (git+");
    let source =
        installed.installs.keys().find_map(|package| package.strip_prefix(start)?.strip_suffix(')'))?;
    let mut url = reqwest::Url::parse(source).ok().filter(|url| url.scheme() == "https")?;
    let commit = url.fragment()?.to_owned();
    url.set_fragment(None);
    url.set_query(None);
    url.set_username("").and_then(|()| url.set_password(None)).ok()?;
    Some((url.into(), commit))
}

fn key_name(runner: &Runner) -> Option<String> {
    let standard = match runner.agent {
        _ if runner.base_url.is_some()
            && !runner.model.as_ref().is_some_and(|model| model.starts_with("azure")) =>
        {
            None
        }
        Some(AgentName::Claude) => Some("ANTHROPIC_API_KEY"),
        Some(AgentName::Codex) => Some("OPENAI_API_KEY"),
        _ => runner.model.as_ref().and_then(|model| Provider::of(model).ok()?.0.keys.first().copied()),
    };
    let name = runner.api_key_env.as_deref().or(standard)?;
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| name.into())
}
