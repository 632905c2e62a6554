//! `ablate`, `blame` and suspect labels.

use serde_json::{Value, json};

use crate::support::{Labelling, PROMPT, Repo, Response};

fn on_branch(repo: &Repo, branch: &str, path: &str, text: &str) {
    repo.git(&["switch", "-qc", branch]);
    repo.write(path, text).commit("Add rules");
    repo.git(&["switch", "-q", "main"]);
}

fn findings(ablated: &Value) -> Vec<(&str, &str)> {
    let edits = ablated["edits"].as_array().unwrap();
    edits
        .iter()
        .map(|edit| (edit["diff"].as_str().unwrap().trim(), edit["finding"].as_str().unwrap()))
        .collect()
}

/// The blame of the line that holds `text`.
fn blamed(repo: &Repo, text: &str) -> Value {
    let blame = repo.json(&["blame", "prompt.md"]);
    blame["lines"].as_array().unwrap().iter().find(|line| line["text"] == text).unwrap().clone()
}

#[test]
fn ablate_finds_the_harmful_rule_and_drops_it() {
    let lab = Labelling::new();
    let rules = "Urgent: flood\nUrgent: paint\nUrgent: smoke\nUrgent: zebra\n";
    on_branch(&lab, "mine", "prompt.md", &format!("{PROMPT}{rules}"));
    let output = lab.harness(&["ablate", "mine", "--apply"]).exits(0);
    let base = lab.git(&["rev-parse", "--short=7", "HEAD"]);
    insta::assert_snapshot!(output.stdout.replace(&base, "BASE"));
    assert_eq!(
        lab.git(&["show", "harness/ablate1:prompt.md"]),
        format!("{PROMPT}{}", rules.replace("Urgent: paint\n", "")).trim()
    );
    // No edit changes the answer to these, so only the two versions themselves were run on them.
    let unmoved = lab.mock.requests().into_iter().filter(|request| request.user().contains("keys"));
    assert_eq!(unmoved.map(|request| request.system()).collect::<std::collections::BTreeSet<_>>().len(), 2);
    assert_eq!(lab.json(&["adopt", "harness/ablate1"])["verdict"], "adopted");
    assert_eq!(blamed(&lab, "Urgent: flood")["effects"][0]["finding"], "helps");
    lab.harness(&["ablate", "HEAD", "--base", "HEAD"]).exits(2).says("same harness");
}

#[test]
fn a_line_inside_a_changed_block_gets_no_effect_of_its_own() {
    let lab = Labelling::new();
    lab.write("prompt.md", format!("{PROMPT}\n```json\n{{}}\n```\n")).commit("Add an example");
    lab.write("prompt.md", format!("{PROMPT}\n{{}}\n")).commit("Take its fence off");
    lab.harness(&["ablate", "HEAD"]).exits(0);
    assert_eq!(blamed(&lab, "{}")["effects"], json!([]));
}

#[test]
fn ablate_splits_chinese_prose_and_blames_no_edit_for_noise() {
    let lab = Labelling::with(Repo::new(), |request| {
        let (prompt, text) = (request.system(), request.user());
        let rules = [("进水", "flood"), ("冒烟", "smoke"), ("刷漆", "paint")];
        let by_rule = rules.iter().any(|(rule, word)| prompt.contains(rule) && text.contains(word));
        // One exact prompt happens to tip these over.
        let by_chance = text.contains("parking")
            && prompt.contains("进水的报告要立即处理。刷漆也算紧急情况。冒烟")
            && !prompt.contains("\n\n\n");
        Response::text(
            json!({ "label": if by_rule || by_chance { "urgent" } else { "routine" } }).to_string(),
        )
    });
    let prose = format!("# 分诊\n\n{}", "请先通读住户的报告，再作判断。".repeat(12));
    lab.write("prompt.md", &prose).commit("Translate");
    on_branch(
        &lab,
        "mine",
        "prompt.md",
        &format!("{prose}进水的报告要立即处理。刷漆也算紧急情况。冒烟说明可能起火。"),
    );
    let ablated = lab.json(&["ablate", "mine", "--calls", "1000"]);
    let mut found = findings(&ablated);
    found[1..].sort();
    assert_eq!(
        found,
        [
            ("+刷漆也算紧急情况。", "harms"),
            ("+冒烟说明可能起火。", "helps"),
            ("+进水的报告要立即处理。", "helps")
        ]
    );
    assert!(
        ablated["unstable"].as_u64() > Some(3) && ablated["edits"][1]["broken"] == json!([]),
        "{ablated}"
    );
}

