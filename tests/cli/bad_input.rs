//! Accidents that must end in a clear refusal, and never in a wrong figure, a lost file or a leak.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::*;

const GBK: &[u8] = b"\xB4\xED\xCE\xF3\n";

fn refuses(lab: &Labelling, cause: &str) {
    for command in ["probe", "run"] {
        lab.harness(&[command]).exits(2).says(cause);
    }
    assert!(lab.mock.requests().is_empty());
    lab.harness(&["check"]).exits(2).says(cause);
}

#[test]
fn a_prompt_that_is_not_utf8_is_not_sent_as_nothing() {
    for bytes in [GBK, b"\xFF\xFEh\0i\0"] {
        let lab = Labelling::new();
        lab.write("prompt.md", bytes).commit("Save");
        refuses(&lab, "prompt.md is not UTF-8 text");
    }
}

#[test]
fn a_linked_prompt_needs_its_target_listed() {
    let lab = Labelling::new();
    lab.write("notes/picture.png", GBK);
    symlink("../prompt.md", lab.dir.join("notes/link.md")).unwrap();
    lab.set("harness", "prompt", r#"["notes"]"#).commit("Link");
    refuses(&lab, "list prompt.md under [harness]");
    lab.set("harness", "prompt", r#"["notes", "prompt.md"]"#).harness(&["probe"]).exits(0);
}

#[test]
fn a_prompt_is_not_sent_without_one_of_its_parts() {
    let lab = Labelling::new();
    lab.set("harness", "prompt", r#"["prompt.md", "rulse.md"]"#).commit("Mistype");
    refuses(&lab, "names rulse.md");
}

#[test]
fn brackets_in_a_path_are_also_its_name() {
    let lab = Labelling::new();
    lab.write("app/[id]/{a} b.md", "Urgent: keys\n");
    lab.set("harness", "prompt", r#"["app/[id]/{a} b.md"]"#).commit("Move");
    lab.harness(&["probe"]).exits(0);
    assert_eq!(lab.mock.requests()[0].system().trim(), "Urgent: keys");
}

#[test]
fn a_brief_is_not_garbled() {
    let lab = Labelling::new();
    lab.set("harness", "brief", r#""brief.md""#).write("brief.md", GBK).commit("Brief");
    lab.harness(&["run"]).exits(2).says("brief.md is not UTF-8");
}

#[test]
fn an_analysis_replaces_only_an_analysis() {
    let lab = Labelling::new();
    lab.write("mine.json", "{}");
    for name in ["prompt.md", "mine.json"] {
        let before = lab.read(name);
        lab.harness(&["analyze", "--no-model", "--out", name]).exits(2).says("is not an analysis");
        assert_eq!(lab.read(name), before);
    }
    for _ in 0..2 {
        lab.harness(&["analyze", "--no-model", "--out", "causes.json"]).exits(0);
    }
}

#[test]
fn no_round_starts_in_the_middle_of_a_merge() {
    let lab = Labelling::new();
    lab.git(&["switch", "-c", "other"]);
    lab.write("other.txt", "x").commit("Other");
    lab.git(&["switch", "-"]);
    lab.git(&["merge", "--no-ff", "--no-commit", "other"]);
    lab.harness(&["run"]).exits(2).says("in the middle of a merge");
    assert!(lab.mock.requests().is_empty());
}

#[test]
fn keys_and_control_characters_are_not_printed() {
    let (lab, key) = (Labelling::new(), format!("sk-ant-{}", "a1".repeat(12)));
    lab.write("prompt.md", format!("{key}\n")).commit("A \u{9b}31m title");
    let printed = |args: &[&str], status| {
        let output = lab.harness(args).exits(status);
        output.stdout + &output.stderr
    };
    for args in [&["show", "HEAD"][..], &["show", "HEAD", "--json"], &["log", "--json"]] {
        let text = printed(args, 0);
        assert!(!text.contains(&key) && !text.contains('\u{9b}'), "{text}");
    }
    lab.harness(&["show", "HEAD"]).says("+[key removed]");
    assert!(lab.json(&["log"]).to_string().contains('\u{9b}'));
    lab.set("executor", "api_key", r#""of-no-known-shape""#);
    let text = printed(&["status", "--json"], 2);
    assert!(text.contains("api_key_env") && !text.contains("of-no-known-shape"), "{text}");
    lab.set("executor", "api_key", "").set("executor", "headers", r#""x-api-key: of-no-known-shape""#);
    let text = printed(&["status"], 2);
    assert!(text.contains("a string") && !text.contains("of-no-known-shape"), "{text}");
}

#[test]
fn a_usage_error_is_json_when_asked() {
    let repo = Repo::new();
    let output = repo.harness(&["run", "--nope", "--json"]).exits(2);
    let error: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(error["error"], "unexpected argument '--nope' found");
    assert_eq!(repo.harness(&["run", "--nope"]).exits(2).says("Usage:").stdout, "");
}

#[test]
fn a_signal_ends_a_command_that_never_yields() {
    let lab = Labelling::new();
    // Reading a pipe blocks the one thread as an endless template does, and tells the writer when it has begun.
    let script = "mkfifo pipe; git-harness probe & exec 3>pipe; kill $!; wait $!";
    lab.set("score", "schema", r#""pipe""#);
    lab.run("sh", &["-c", script]).exits(3);
}

#[test]
fn a_runaway_template_is_refused() {
    let lab = Labelling::new();
    let endless =
        r#""{{ text }}{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}""#;
    lab.set("data", "input", endless).harness(&["probe"]).exits(2).says("fuel");
}
