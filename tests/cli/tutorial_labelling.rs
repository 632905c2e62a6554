//! Runs the commands of docs/tutorial-labelling.md, with a scripted model in place of a hosted one.

use serde_json::json;

use crate::support::{Mock, Repo, Request, Response};

const TUTORIAL: &str = include_str!("../../docs/tutorial-labelling.md");
const RULE: &str = "- 引导顾客去「微信」等平台之外交易，或用「返现」换评价：违规。\n";

/// It flags the words that the prompt puts in 「」, and now and then copies the fence of the prompt's example.
fn label(request: &Request) -> Response {
    let (prompt, input) = (request.system(), request.user());
    let words: Vec<&str> =
        prompt.split('「').skip(1).filter_map(|rest| Some(rest.split_once('」')?.0)).collect();
    let item = |line: &str| match words.iter().find(|word| line.contains(*word)) {
        Some(word) => json!({ "label": "违规", "reason": format!("含有{word}") }),
        None => json!({ "label": "合规", "reason": "未触犯规则" }),
    };
    let items: Vec<_> =
        input.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit())).map(item).collect();
    let fenced = prompt.contains("```") && items.len() > 2;
    let reply = json!({ "items": items });
    Response::text(if fenced { format!("```json\n{reply}\n```") } else { reply.to_string() })
}

fn edit(request: &Request) -> Response {
    let replace = |old: &str, new: &str| json!({ "path": "prompt.md", "old": old, "new": new });
    match request.user() {
        _ if !request.tool_results().is_empty() => Response::text("Done."),
        mission if mission.contains("You own **how") => {
            Response::tool_call("replace", replace("```json\n", "")).and_call("replace", replace("\n```", ""))
        }
        mission if mission.contains("You own **what") => {
            Response::tool_call("replace", replace("- 其余", &format!("{RULE}- 其余")))
        }
        _ => Response::text("Both edits help."),
    }
}

#[test]
fn the_tutorial_ends_in_an_adoption() {
    let mock = Mock::start(|request| {
        if request.system().starts_with("# 客服质检") { label(request) } else { edit(request) }
    });
    let repo = Repo::new();
    let blocks = TUTORIAL.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let script = blocks
        .collect::<String>()
        .replace("openai/gpt-6-luna", &format!("openai/stand-in --base-url {}", mock.url()));
    let shell = repo.at("..").with_env("CHECKOUT", env!("CARGO_MANIFEST_DIR"));
    let printed = shell.run("sh", &["-ec", &script]).exits(0).stdout;
    for shown in
        TUTORIAL.split("```text\n").skip(1).flat_map(|block| block.split_once("```").unwrap().0.lines())
    {
        assert!(
            printed.contains(shown.trim_end()),
            "the tutorial shows {shown:?}, but this was printed:\n{printed}"
        );
    }
    let repo = repo.at("../chat-review");
    assert!(repo.read("prompt.md").contains(RULE) && !repo.read("prompt.md").contains("```"));
    assert_eq!(repo.json(&["probe", "--split", "all"])["metrics"]["f1"], 1.0);
}
