//! Follows each page of docs/recipes, with a simulated model in place of a hosted one.
//!
//! `UPDATE_RECIPES=1 cargo test --test cli recipes` writes what the commands print now into the pages.
//! A gate that stops early on held-out cases takes a random sample of them, so no page can show its figures.

pub mod agents;
mod page;
mod prompts;

use serde_json::json;

use crate::support::*;

/// The one edit that the simulated DOM editor knows: `new` goes in front of `before`.
struct Edit {
    path: &'static str,
    before: &'static str,
    new: &'static str,
    reason: &'static str,
}

impl Edit {
    fn reply(&self, request: &Request) -> Response {
        let Self { path, before, new, reason } = self;
        let is_builtin = request.tools().contains(&"replace".into());
        let shell = |command: String| Response::tool_call("Bash", json!({ "command": command }));
        match &request.tool_results()[..] {
            _ if !request.users().concat().contains("You own **what") => Response::text("No change."),
            [] if is_builtin => Response::tool_call("read", json!({ "path": path })),
            [] => shell(format!("cat {path}")),
            [file] if file.contains(new.trim()) => Response::text("No change."),
            [_] if is_builtin => Response::tool_call(
                "replace",
                json!({ "path": path, "old": before, "new": format!("{new}{before}") }),
            ),
            [_] => shell(format!("sed -i 's|{before}|{}&|' {path}", new.replace('\n', "\\n"))),
            _ => Response::text(*reason),
        }
    }
}

/// Follows the page in `repo`, and returns all that was printed. `answer` is the model, where it is not editing.
fn follow(
    name: &str,
    repo: &Repo,
    edit: Edit,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> String {
    let mock = Mock::start(move |request| match request.users().concat().contains("# Your mission") {
        true => edit.reply(request),
        false => answer(request),
    });
    repo.commit("Start");
    let repo = repo
        .with_env("OPENAI_BASE_URL", &format!("{}/v1", mock.url()))
        .with_env("ANTHROPIC_BASE_URL", &mock.url())
        .with_env("OPENAI_API_KEY", "not-a-real-key")
        .with_env("ANTHROPIC_API_KEY", "not-a-real-key");
    page::follow(name, &repo)
}
