//! Scorers of the user's own, and what the figures guard against.

use serde_json::{Value, json};

use crate::support::{Labelling, Mock, Repo, Response};

/// Twelve rows, of which the model gets eight right; `[score]` has only these settings.
fn scored_by(settings: &[(&str, &str)]) -> Labelling {
    let project = Labelling::new();
    project.write("labels.csv", Labelling::csv(12));
    for (key, value) in ["answer", "reason", "metric", "positive"].map(|key| (key, "")).iter().chain(settings)
    {
        project.set("score", key, value);
    }
    project
}

fn probe(project: &Repo) -> Value {
    project.json(&["probe", "--split", "all"])
}

#[test]
fn a_model_and_a_label_are_all_the_config_that_it_takes() {
    let (repo, mock) = (
        Repo::new(),
        Mock::start(|request| {
            Response::text(if request.user().contains("fire") { "Urgent" } else { "routine" })
        }),
    );
    let config = format!(
        "harness.prompt = 'p.md'\ndata.path = 'd.csv'\n[executor]\nmodel = 'openai/m'\nbase_url = '{}'",
        mock.url()
    );
    repo.write("p.md", "Label.")
        .write("d.csv", Labelling::csv(12))
        .write(".harness.toml", config)
        .commit("Start");
    assert_eq!(probe(&repo)["metrics"]["accuracy"], 8.0 / 12.0);
}

