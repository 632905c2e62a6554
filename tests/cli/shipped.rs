//! What ships beside the program agrees with it.

use std::{fs, path::Path};

use crate::support::*;

fn shipped(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[test]
fn the_references_are_current() {
    let pages = [
        ("docs/commands.md", &["man", "--markdown"][..]),
        ("docs/config.md", &["schema", "--markdown"]),
        ("docs/harness.schema.json", &["schema"]),
    ];
    for (path, args) in pages {
        let current = Repo::new().harness(args).exits(0).stdout;
        assert!(shipped(path) == current, "run `cargo run -- {} > {path}`", args.join(" "));
    }
}

#[test]
fn the_example_config_meets_the_schema_and_loads_with_its_comments_taken_off() {
    let example = shipped(".harness.toml.example");
    let all_keys = regex::Regex::new(r"(?m)^# (\w+ = )").unwrap().replace_all(&example, "$1").into_owned();
    let schema = jsonschema::validator_for(&Repo::new().json(&["schema"])).unwrap();
    for config in [example, all_keys] {
        schema.validate(&toml::from_str(&config).unwrap()).unwrap();
        let repo = Repo::new();
        repo.write(".harness.toml", config).write("prompt.md", PROMPT).commit("Start");
        repo.harness(&["status"]).exits(0);
    }
    assert!(!schema.is_valid(&serde_json::json!({ "harness": { "promt": "prompt.md" } })));
}

#[test]
fn man_pages_and_completions_cover_the_commands() {
    let repo = Repo::new();
    repo.harness(&["man", "pages"]).exits(0);
    assert!(repo.read("pages/man1/git-harness.1").contains("propose"));
    assert!(repo.read("pages/man1/git-harness-run.1").contains(r"no\-adopt"));
    for shell in ["bash", "zsh", "fish"] {
        repo.harness(&["completions", shell]).exits(0).says("no-adopt");
    }
}

#[test]
fn errors_have_a_status_a_next_step_and_a_json_form() {
    let repo = Repo::new();
    let output = repo.harness(&["status", "--json"]).exits(2).says("git harness init");
    assert!(serde_json::from_str::<serde_json::Value>(&output.stdout).unwrap()["error"].is_string());
    repo.write(".harness.toml", "[harness]\npromt = 'p.md'\n")
        .harness(&["status"])
        .exits(2)
        .says("line 2")
        .says("prompt");
}
