//! The pre-commit hook, through real commits.

use std::os::unix::fs::symlink;

use crate::support::{BINARY, Labelling, Output, PROMPT, Repo};

const BROKEN: &str = "<<<<<<< ours\n";

fn commit_all(repo: &Repo) -> Output {
    repo.run("git", &["commit", "-qam", "Change"])
}

fn hooked() -> Labelling {
    let project = Labelling::new();
    project.write("code.txt", "one\n").commit("Add code");
    project.harness(&["hook", "install"]).exits(0);
    project
}

#[test]
fn it_checks_what_is_staged_and_not_the_working_tree() {
    let project = hooked();
    project.write("prompt.md", BROKEN).write("code.txt", BROKEN).git(&["add", "code.txt"]);
    project.git(&["commit", "-qm", "Other work"]);
    commit_all(&project).exits(1).says("prompt.md:1: [form]");
    project.git(&["add", "prompt.md"]);
    project.write("prompt.md", PROMPT).run("git", &["commit", "-m", "Staged"]).exits(1);
}

#[test]
fn a_person_may_rewrite_but_not_copy_a_case() {
    let project = hooked();
    project.write("prompt.md", "An old rule.\n".repeat(500)).commit("Grow");
    project.write("prompt.md", "Short.\n").write("code.txt", "two\n").commit("Rewrite");
    commit_all(project.write("prompt.md", &Labelling::rows(1)[0].0))
        .exits(1)
        .says("[copy] the words")
        .says("repeat the text of case");
}

#[test]
fn on_a_candidate_branch_all_rules_hold_under_the_bases_config() {
    let project = hooked();
    project.harness(&["propose"]).exits(0);
    project.git(&["worktree", "add", "-q", "../linked", "harness/inv1"]);
    let linked = project.at("../linked");
    commit_all(linked.write("prompt.md", format!("{PROMPT}Urgent: gas\n"))).exits(0);
    linked.write(".harness.toml", project.config().replace("[harness]", "[harness]\neditable = ['**']"));
    commit_all(linked.write("code.txt", "two\n"))
        .exits(1)
        .says("code.txt: [scope]")
        .says(".harness.toml: [scope]");
}

#[test]
fn it_serves_every_harness_in_the_repo() {
    let repo = Repo::new();
    for name in ["a", "deep/b"] {
        let config = format!("[harness]\nprompt = 'p.md'\nprefix = '{name}'\n");
        repo.write(format!("{name}/.harness.toml"), config).write(format!("{name}/p.md"), "Fine.\n");
    }
    repo.write("code.txt", "one\n").commit("Start");
    repo.at("deep/b").harness(&["hook", "install"]).exits(0);
    repo.write("a/p.md", BROKEN).write("deep/b/p.md", BROKEN);
    commit_all(&repo.at("a")).exits(1).says("a/p.md:1:").says("deep/b/p.md:1:");
    repo.git(&["switch", "-qf", "-c", "deep/b/inv1", "--discard-changes"]);
    repo.git(&["restore", "."]);
    commit_all(repo.write("code.txt", "two\n")).exits(1).says("code.txt: [scope]");
}

#[test]
fn it_never_blocks_for_a_fault_of_its_own() {
    let project = hooked();
    project.write("labels.csv", "no,such,columns\n").write("prompt.md", "Fine.\n");
    commit_all(&project).exits(0).says("the data cannot be read");
    commit_all(project.write(".harness.toml", "[broken").write("prompt.md", BROKEN))
        .exits(0)
        .says("not checked");
    let path = std::env::var("PATH").unwrap();
    let others = std::env::split_paths(&path).filter(|folder| !folder.join("git-harness").exists());
    let without_us = project.with_env("PATH", std::env::join_paths(others).unwrap().to_str().unwrap());
    project.write(".harness.toml", project.config()).write("prompt.md", ">>>>>>> theirs\n");
    project.run(BINARY, &["hook", "run"]).exits(0);
    commit_all(&project).exits(1);
    commit_all(&without_us).exits(0);
}

