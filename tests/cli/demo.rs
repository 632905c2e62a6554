//! `git harness demo`

use crate::support::{Mock, Repo, Response};

#[test]
fn runs_a_round_where_git_was_never_set_up() {
    let outer = Repo::new();
    std::fs::remove_file(outer.home().join(".gitconfig")).unwrap();
    let output = outer.harness(&["demo", "sample"]).exits(0).says("stand-in").says("Adopted agg1");
    let sample = outer.at("sample");
    insta::assert_snapshot!(sample.read("prompt.md"));
    assert_eq!(sample.git(&["status", "--porcelain"]), "");
    let suggested: Vec<_> = output.stdout.lines().filter(|line| line.starts_with("  git ")).collect();
    assert_eq!(suggested.len(), 6);
    for line in suggested {
        sample.run("sh", &["-c", line]).exits(0);
    }
}

#[test]
fn other_data_gives_other_edits() {
    let outer = Repo::new();
    outer.harness(&["demo", "sample"]).exits(0);
    let sample = outer.at("sample");
    let rows: String = (0..30).map(|number| format!("Wasps nest in bike {number},unsafe\n")).collect();
    sample.write("reports.csv", sample.read("reports.csv") + &rows).commit("Label more reports");
    assert_eq!(sample.json(&["run"])["verdict"], "adopted");
    assert!(sample.read("prompt.md").contains("\"wasp\" is `unsafe`"));
}

#[test]
fn takes_a_real_model() {
    let mock = Mock::start(|request| match request.tools().is_empty() {
        true => Response::text(r#"{"label": "routine", "reason": "It reads so."}"#),
        false => Response::text("No change."),
    });
    let demo = Repo::new().json(&["demo", "--model", "openai/mock", "--base-url", &mock.url()]);
    assert_eq!((&demo["verdict"], &demo["stand_in"]), (&"kept".into(), &false.into()));
    assert!(mock.requests()[0].system().starts_with("# Rider reports"));
}

#[test]
fn leaves_an_occupied_folder_alone() {
    let outer = Repo::new();
    outer.write("prompt.md", "mine").harness(&["demo", "."]).exits(2).says("is not empty");
    assert_eq!(outer.read("prompt.md"), "mine");
}