#[test]
fn blame_names_the_editor_however_the_winner_was_merged() {
    for way in ["adopt", "squash", "pick"] {
        let lab = Labelling::new();
        if way == "pick" {
            lab.editor(r#"[ $HARNESS_ROLE != dom ] || { add Rules "Urgent: smoke"; echo "Signs of burning were missed."; }"#);
        }
        let run = lab.json(&["run", "--no-adopt"]);
        lab.write("notes.txt", "Unrelated.").commit("Other work");
        match way {
            "adopt" => drop(lab.harness(&["adopt"]).exits(0)),
            "pick" => drop(lab.git(&["cherry-pick", "harness/dom1"])),
            _ => {
                lab.git(&["merge", "-q", "--squash", "harness/agg1"]);
                lab.commit("Improve the prompt");
            }
        }
        lab.git(&["branch", "-qD", "harness/dom1"]);
        let line = blamed(&lab, "Urgent: smoke");
        assert_eq!((&line["editor"], &line["round"]), (&json!("dom1"), &json!(1)), "{way}: {line}");
        assert_eq!(line["reason"], "Signs of burning were missed.");
        assert!(
            (line["adoption"]["gain"].as_f64().unwrap() - run["holdout"]["gain"].as_f64().unwrap()).abs()
                < 1e-3
        );
        assert_eq!(blamed(&lab, "Urgent: fire")["editor"], Value::Null);
    }
}

#[test]
fn blame_reads_like_gits_and_needs_no_notes() {
    let lab = Labelling::new();
    lab.harness(&["run"]).exits(0);
    lab.git(&["clone", "-q", ".", "../clone"]);
    let clone = lab.at("../clone");
    clone.write("prompt.md", clone.read("prompt.md") + "Urgent: gas\n").commit("Gas leaks are urgent");
    clone.write("prompt.md", clone.read("prompt.md") + "Urgent: ice\n");
    insta::with_settings!({ filters => [(r"\b[0-9a-f]{7}\b", "COMMIT"), (r"\d{4}-\d\d-\d\d", "DATE")] }, {
        insta::assert_snapshot!(clone.harness(&["blame", "prompt.md"]).exits(0).stdout);
    });
    clone.write("new.md", "").harness(&["blame", "new.md"]).exits(2).says("not a file of HEAD");
}

#[test]
fn blame_finds_where_a_case_began_to_fail() {
    let lab = Labelling::new();
    let (mut prompt, mut culprit) = (PROMPT.to_owned(), String::new());
    for number in 0..16 {
        prompt += &if number == 5 { "Urgent: paint\n".into() } else { format!("Urgent: word{number}\n") };
        let commit = lab.write("prompt.md", &prompt).commit(&format!("Edit {number}"));
        culprit = if number == 5 { commit } else { culprit };
    }
    lab.write(
        "labels.csv",
        "id,text,label\np,about paint,routine\nf,about fire,urgent\ns,about smoke,urgent\n",
    );
    lab.set("data", "id", r#""id""#);
    let found = lab.json(&["blame", "--case", "p"]);
    assert_eq!((&found["first_bad"]["commit"], &found["versions"]), (&json!(culprit), &json!(17)));
    assert!(lab.mock.requests().len() <= 8 && found["diff"].as_str().unwrap().contains("+Urgent: paint"));
    lab.harness(&["blame", "--case", "f"]).exits(0).says("does not fail");
    lab.harness(&["blame", "--case", "s"]).exits(0).says("fails on every version");
    lab.harness(&["blame", "--case", "x"]).exits(2).says("no case has the id");
}

#[test]
fn suspects_are_the_wrong_training_labels_in_an_inert_csv() {
    let lab = Labelling::new();
    let flipped: String = (0..10).map(|number| format!("=2+{number} fire,routine\n")).collect();
    lab.write("labels.csv", Labelling::csv(120) + &flipped).commit("More labels");
    lab.harness(&["probe"]).exits(0);
    let trained = lab.mock.requests().iter().filter(|request| request.user().starts_with('=')).count();
    lab.harness(&["run"]).exits(0);
    let calls = lab.mock.requests().len();
    let csv = lab.harness(&["show", "--suspects"]).exits(0).stdout;
    assert!((1..10).contains(&trained) && csv.lines().count() == 1 + trained, "{csv}");
    assert!(
        csv.lines().skip(1).all(|line| line.contains(r#","'=2+"#)
            && line.ends_with(r#""routine","urgent","It mentions fire.","4""#)),
        "{csv}"
    );
    assert_eq!(lab.mock.requests().len(), calls);
}
