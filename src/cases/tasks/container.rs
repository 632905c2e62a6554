//! What a Harbor task expects of its container, and whether a plain folder can stand in for it.

use std::{
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde::Deserialize;

use super::{Placed, read_text};
use crate::base::{Result, regex, text};

const COMPOSITE_VERIFIER: &str = "workbuddy_bench.judge:CompositeVerifier";

/// `[environment]` in `task.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Environment {
    workdir: Option<String>,
    docker_image: Option<String>,
    mcp_servers: Vec<toml::Table>,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    /// The absolute path by which the task's texts know the workspace.
    pub workdir: Option<String>,
    /// Why only a real container will do.
    pub needed_for: Option<String>,
    /// The Python class, as `module:Class`, that grades the task under Harbor in place of its `test.sh`.
    pub verifier: Option<String>,
    /// The code for that class which the task shares with its data set.
    pub(super) grading_code: Option<PathBuf>,
    pub(super) copies: Vec<Placed>,
}

impl Container {
    pub(super) fn read(task: &Path, settings: &Environment, verifier: Option<String>) -> Result<Self> {
        static INSTALLS: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(?m)^[^#\n]*\b(apt-get|apt|apk|yum|dnf) [^\n]*\b(install|add)\b"));
        let folder = task.join("environment");
        let dockerfile = read_text(&folder.join("Dockerfile"))?.unwrap_or_default().replace("\\\n", " ");
        let lines =
            dockerfile.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let grading_code = composite_grading(task)?;
        let verifier = verifier.or(grading_code.is_some().then(|| COMPOSITE_VERIFIER.into()));
        let needed_for = verifier.as_ref().map(|class| format!("it is graded by {class}"));
        let mut container = Self { verifier, grading_code, needed_for, ..Self::default() };
        for line in lines {
            if container.follow(line, &folder).is_none() && container.needed_for.is_none() {
                container.needed_for = Some(format!("its Dockerfile says `{}`", text::line(line, 60)));
            }
        }
        let moved = container.workdir.is_some() && settings.workdir.is_some();
        let script = std::fs::read(task.join("tests/test.sh")).unwrap_or_default();
        let script = String::from_utf8_lossy(&script);
        let needs = [
            (is_stub(&script), "its test.sh is a stub, and the verifier that replaces it is not named"),
            (settings.docker_image.is_some(), "it names a prebuilt image"),
            (!settings.mcp_servers.is_empty(), "it has MCP servers"),
            (folder.join("docker-compose.yaml").exists(), "it has a compose file"),
            (moved && container.workdir != settings.workdir, "it has two working directories"),
            (INSTALLS.is_match(&script), "its test.sh installs system packages"),
        ];
        let need = needs.into_iter().find_map(|(holds, why)| holds.then(|| why.to_owned()));
        container.needed_for = container.needed_for.or(need);
        container.workdir = settings.workdir.clone().or(container.workdir);
        Ok(container)
    }

    /// Takes in one line of a Dockerfile, if it needs no container.
    fn follow(&mut self, line: &str, context: &Path) -> Option<()> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let inside = |path: &Path| {
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        match (words[0].to_uppercase().as_str(), &words[1..]) {
            ("FROM" | "LABEL" | "CMD", _) => {}
            ("WORKDIR", [path]) if self.copies.is_empty() && path.len() > 1 && path.starts_with('/') => {
                self.workdir = Some(path.trim_end_matches('/').into());
            }
            ("COPY", [sources @ .., target]) => {
                let workdir = Path::new(self.workdir.as_ref()?);
                let to: PathBuf = workdir.join(target).strip_prefix(workdir).ok()?.into();
                for source in sources {
                    let from = context.join(source);
                    (inside(Path::new(source)) && inside(&to) && from.exists()).then_some(())?;
                    let into_folder = from.is_file() && (target.ends_with('/') || to.as_os_str().is_empty());
                    let to = if into_folder { to.join(from.file_name()?) } else { to.clone() };
                    self.copies.push(Placed { from, to });
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// The instruction with paths relative to the workspace, and without the canary lines that Harbor strips too.
    pub(super) fn localize(&self, instruction: &str) -> String {
        let is_canary = |line: &str| {
            self.workdir.is_some()
                && (line.starts_with('#') || line.starts_with("<!--"))
                && line.to_lowercase().contains("canary")
        };
        let lines: Vec<&str> = instruction.trim().lines().skip_while(|line| is_canary(line)).collect();
        let places: Vec<(&str, &str)> = self.workdir.iter().map(|workdir| (workdir.as_str(), ".")).collect();
        relocate(lines.join("\n").trim(), &places)
    }
}

/// WorkBuddy-Bench declares its verifier once, in the `dataset.toml` above the tasks.
fn composite_grading(task: &Path) -> Result<Option<PathBuf>> {
    let Some(dataset) = task.ancestors().find(|folder| folder.join("dataset.toml").is_file()) else {
        return Ok(None);
    };
    let settings: toml::Table =
        read_text(&dataset.join("dataset.toml"))?.and_then(|text| text.parse().ok()).unwrap_or_default();
    let engine = settings.get("verifier").and_then(|verifier| verifier.get("engine")?.as_str());
    Ok((engine == Some("composite")).then(|| dataset.join("shared/verifier")))
}

/// Whether a script does nothing but refuse to run, with the status for wrong usage.
fn is_stub(script: &str) -> bool {
    let mut lines = script.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    lines.next_back().is_some_and(|last| last.trim_end() == "exit 64")
        && lines.all(|line| !line.contains("exit"))
}

/// Replaces each absolute path that starts at one of the `places`. `$DIR/tests` and `src/app` are not absolute.
pub fn relocate(text: &str, places: &[(&str, &str)]) -> String {
    static ABSOLUTE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"((?:^|[\s=(<>:\[,`]|[^\x00-\x7F])(?:-|[frb]?["'])?)(/[A-Za-z0-9_./-]+)"#));
    let moved = |found: &Captures| {
        let mut rests = places.iter().filter_map(|(from, to)| Some((to, found[2].strip_prefix(from)?)));
        match rests.find(|(_, rest)| matches!(*rest, "" | ".") || rest.starts_with('/')) {
            Some((to, rest)) => format!("{}{to}{}", &found[1], if rest == "." { " ." } else { rest }),
            None => found[0].to_owned(),
        }
    };
    ABSOLUTE.replace_all(text, moved).into_owned()
}

#[cfg(test)]
mod tests {
    use super::relocate;

    #[test]
    fn moves_only_absolute_paths() {
        let places = [("/tests", "/T"), ("/app", "/W")];
        for (before, after) in [
            ("pytest /tests/a.py --root=/app >/app/log", "pytest /T/a.py --root=/W >/W/log"),
            (
                r#"open(f"/app/{name}"); Path('/app') ${X:-/tests}"#,
                r#"open(f"/W/{name}"); Path('/W') ${X:-/T}"#,
            ),
            ("写入/app/结果.txt", "写入/W/结果.txt"),
        ] {
            assert_eq!(relocate(before, &places), after);
        }
        let kept = r#"./tests "$D"/tests $(pwd)/tests src/app /apple /app.py /usr/app http://x/app"#;
        assert_eq!(relocate(kept, &places), kept);
    }
}