#[test]
fn garbling_the_false_alarms_raises_f1_but_is_not_adopted() {
    let project = Labelling::with(Repo::new(), |request| {
        let (text, careful) = (request.user(), request.system().contains("Be careful"));
        match (text.contains("paint"), text.contains("keys") || text.contains("parking")) {
            (true, _) if careful => Response::text("I would rather not say."),
            (_, true) => Response::text(r#"{"label": "routine"}"#),
            _ => Response::text(r#"{"label": "urgent"}"#),
        }
    });
    project.editor("[ $HARNESS_ROLE = inv ] && add Output 'Be careful.'; echo 'Fewer alarms.'");
    let head = project.git(&["rev-parse", "HEAD"]);
    assert_eq!(project.json(&["run"])["verdict"], "kept");
    assert_eq!(project.json(&["probe", "inv1"])["metrics"]["f1"], 1.0);
    assert_eq!(project.git(&["rev-parse", "HEAD"]), head);
}

#[test]
fn a_teams_parser_feeds_f1_and_changing_it_calls_no_model() {
    let project = scored_by(&[("command", "['sh', 'parse.sh']"), ("positive", "'urgent'")]);
    project.write("parse.sh", r#"echo reading; grep -q mentions && echo '{"labels": ["urgent"]}' || echo '{"labels": ["routine"]}'"#);
    assert_eq!(probe(&project)["metrics"]["f1"], 0.5);
    project
        .write("parse.sh", r#"grep -q mentions && echo '{"labels": "urgent"}' || echo '{"labels": null}'"#);
    assert_eq!(probe(&project)["unparsed"], 10);
    assert_eq!(project.mock.requests().len(), 12);

    project.write("parse.sh", "echo 0.5").harness(&["probe"]).exits(2).says("needs the predicted labels");
    project.write("parse.sh", "echo fine").harness(&["probe"]).exits(2).says("is not JSON");
    project.write("parse.sh", "echo broken >&2; exit 1").harness(&["probe"]).exits(3).says("broken");
}

#[test]
fn a_commands_score_and_feedback_reach_the_editors() {
    let project = scored_by(&[("command", "['sh', 'score.sh']")]);
    project.write("score.sh", r#"echo '{"score": 0.25, "feedback": "Too terse."}'"#).commit("Score");
    assert_eq!(probe(&project)["metrics"], json!({ "mean": 0.25 }));
    project.editor("grep -q 'Too terse' && add Output \"Say more, $HARNESS_ROLE.\"; echo ok");
    project.harness(&["propose"]).exits(0);
    assert!(project.git(&["show", "harness/inv1:prompt.md"]).contains("Say more"));
}

#[test]
fn a_judge_grades_by_the_rubric_once_and_a_mute_one_is_an_outage() {
    let judge = Mock::start(|request| match request.user() {
        asked if asked.contains("Say nothing") => Response::text("Hmm."),
        asked => {
            Response::text(format!("So: {}", json!({ "score": u8::from(asked.contains("It mentions")) })))
        }
    });
    let model = format!("{{ model = 'openai/judge', base_url = '{}' }}", judge.url());
    let project = scored_by(&[("rubric", "'rubric.md'"), ("judge", &model)]);
    project.write("rubric.md", "It must cite a word.");
    assert_eq!(
        [probe(&project), probe(&project)].map(|probe| probe["metrics"]["mean"].clone()),
        [2.0 / 12.0; 2]
    );
    assert_eq!(judge.requests().len(), 12);
    assert!(judge.requests()[0].user().contains("It must cite a word."));
    project.write("rubric.md", "Say nothing.").harness(&["probe"]).exits(3).says("no verdict");
}

#[test]
fn an_editor_command_judges_where_no_model_is_named() {
    let project = scored_by(&[("rubric", "'rubric.md'")]);
    project.write("rubric.md", "Be fair.");
    project.editor(r#"[ $HARNESS_ROLE = select ] && grep -q 'Be fair' && echo '{"score": 0.75}'"#);
    assert_eq!(probe(&project)["metrics"]["mean"], 0.75);
}

#[test]
fn a_schema_re_scores_the_stored_replies() {
    let project = scored_by(&[("answer", "'$.label'")]);
    assert_eq!(probe(&project)["unparsed"], 0);
    project.write("reply.json", r#"{"properties": {"reason": {"maxLength": 20}}}"#);
    project.set("score", "schema", "'reply.json'");
    assert_eq!(probe(&project)["unparsed_by_cause"], json!({ "schema": 10 }));
    assert_eq!(project.mock.requests().len(), 12);
}

#[test]
fn repeats_are_new_calls_and_make_one_record() {
    let project = Labelling::with(Repo::new(), |request| {
        Response::text(json!({ "label": (["urgent", "routine"][request.number % 2]) }).to_string())
    });
    project.write("labels.csv", "text,label\nfire,urgent\n");
    project.set("score", "classes", "'routine'").set("score", "repeats", "4");
    let [first, again] = [probe(&project), probe(&project)];
    assert_eq!((&first["rows"], &first["metrics"]["recall"]), (&json!(1), &json!(0.5)));
    assert_eq!((&again["metrics"], project.mock.requests().len()), (&first["metrics"], 4));
}

#[test]
fn a_second_file_is_the_holdout() {
    let project = scored_by(&[("answer", "'$.label'")]);
    project.write(project.outside("test.jsonl"), r#"{"text": "A fire!", "label": "URGENT"}"#);
    project.set("data", "holdout", "'0.3'").harness(&["probe"]).exits(2).says("a number in quotes");
    project.set("data", "holdout", "'fold'").harness(&["probe"]).exits(2).says("fold");
    project.set("data", "holdout", "'../test.jsonl'");
    let held_out = project.json(&["probe", "--split", "holdout"]);
    assert_eq!((&held_out["rows"], &held_out["metrics"]["accuracy"]), (&json!(1), &json!(1.0)));
    assert_eq!(project.json(&["probe"])["rows"], 12);
}

#[test]
fn checks_are_weighed_or_required_and_each_has_a_figure() {
    let judge = Mock::start(|_| Response::text(r#"{"score": 0.5, "feedback": "Curt."}"#));
    let model = format!("{{ model = 'openai/judge', base_url = '{}' }}", judge.url());
    let checks =
        "[{ name = 'cites', contains = 'MENTIONS' }, { name = 'polite', rubric = 'polite.md', weight = 2 }]";
    let project = scored_by(&[("answer", "'$.label'"), ("judge", &model), ("checks", checks)]);
    project.write("polite.md", "Be polite.").commit("Check");
    let weighed = probe(&project);
    assert_eq!(weighed["checks"], json!({ "cites": 2.0 / 12.0, "polite": 0.5 }));
    assert_eq!(weighed["metrics"]["mean"], (8.0 + 2.0 + 12.0) / 4.0 / 12.0);
    project.editor("grep -q 'Check polite: Curt' && add Output \"Say please, $HARNESS_ROLE.\"; echo ok");
    project.harness(&["propose"]).exits(0);
    assert!(project.git(&["show", "harness/inv1:prompt.md"]).contains("Say please"));

    project.set("score", "checks", "[{ name = 'sure', excludes = ['no rule'], required = true }]");
    let metrics = &probe(&project)["metrics"];
    assert_eq!([&metrics["mean"], &metrics["accuracy"]], [2.0 / 12.0; 2]);
    project.set("adopt", "guards", "{ shure = 0 }").harness(&["probe"]).exits(2).says("a check's name");
    project.set("adopt", "guards", "{ sure = 0 }").harness(&["probe"]).exits(0);
}

#[test]
fn a_rows_value_is_not_found_inside_a_longer_word_or_number() {
    let rows = [
        ("20 users", "120 users, 150 days", false),
        ("20 users", "120 users, or 20 Users.", true),
        ("200", "1,200", false),
        ("20", "20.5", false),
        ("20", "It is $20.", true),
        ("5", "-5", false),
        ("5", "3-5", true),
        ("cat", "category", false),
        ("кот", "который", false),
        ("20", "最多20个用户", true),
        ("20", "20万", false),
        ("二十", "一百二十", false),
        ("北京", "在北京市", true),
        ("서울", "서울입니다", true),
        ("แมว", "ฉันมีแมวสองตัว", true),
    ];
    let checks = "[{ name = 'has', contains = '{{ label }}' }, { name = 'lacks', excludes = '{{ label }}' }, { name = 'stem', contains = 'epl' }]";
    let project = Labelling::with(Repo::new(), |request| Response::text(format!("Reply {}", request.user())));
    project.set("score", "answer", "").set("score", "positive", "").set("score", "metric", "'mean'");
    project.set("score", "checks", checks).set("data", "path", "'rows.json'");
    for is_held in [true, false] {
        let rows = rows.iter().filter(|row| row.2 == is_held);
        let rows: Value = rows.map(|(label, text, _)| json!({ "text": text, "label": label })).collect();
        project.write("rows.json", rows.to_string());
        assert_eq!(
            project.json(&["probe", "--split", "all"])["checks"],
            json!({ "has": f64::from(is_held), "lacks": f64::from(!is_held), "stem": 1.0 })
        );
    }
}

#[test]
fn checks_need_no_labels_but_can_read_them() {
    let project = scored_by(&[(
        "checks",
        "[{ name = 'short', max_chars = 50 }, { name = 'own', command = ['echo', '1'] }]",
    )]);
    project.write("labels.csv", "text\nfire\npaint\n");
    project.set("data", "label", "");
    assert_eq!(probe(&project)["metrics"], json!({ "mean": 0.75 }));

    let rows = [
        json!({ "text": "fire", "label": { "words": ["urgent", "fire"] } }),
        json!({ "text": "paint", "label": { "form": "^x" } }),
    ];
    project.write("rows.json", json!(rows).to_string());
    project.set("data", "path", "'rows.json'");
    let checks = "[{ name = 'words', contains = '{{ label.words }}' }, { name = 'form', pattern = '{{ label.form }}' }]";
    let figures = probe(project.set("score", "checks", checks));
    assert_eq!(
        (&figures["checks"], &figures["metrics"]),
        (&json!({ "words": 1.0, "form": 0.0 }), &json!({ "mean": 0.5 }))
    );
    project.set("score", "checks", &checks.replace("label.form", "label.from"));
    project.harness(&["probe"]).exits(2).says("a label that no row has");
}
