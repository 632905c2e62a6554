//! A repository that the first release wrote opens whole in every later version.

use std::path::Path;

use serde_json::Value;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Later versions may say more, but nothing less and nothing else.
#[track_caller]
fn assert_within(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => {
            old.iter().for_each(|(key, old)| assert_within(old, &new[key], &format!("{place}.{key}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_within(old, new, &format!("{place}[]")));
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

#[test]
fn format_1_opens_whole_and_takes_another_round() {
    let repo = Repo::new();
    repo.git(&["fetch", "-q", "--update-head-ok", &format!("{FIXTURES}/format-1.bundle"), "refs/*:refs/*"]);
    repo.git(&["reset", "-q", "--hard"]);
    let expected: Value =
        serde_json::from_str(&repo.read(Path::new(FIXTURES).join("format-1.json"))).unwrap();
    for (command, old) in expected.as_object().unwrap() {
        let output = repo.harness(&command.split(' ').chain(["--json"]).collect::<Vec<_>>()).exits(0);
        assert_eq!(output.stderr, "", "{command}");
        assert_within(old, &serde_json::from_str(&output.stdout).unwrap(), command);
    }
    assert_eq!(repo.json(&["run"])["round"], 3);
}
