//! `trim`, and `ablate` on a skills folder.

use serde_json::json;

use crate::support::{Labelling, PROMPT, Repo, Response};

fn filler(lines: usize) -> String {
    (0..lines).map(|number| format!("- Remember house custom number {number} when you read.\n")).collect()
}

#[test]
fn trims_filler_and_duplicates_but_no_rule_or_protected_text() {
    let lab = Labelling::new();
    let rules =
        "Urgent: flood\nAlways read the whole report.\nUrgent: smoke\nAlways read the whole report!\n";
    let prompt = format!(
        "{PROMPT}{rules}\n## Customs\n\n{}\n## Examples\n\nA dripping tap is routine.\n",
        filler(300)
    );
    lab.set("harness", "protect", r#"["Examples"]"#).set(
        "executor",
        "price",
        "{ input = 2.0, output = 8.0 }",
    );
    let head = lab.write("prompt.md", prompt).commit("Grow");
    insta::assert_snapshot!(lab.harness(&["trim"]).exits(0).stdout);
    assert_eq!(lab.git(&["rev-parse", "HEAD"]), head);
    let kept = format!(
        "{PROMPT}{}\n## Examples\n\nA dripping tap is routine.",
        rules.replace("Always read the whole report!\n", "")
    );
    assert_eq!(lab.git(&["show", "harness/trim1:prompt.md"]), kept);
    let calls = lab.mock.requests().len();
    assert_eq!(lab.json(&["trim"])["branch"], "harness/trim1");
    assert_eq!(lab.mock.requests().len(), calls);
    assert_eq!(lab.json(&["adopt", "trim1"])["verdict"], "adopted");
}

#[test]
fn trims_chinese_prose_by_the_sentence() {
    let lab = Labelling::with(Repo::new(), |request| {
        let rules = [("起火", "fire"), ("进水", "flood"), ("冒烟", "smoke")];
        let urgent =
            rules.iter().any(|(rule, word)| request.system().contains(rule) && request.user().contains(word));
        Response::text(json!({ "label": if urgent { "urgent" } else { "routine" } }).to_string())
    });
    let padding = |from: usize| {
        (from..from + 10)
            .map(|number| format!("本楼第{number}条惯例沿用多年，仅供参考。"))
            .collect::<String>()
    };
    let prompt = format!(
        "你负责分诊。\n一、背景\n{}\n二、规则\n{}起火最紧急。{}进水也紧急。冒烟同理。\n",
        padding(0),
        padding(10),
        padding(20)
    );
    lab.write("prompt.md", prompt).commit("Translate");
    assert_eq!(lab.json(&["trim"])["verdict"], "review");
    assert_eq!(
        lab.git(&["show", "harness/trim1:prompt.md"]),
        "你负责分诊。\n二、规则\n起火最紧急。进水也紧急。冒烟同理。"
    );
}

#[test]
fn a_rule_that_no_case_needs_stays_if_it_is_worded_like_those_that_one_does() {
    let lab = Labelling::with(Repo::new(), |request| {
        let applies = |word: &&str| request.system().contains(word) && request.user().contains(word);
        let urgent = ["fire", "flood", "smoke"].iter().any(applies);
        Response::text(json!({ "label": if urgent { "urgent" } else { "routine" } }).to_string())
    });
    let rules =
        ["fire", "flood", "asbestos", "smoke"].map(|word| format!("- 凡提到 {word} 的，一律加急处理。\n"));
    let customs: Vec<String> = filler(200).split_inclusive('\n').map(String::from).collect();
    let mixed = customs.chunks(50).zip(&rules).map(|(customs, rule)| customs.concat() + rule);
    lab.write("prompt.md", format!("Label the report.\n{}", mixed.collect::<String>())).commit("Grow");
    assert_eq!(lab.json(&["trim"])["verdict"], "review");
    let trimmed = lab.git(&["show", "harness/trim1:prompt.md"]);
    assert!(trimmed.contains("asbestos") && trimmed.lines().count() < 20, "{trimmed}");
}

