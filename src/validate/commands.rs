//! The rules that take a program: the syntax of scripts, and the user's own checks.

use super::{Rule, Violation, form};
use crate::{
    base::{Result, file_name, text},
    config::FILE_NAME,
    harness::{Code, Harness, Project},
    process::{self, Program},
    record::{File, Files},
};

const PYTHON: &str = "import ast, sys
try: ast.parse(sys.stdin.buffer.read())
except SyntaxError as error: sys.exit(f'line {error.lineno}: {error.msg}')";

/// The changed scripts that no longer parse.
pub async fn syntax(before: &Files, after: &Files) -> Result<Vec<Violation>> {
    let mut found = Vec::new();
    for change in before.changes(after) {
        if let Some(error) = syntax_error(change.path, change.after).await?
            && syntax_error(change.path, change.before).await?.is_none()
        {
            found.push(Rule::Form.broken(
                change.path,
                format!("it does not parse: {error}"),
                "correct its syntax",
            ));
        }
    }
    Ok(found)
}

/// Only parsers that we know are started, and none of them runs the script.
async fn syntax_error(path: &str, file: Option<&File>) -> Result<Option<String>> {
    let Some(script) = file.and_then(File::as_str) else { return Ok(None) };
    let language = form::interpreter(path, script).or(path.ends_with(".js").then_some("node"));
    let parsers: &[&[&str]] = match language.map(file_name) {
        Some("sh") => &[&["sh", "-n"]],
        Some("bash") => &[&["bash", "-n"]],
        Some("node") => {
            &[&["node", "--check", "--input-type=commonjs"], &["node", "--check", "--input-type=module"]]
        }
        Some(name) if name.starts_with("python") => &[&["python3", "-I", "-c", PYTHON]],
        _ => &[],
    };
    let mut error = None;
    for parser in parsers.iter().filter(|parser| which::which(parser[0]).is_ok()) {
        let exit =
            process::run(Program { stdin: script.into(), ..Program::new(parser.iter().copied(), "/") })
                .await?;
        if exit.succeeded() {
            return Ok(None);
        }
        error = Some(text::line(&exit.stderr, 300));
    }
    Ok(error)
}

pub async fn checks(project: &Project, harness: &Harness) -> Result<Vec<Violation>> {
    let mut found = Vec::new();
    for command in &project.config.harness.check {
        let code = Code::read(project, command)?;
        let export = code.export(&harness.files, code.confines(&harness.files), &Default::default()).await?;
        let exit = export.run(export.program()).await?;
        if !exit.succeeded() {
            let problem = format!("`{}` {}", process::name(command, &project.config.root), exit.describe());
            found.push(Rule::Check.broken(
                FILE_NAME,
                problem,
                "change the harness so that this check passes",
            ));
        }
    }
    Ok(found)
}
