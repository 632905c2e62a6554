use std::{fs, path::PathBuf};

use crate::{
    base::{AtPath, Error, Result},
    cli::Ui,
};

const SKILL: &str = include_str!("../../../templates/skill/SKILL.md");
/// Where Claude Code, and Codex and OpenCode, look for a user's own skills. In the repo it would become part of the
/// harness that is measured.
const HOME_FOLDERS: [&str; 2] = [".claude/skills", ".agents/skills"];

/// Install a skill that lets your coding agent drive git harness
#[derive(clap::Args)]
pub struct Args {
    /// A folder of skills [default: ~/.claude/skills and ~/.agents/skills]
    folder: Option<PathBuf>,
    /// Replace a copy that differs
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let at_home = || std::env::home_dir().map(|home| HOME_FOLDERS.map(|folder| home.join(folder)).to_vec());
    let folders = (args.folder.map(|folder| vec![folder]).or_else(at_home))
        .ok_or_else(|| Error::input("there is no home folder").hint("name a folder of skills"))?;
    let paths: Vec<PathBuf> = folders.iter().map(|folder| folder.join("git-harness/SKILL.md")).collect();
    if let Some(other) =
        paths.iter().find(|path| !args.force && fs::read(path).is_ok_and(|old| old != SKILL.as_bytes()))
    {
        return Err(Error::input(format!("there is another {} already", other.display()))
            .hint("replace it with --force"));
    }
    for path in &paths {
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, SKILL)).at(path)?;
    }
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    ui.show(&serde_json::json!({ "files": names }), || {
        format!(
            "Wrote {}.\nNext: ask your agent to improve your prompt with git harness.",
            names.join(" and ")
        )
    });
    Ok(())
}
