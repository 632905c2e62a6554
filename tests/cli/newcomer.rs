//! What a new user meets first: the bare command, the help, the skill and the workflows.

use std::fs;

use crate::support::*;

#[test]
fn alone_it_says_where_you_stand_and_the_next_step() {
    let repo = Repo::new();
    repo.at(repo.home()).harness(&[]).exits(0).says("Next: `git harness demo`");
    repo.harness(&[]).exits(0).says("Next: `git harness init`");
    let lab = Labelling::new();
    lab.harness(&[]).exits(0).says("Next: `git harness check`");
    lab.harness(&["diff"]).exits(2).says("adopted no version yet");
    lab.json(&["propose"]);
    lab.harness(&[]).exits(0).says("A run is open, and has no verdict yet").says("Next: `git harness run`");
    lab.harness(&["run"])
        .says("run: round 1 of at most 1")
        .says("agg1: f1 100.00")
        .says("run: the gate (")
        .says(" so far)");
    lab.harness(&[]).exits(0).says("Adopted agg1").says("On 42 held-out cases");
    lab.write("prompt.md", PROMPT).harness(&[]).says("uncommitted changes: prompt.md");
    lab.commit("Start over");
    lab.harness(&[]).says("has changed since the latest run").says("Next: `git harness probe`");
    lab.harness(&["rnu"]).exits(2).says("try '-h'");
}

#[test]
fn a_composer_that_changes_nothing_says_so() {
    let lab = Labelling::new();
    lab.set("round", "compose", "'editor'")
        .editor(r#"[ $HARNESS_ROLE = dom ] && add Rules "Urgent: flood"; echo ok"#);
    lab.harness(&["run", "--k", "1"])
        .exits(0)
        .says("agg1: the composer is asked because every composition is reviewed")
        .says("agg1: no candidate: the composer changed nothing");
}

#[test]
fn a_run_at_work_is_not_offered_to_be_continued() {
    let lab = Labelling::new();
    // An editor looks on from within the run.
    let (seen, dir) = (lab.outside("seen"), &lab.dir);
    let look = format!("cd {dir:?}; {BINARY:?} status; {BINARY:?}");
    lab.set("sandbox", "enabled", "false")
        .editor(&format!("[ $HARNESS_ROLE = dom ] && ({look}) > {seen:?}; echo ok"));
    lab.harness(&["run", "--k", "1"]).exits(0);
    let seen = lab.read(seen);
    assert_eq!(seen.matches("it is running now: `git harness run`, process ").count(), 2, "{seen}");
}

#[test]
fn init_names_the_command_that_gets_an_agent_its_tasks() {
    let repo = Repo::new();
    let init = || repo.harness(&["init", "--agent", "claude", "--force"]).exits(0);
    init().says("Next: `git harness tasks mine`");
    repo.write("skills/sum/SKILL.md", "---\nname: sum\ndescription: Adds.\n---\nAdd up.\n");
    let evals =
        r#"{"skill_name": "sum", "evals": [{"id": 1, "prompt": "Add 1 and 2", "expected_output": "3"}]}"#;
    repo.write("skills/sum/evals/evals.json", evals);
    init().says("Next: `git harness tasks import skills/sum`");
    repo.json(&["tasks", "import", "skills/sum"]);
    init().says("Next: `git harness check`");
}

#[test]
fn the_help_groups_every_command_and_starts_with_five() {
    let repo = Repo::new();
    let help = repo.harness(&["-h"]).exits(0).stdout;
    let first = help.split("Start here:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names: Vec<_> = first.lines().filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(names, ["demo", "init", "check", "run", "status"]);
    let reference = repo.harness(&["man", "--markdown"]).stdout;
    for command in
        reference.lines().filter_map(|line| line.strip_prefix("## ")).filter(|name| !name.contains(' '))
    {
        assert!(help.contains(&format!("\n  {command} ")), "{command}");
    }
}

#[test]
fn init_takes_the_demos_model_and_offers_a_skill_whose_commands_exist() {
    let repo = Repo::new();
    repo.write("prompt.md", PROMPT).write("labels.csv", Labelling::csv(12));
    let init = ["init", "--prompt", "prompt.md", "--data", "labels.csv", "--model", "demo/stand-in"];
    repo.harness(&init).exits(0).says("`git harness skill`");
    repo.harness(&["skill"]).exits(0);
    let path = repo.home().join(".claude/skills/git-harness/SKILL.md");
    let skill = repo.read(&path);
    let commands = regex::Regex::new("`git harness ([^`]+)`").unwrap();
    for command in commands.captures_iter(&skill) {
        repo.harness(&command[1].split(' ').chain(["-h"]).collect::<Vec<_>>()).exits(0);
    }
    repo.write(&path, "My own.").harness(&["skill"]).exits(2).says("--force");
    assert_eq!(repo.read(&path), "My own.");
}

#[test]
fn the_workflow_installs_from_where_this_program_came() {
    let lab = Labelling::new();
    let program = lab.outside("cargo/bin/git-harness");
    let source = "git+https://ann:secret@example.com/tools/harness?branch=main#0a1b2c";
    let package = format!("git-harness {} ({source})", env!("CARGO_PKG_VERSION"));
    lab.write(
        lab.outside("cargo/.crates2.json"),
        serde_json::json!({ "installs": { package: {} } }).to_string(),
    );
    fs::create_dir(program.parent().unwrap()).unwrap();
    // By another process: a file that this one had open for writing could not be run while other tests fork.
    lab.run("cp", &[BINARY, program.to_str().unwrap()]).exits(0);
    assert!(!lab.run(program.to_str().unwrap(), &["init", "--ci"]).exits(0).stdout.contains("SOURCE"));
    let workflow = lab.read(".github/workflows/harness.yml");
    assert!(
        workflow.contains(r#"SOURCE: "https://example.com/tools/harness""#)
            && workflow.contains(r#"COMMIT: "0a1b2c""#)
    );
}

#[test]
#[ignore = "needs actionlint"]
fn the_release_workflow_is_valid() {
    Repo::new()
        .run("actionlint", &[concat!(env!("CARGO_MANIFEST_DIR"), "/.github/workflows/release.yml")])
        .exits(0);
}