#[test]
fn it_runs_no_command_from_the_config() {
    let project = hooked();
    project.set("harness", "check", &format!("[['touch', {:?}]]", project.outside("ran")));
    commit_all(project.write("prompt.md", "Fine.\n")).exits(0);
    assert!(!project.outside("ran").exists());
}

#[test]
fn a_hook_that_is_there_keeps_working_and_is_restored() {
    for is_link in [false, true] {
        let project = Labelling::new();
        project.git(&["config", "core.hooksPath", "../hooks"]);
        let (hook, body) = (project.outside("hooks/pre-commit"), "echo theirs ran >&2; exit 0");
        if is_link {
            symlink(project.script(project.outside("hooks/real"), body), &hook).unwrap();
        } else {
            project.script(&hook, body);
        }
        let original = project.read(&hook);
        for _ in 0..2 {
            project.harness(&["hook", "install"]).exits(0);
        }
        assert_eq!(project.read(&hook).matches("hook run").count(), 1);
        commit_all(project.write("prompt.md", BROKEN)).exits(1);
        commit_all(project.write("prompt.md", "Fine.\n")).exits(0).says("theirs ran");
        project.harness(&["hook", "uninstall"]).exits(0);
        assert_eq!((project.read(&hook), hook.is_symlink()), (original, is_link));
    }
}

#[test]
fn uninstalling_our_own_hook_leaves_no_file() {
    let project = hooked();
    project.harness(&["hook", "uninstall"]).exits(0);
    assert!(!project.dir.join(".git/hooks/pre-commit").exists());
}

#[test]
fn a_copy_is_caught_after_clean_commits_and_after_the_data_changes() {
    let lab = crate::support::Labelling::new();
    let check = |text: &str| {
        lab.write("prompt.md", format!("{}{text}\n", crate::support::PROMPT)).git(&["add", "prompt.md"]);
        lab.harness(&["check", "--staged"]).status
    };
    let (old, new) = ("Tenant 1002 on floor 2 wrote about flood today", "三号楼的电梯今天早上卡在两层之间");
    assert_eq!([check("Be brief."), check(new), check(old), check("Be brief.")], [0, 0, 1, 0]);
    lab.write("labels.csv", format!("{}{new},urgent\n", lab.read("labels.csv")));
    assert_eq!([check(new), check(new)], [1, 1]);
}

#[test]
fn only_what_an_agent_fills_in_is_a_placeholder() {
    let repo = Repo::new();
    let examples = "Use `{name}` and ${HOME}.\n```js\nlog(`${total}`); <a style={{ color }} />\n```\n";
    let skill = |body: &str| format!("---\nname: ship\ndescription: Ships.\n---\n{body}");
    repo.write("CLAUDE.md", examples)
        .write("skills/ship/SKILL.md", skill(&format!("Ship $ARGUMENTS.\n{examples}")));
    repo.write(".claude/commands/fix.md", "Fix $ARGUMENTS.\n")
        .write("skills/ship/writing.md", "Write $ARGUMENTS.\n");
    repo.harness(&["init"]).exits(0);
    repo.commit("Start");
    repo.harness(&["hook", "install"]).exits(0);
    repo.write("CLAUDE.md", "Be brief.\n").write("skills/ship/SKILL.md", skill("Ship $ARGUMENTS.\n"));
    repo.write("skills/ship/cursor.json", r#"{"hooks": {"sessionStart": [{"command": "true"}]}}"#);
    repo.write("skills/ship/writing.md", "Write, for example, scripts/none.sh and .claude/scripts/none.sh\n")
        .commit("Drop the examples");
    repo.write("skills/ship/SKILL.md", skill("Ship.\n")).write(".claude/commands/fix.md", "Fix it.\n");
    let refused = repo.run("git", &["commit", "-am", "Drop the arguments"]).exits(1);
    refused.says("SKILL.md:5: [placeholder]").says("fix.md:1: [placeholder]");
}
