//! `check`: the whole set-up, what is staged, and a revision.

use crate::support::{Labelling, PROMPT, Repo, Response};

#[test]
fn it_shows_the_data_and_one_call() {
    let project = Labelling::new();
    let first = &Labelling::rows(1)[0].0;
    project.write(
        "labels.csv",
        format!("Reports\n{}No label,\n{first},routine\nA typo,urgnet\n", Labelling::csv(120)),
    );
    let output = project.harness(&["check"]).exits(0).stdout;
    let output =
        output.replace(&project.mock.url(), "URL").replace(project.outside("").to_str().unwrap(), "");
    insta::assert_snapshot!(output);
    project.harness(&["check", "--no-call"]).exits(0);
    assert_eq!(project.mock.requests().len(), 5);
}

#[test]
fn every_problem_comes_with_its_fix() {
    let project = Labelling::new();
    project.set("data", "label", "'kind'").set("editor", "command", "").set("editor", "model", "'nobody/m'");
    let output = project.harness(&["check", "--json"]).exits(2);
    let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    let problems = report["problems"].as_array().unwrap();
    assert_eq!(problems.len(), 2, "{problems:?}");
    assert!(problems.iter().all(|problem| problem["fix"].is_string()));
}

#[test]
fn it_tries_the_endpoint_and_the_parser() {
    let refusing =
        Labelling::with(Repo::new(), |_| Response::status(401, r#"{"error": {"message": "bad key"}}"#));
    assert_ne!(refusing.harness(&["check"]).says("bad key").status, 0);
    let project = Labelling::new();
    project.set("score", "answer", "").harness(&["check"]).exits(0).says("after a repair").says("$.label");
}

#[test]
fn it_is_ready_only_when_the_replies_can_be_scored() {
    let mumbling = |every: usize| {
        Labelling::with(Repo::new(), move |request| match request.number % every {
            0 => Response::text("Hard to say."),
            _ => Labelling::answer(request),
        })
    };
    let never = mumbling(1).harness(&["check"]).exits(2).says("5 of 5 replies cannot be scored");
    let once = mumbling(5).harness(&["check"]).exits(0).says("Hard to say.").says("Tried 5 cases: 4 scored");
    let unasked = mumbling(1).harness(&["check", "--no-call"]).exits(0);
    assert!([never, once, unasked].iter().all(|output| !output.stdout.contains("Ready")));
}

#[test]
fn it_finds_what_the_editor_lacks_before_a_round_does() {
    let project = Labelling::new();
    project
        .set("editor", "command", "['no-such-editor']")
        .harness(&["check"])
        .exits(2)
        .says("no-such-editor, cannot be run");
    project.set("editor", "command", "").set("editor", "api_key_env", "'EDITOR_KEY'");
    project.harness(&["check"]).exits(2).says("EDITOR_KEY is not set");
    project.harness(&["check", "--no-call"]).exits(0);
}

#[test]
fn it_warns_of_what_would_mislead() {
    let project = Labelling::new();
    project
        .write("labels.csv", Labelling::csv(4))
        .write("skills/a/SKILL.md", "---\nname: a\ndescription: b\n---\n");
    project.set("harness", "skills", "'skills'").set("harness", "protect", "'Samples'").commit("More");
    let output = project.harness(&["check"]).exits(0);
    output.says("no gain can be proven").says("a plain model cannot use skills").says("protects nothing");
}

#[test]
fn the_working_tree_the_index_and_a_revision_are_held_to_the_rules() {
    let project = Labelling::new();
    project.write("prompt.md", format!("{PROMPT}<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"));
    project.harness(&["check", "--no-call"]).exits(1).says("conflict marker");
    project.harness(&["check", "--staged"]).exits(0);
    project.git(&["add", "prompt.md"]);
    project.harness(&["check", "--staged"]).exits(1).says("prompt.md:12");
    project.commit("Oops");
    project.harness(&["check", "HEAD"]).exits(1).says("conflict marker");
    project.harness(&["check", "HEAD~"]).exits(0);
    assert!(project.mock.requests().is_empty());
}

#[test]
fn a_candidate_cannot_change_the_scorers_files() {
    let project = Labelling::new();
    project.write("reply.json", r#"{"required": ["label"]}"#);
    project.set("score", "schema", "'reply.json'");
    project.set("harness", "editable", "['*']").commit("Add a schema");
    project.harness(&["propose"]).exits(0);
    project.harness(&["check", "inv1"]).exits(0);
    project.git(&["switch", "-q", "harness/inv1"]);
    project.write("reply.json", "{}").commit("Loosen the schema");
    project.git(&["switch", "-q", "main"]);
    project.harness(&["check", "inv1"]).exits(1).says("reply.json: [scope]");
}