#[test]
fn a_candidate_that_loses_held_out_cases_is_withdrawn() {
    let lab = Labelling::new();
    let header = "text,label,split\n".to_owned();
    let row = |(text, label): &(String, &str)| {
        format!(
            "{text},{label},{}\n",
            if text.contains("smoke") || text.contains("keys") { "test" } else { "train" }
        )
    };
    lab.write("labels.csv", Labelling::rows(60).iter().map(row).fold(header, |csv, row| csv + &row));
    lab.set("data", "holdout_column", r#""split""#);
    lab.write("prompt.md", format!("{PROMPT}Urgent: smoke\n"))
        .commit("Add a rule that only held-out cases need");
    let trimmed = lab.json(&["trim"]);
    assert_eq!((&trimmed["verdict"], &trimmed["branch"]), (&json!("kept"), &json!(null)), "{trimmed}");
    assert!(trimmed["reason"].as_str().unwrap().contains("withdrawn"));
    assert_eq!(lab.git(&["branch", "--list", "harness/*"]), "");
}

#[test]
fn answers_that_flip_by_chance_neither_keep_filler_nor_withdraw_the_candidate() {
    let lab = Labelling::with(Repo::new(), |request| {
        // One exact prompt happens to tip these over.
        match request.system().trim() == PROMPT.trim() && request.user().contains("keys") {
            true => Response::text(json!({ "label": "urgent" }).to_string()),
            false => Labelling::answer(request),
        }
    });
    lab.write("prompt.md", format!("{PROMPT}\n## Customs\n\n{}", filler(300))).commit("Grow");
    lab.harness(&["trim"]).exits(0).says("did not show in a second run");
    assert_eq!(lab.git(&["show", "harness/trim1:prompt.md"]), PROMPT.trim());
    assert_eq!(lab.json(&["adopt", "trim1"])["verdict"], "adopted");
}

fn skill(name: &str, rule: &str) -> String {
    format!("---\nname: {name}\ndescription: Reports about {name}.\n---\n{rule}\n")
}

#[test]
fn skills_are_ablated_and_trimmed_whole() {
    // An agent that loads the skill named in the report, if there is one, and answers as it says.
    let lab = Labelling::with(Repo::new(), |request| {
        let word = request.users()[0].split(' ').nth_back(1).unwrap().to_owned();
        match request.tool_results().last() {
            None if request.body.contains(&format!("Reports about {word}")) => {
                Response::tool_call("skill", json!({ "name": word }))
            }
            loaded => {
                let urgent = loaded.is_some_and(|skill| skill.contains("It is urgent"));
                Response::text(json!({ "label": if urgent { "urgent" } else { "routine" } }).to_string())
            }
        }
    });
    lab.set("executor", "agent", r#""builtin""#).set("harness", "skills", r#""skills""#);
    lab.set("data", "holdout", "0.1").write("labels.csv", Labelling::csv(48));
    lab.write("skills/fire/SKILL.md", skill("fire", "It is urgent.")).commit("Use skills");
    for name in ["paint", "zebra"] {
        lab.write(format!("skills/{name}/SKILL.md"), skill(name, "It is urgent."));
    }
    lab.write("skills/zebra/stripes.txt", "Many.").commit("More skills");
    let worst = lab.json(&["ablate", "HEAD"])["edits"][0].clone();
    assert_eq!((&worst["path"], &worst["finding"]), (&json!("skills/paint/SKILL.md"), &json!("harms")));
    let trimmed = lab.json(&["trim"]);
    let unloaded =
        trimmed["removed"].as_array().unwrap().iter().filter(|removed| removed["why"] == "never_loaded");
    assert_eq!(unloaded.map(|removed| &removed["path"]).collect::<Vec<_>>(), ["skills/zebra"]);
    assert_eq!(lab.git(&["ls-tree", "-r", "--name-only", "harness/trim1", "skills"]), "skills/fire/SKILL.md");
}
