//! The recipes for a coding agent. The built-in agent follows them here, and Claude Code does in `real_agents`.

use serde_json::json;

use super::{Edit, follow, page::AGENT};
use crate::support::*;

const BUILTIN: &str = "--agent builtin --model anthropic/claude-opus-5-6";

/// The agent makes each fix, and builds only if its harness says so.
pub fn improve_claude_md(agent: &str) {
    const BUILD: Edit = Edit {
        path: "CLAUDE.md",
        before: "A small library",
        new: "After a change to src/, run sh build.sh.\n",
        reason: "Say how to build",
    };
    let form = regex::Regex::new(r"Fix (\w+)\s+It multiplies by \d+, and should by (\d+)").unwrap();
    let work = move |request: &Request| {
        let task = request.users().concat();
        let Some(fix) = form.captures(&task).filter(|_| request.tool_results().is_empty()) else {
            return Response::text("Done.");
        };
        let (_, [name, factor]) = fix.extract();
        let build = if request.body.contains(BUILD.new.trim()) { "sh build.sh" } else { "" };
        let command = format!("echo '{name}() {{ echo $(($1 * {factor})); }}' > src/{name}.sh; {build}");
        let shell = if request.tools().contains(&"Bash".into()) { "Bash" } else { "shell" };
        Response::tool_call(shell, json!({ "command": command }))
    };
    let repo = Repo::new().with_env(AGENT, agent);
    repo.run("sh", &["-c", include_str!("../../fixtures/recipes/units.sh")]).exits(0);
    follow("claude-md", &repo, BUILD, work);
    assert!(repo.read("CLAUDE.md").contains(BUILD.new));
}

/// The agent loads the skill only for a request that shares a word with its description.
pub fn improve_a_skill(agent: &str) {
    const PATH: &str = ".claude/skills/release-notes/SKILL.md";
    const CHANGELOG: Edit = Edit {
        path: PATH,
        before: "Writes release notes.",
        new: "Use for any changelog. ",
        reason: "Name the other word for release notes",
    };
    let queries = [
        ("Update the changelog for 2.1", true),
        ("Fix the failing test", false),
        ("Draft release notes", true),
        ("What belongs in our changelog this week?", true),
        ("Add yesterday's merges to the changelog", true),
        ("I need a changelog entry", true),
        ("Tidy the changelog before we tag", true),
        ("Customers want a readable changelog", true),
        ("Rename this function", false),
        ("Why is the build slow?", false),
    ];
    let queries =
        queries.map(|(query, loads)| format!(r#"  {{"query": "{query}", "should_trigger": {loads}}}"#));
    let work = |request: &Request| {
        let task = request.user();
        let fits = task.contains("Draft release")
            || task.contains("changelog") && request.body.contains(CHANGELOG.new);
        match request.tools().contains(&"Skill".into()) {
            _ if !fits || !request.tool_results().is_empty() => Response::text("Done."),
            true => Response::tool_call("Skill", json!({ "skill": "release-notes" })),
            false => Response::tool_call("skill", json!({ "name": "release-notes" })),
        }
    };
    let repo = Repo::new().with_env(AGENT, agent);
    repo.write(
        PATH,
        "---\nname: release-notes\ndescription: Writes release notes.\n---\n\nList what users will notice.\n",
    );
    repo.write(
        ".claude/skills/release-notes/evals/triggers.json",
        format!("[\n{}\n]\n", queries.join(",\n")),
    );
    follow("skill", &repo, CHANGELOG, work);
    assert!(repo.read(PATH).contains(CHANGELOG.new));
}

#[test]
fn claude_md() {
    improve_claude_md(BUILTIN);
}

#[test]
fn a_skill() {
    improve_a_skill(BUILTIN);
}
