//! Runs the commands of docs/tutorial-agent.md, with a scripted model in place of a hosted one.

use serde_json::json;

use crate::support::{Mock, Repo, Request, Response};

const TUTORIAL: &str = include_str!("../../docs/tutorial-agent.md");
const RULE: &str = "After a change to src/, run sh build.sh.";

/// As an agent it makes the change, and builds only if its harness says so. As DOM it adds that rule.
fn answer(request: &Request) -> Response {
    let (task, tools) = (request.users().concat(), request.tools());
    let shell = |command: &str| {
        let name = if tools.contains(&"Bash".into()) { "Bash" } else { "shell" };
        Response::tool_call(name, json!({ "command": command }))
    };
    let build = if request.body.contains(RULE) { "sh build.sh" } else { "" };
    let fix = regex::Regex::new(r"Fix (\w+)\s+It multiplies by \d+, and should by (\d+)").unwrap();
    let define = |name: &str, factor: &str| {
        shell(&format!("echo '{name}() {{ echo $(($1 * {factor})); }}' > src/{name}.sh; {build}"))
    };
    match (task.contains("# Your mission"), request.tool_results().is_empty()) {
        (true, true) if task.contains("You own **what") && !task.contains("File units.sh") => {
            match tools.contains(&"replace".into()) {
                true => Response::tool_call(
                    "replace",
                    json!({ "path": "CLAUDE.md", "old": "`src/`.", "new": format!("`src/`.\n{RULE}") }),
                ),
                false => shell(&format!("echo '{RULE}' >> CLAUDE.md")),
            }
        }
        (true, true) => Response::text("No change."),
        (true, false) => Response::text("Say how to build"),
        (false, true) => {
            fix.captures(&task).map_or(define("minutes_in_hours", "60"), |fix| define(&fix[1], &fix[2]))
        }
        (false, false) => Response::text("Done."),
    }
}

/// `flags` are added to `init`.
pub fn follow(flags: &str) {
    let mock = Mock::start(answer);
    let init =
        format!("git harness init {flags} --model anthropic/claude-opus-5-6 --base-url {}", mock.url());
    let blocks = |kind| TUTORIAL.split(kind).skip(1).map(|block| block.split_once("```").unwrap().0);
    let repo = Repo::new().at("..").with_env("CHECKOUT", env!("CARGO_MANIFEST_DIR"));
    let printed = repo
        .run("sh", &["-ec", &blocks("```sh\n").collect::<String>().replace("git harness init", &init)])
        .exits(0)
        .stdout;
    for shown in blocks("```text\n").flat_map(str::lines) {
        assert!(printed.contains(shown), "the tutorial shows {shown:?}, but this was printed:\n{printed}");
    }
    let repo = repo.at("units");
    assert!(repo.read("CLAUDE.md").contains(RULE));
    assert_eq!(repo.json(&["probe", "--split", "all"])["metrics"]["mean"], 1.0);
}

#[test]
fn five_past_fixes_go_through_init_tasks_add_and_run() {
    follow("--agent builtin");
}
