//! `report`: Markdown, one HTML file, and the suspect labels as CSV.

use serde_json::json;

use crate::{round::steady, support::*};

const HOSTILE: &str =
    "</td></pre><script>alert(1)</script> ![x](https://x.example/a.png) @team ``` | \u{1b}[31m";

fn markdown(repo: &Repo, args: &[&str]) -> String {
    repo.harness(&[&["report"], args].concat()).exits(0).stdout
}

fn html(repo: &Repo, args: &[&str]) -> String {
    repo.read(repo.json(&[&["report", "--html"], args].concat())["path"].as_str().unwrap())
}

fn section<'a>(report: &'a str, title: &str) -> &'a str {
    let (_, rest) =
        report.split_once(&format!("\n## {title}\n")).unwrap_or_else(|| panic!("no {title} in {report}"));
    rest.split("\n## ").next().unwrap()
}

#[track_caller]
fn holds(text: &str, expected: &[&str]) {
    expected.iter().for_each(|expected| assert!(text.contains(expected), "no {expected:?} in {text}"));
}

/// One hazard a round: flood, and then smoke.
const BY_ROUNDS: &str = r#"[ $HARNESS_ROLE = dom ] || exit 0
if grep -q flood prompt.md; then add Rules 'Urgent: smoke'; echo Smoke.; else add Rules 'Urgent: flood'; echo Water.; fi"#;

/// The rows of the table of cases.
fn rows(page: &str, version: &str, change: &str) -> u64 {
    page.matches(&format!(r#"<tr data-version="{version}" data-change="{change}""#)).count() as u64
}

fn with_private_data(lab: &Labelling) {
    lab.git(&["rm", "-q", "--cached", "labels.csv"]);
    lab.write(".gitignore", "labels.csv\n").commit("Keep the labels private");
}

#[test]
fn tells_a_round_in_markdown_without_a_call() {
    let lab = Labelling::new();
    lab.write(
        "labels.csv",
        Labelling::csv(36)
            + "A cat is in,urgent\nA dog is in,urgent\nA fox is in,urgent\nAn owl is in,urgent\n",
    );
    lab.json(&["run"]);
    let calls = lab.mock.requests().len();
    insta::with_settings!({ filters => vec![(r"\d{4}-\d\d-\d\d", "[date]"), (r"\| \d\.\d\d \| unknown", "| [time] | unknown")] }, {
        insta::assert_snapshot!(steady(&markdown(&lab, &[])));
    });
    assert_eq!(lab.mock.requests().len(), calls);
    assert!(markdown(&lab, &["inv1"]).contains("| label | base | inv1 |"));
    lab.harness(&["report", "inv9"]).exits(2).says("neither a candidate");
}

#[test]
fn the_page_lists_what_the_run_counted_and_held_out_cases_only_on_request() {
    let lab = Labelling::new();
    lab.editor(&EDITOR.replace("dom) ", "dom) add Rules 'Urgent: paint'; "));
    lab.json(&["probe", "--split", "holdout"]);
    let held_out: Vec<String> =
        lab.mock.requests().iter().map(|request| request.user().to_string()).collect();
    let run = lab.json(&["run"]);
    let page = html(&lab, &[]);
    for version in &run["versions"].as_array().unwrap()[1..] {
        for change in ["fixed", "broken"] {
            assert_eq!(version[change], rows(&page, version["label"].as_str().unwrap(), change), "{version}");
        }
    }
    assert!(rows(&page, "dom1", "broken") > 0 && page.contains("It mentions paint."));
    assert!(!held_out.iter().any(|row| page.contains(row)));
    let whole = html(&lab, &["--text", "all"]);
    assert!(held_out.iter().any(|row| whole.contains(row)));
    assert!(!html(&lab, &["--text", "none"]).contains("Tenant"));
    assert_eq!(lab.git(&["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn case_and_model_text_is_inert() {
    let key = format!("sk-ant-{}", "a1".repeat(12));
    let reason = format!("=1+1 {HOSTILE} {key}");
    let lab = Labelling::with(Repo::new(), move |request| {
        let is_urgent = request.user().contains("fire")
            || request.system().contains("flood") && request.user().contains("flood");
        Response::text(
            json!({ "label": if is_urgent { "urgent" } else { "routine" }, "reason": reason }).to_string(),
        )
    });
    lab.write("labels.csv", Labelling::csv(60).replace("Tenant", &format!("=cmd {HOSTILE} Tenant")));
    lab.editor("[ $HARNESS_ROLE = inv ] || exit 0; add Output 'Urgent: flood'; add Rules '<img src=x> ```'; echo '<img src=y> ```'");
    lab.json(&["run"]);

    let page = html(&lab, &[]);
    assert!(
        page.contains("&lt;script&gt;alert")
            && page.contains("&lt;img src=x")
            && page.contains("&lt;img src=y")
    );
    assert_eq!((page.matches("<script").count(), page.matches("<img").count()), (1, 0));
    assert!(page.contains("default-src 'none'") && !page.contains("unsafe-inline") && !page.contains("://"));

    let text = markdown(&lab, &[]);
    let outside_fences: String = text.split("\n````\n").step_by(2).collect();
    assert!(outside_fences.contains(r"\<script\>") && text.contains("<img src=y>"));
    for active in ["<script>", "<img", "![x]", "://", "@team", "```"] {
        assert!(!outside_fences.contains(active), "{active}");
    }

    let csv = lab.read(lab.json(&["report", "--csv"])["path"].as_str().unwrap());
    assert!(csv.contains(r#","'=cmd "#) && csv.contains(r#","'=1+1 "#) && !csv.contains(r#","="#));
    assert!([page, text, csv].iter().all(|shown| !shown.contains('\u{1b}') && !shown.contains(&key)));
}

#[test]
fn private_case_text_stays_out_of_git() {
    let lab = Labelling::new();
    with_private_data(&lab);
    lab.json(&["run"]);
    assert!(
        !markdown(&lab, &[]).contains("Tenant") && markdown(&lab, &["--text", "train"]).contains("Tenant")
    );

    lab.write("docs/.keep", "").commit("Add a folder");
    lab.at("docs").harness(&["report", "-o", "round [1].html"]).exits(0).says("git now ignores it");
    assert!(lab.read("docs/round [1].html").contains("Tenant"));
    assert_eq!(lab.git(&["status", "--porcelain"]), "");

    lab.json(&["report", "-o", "REPORT.md", "--text", "none"]);
    lab.commit("Share the report");
    lab.harness(&["report", "-o", "REPORT.md"]).exits(0).says("Case text is left out");
    assert!(!lab.git(&["show", "HEAD:REPORT.md"]).is_empty() && !lab.read("REPORT.md").contains("Tenant"));

    lab.write(".gitignore", "labels.csv\n!*.html\n");
    lab.harness(&["report", "-o", "other.html"]).exits(2).says("--text none");
    assert!(!lab.dir.join("other.html").exists());
}

#[test]
fn only_a_report_is_overwritten() {
    let lab = Labelling::new();
    lab.json(&["probe"]);
    std::os::unix::fs::symlink("nowhere", lab.dir.join("link.md")).unwrap();
    for file in ["prompt.md", "labels.csv", "link.md"] {
        lab.harness(&["report", "-o", file]).exits(2).says("may hold someone's work");
    }
    lab.harness(&["report", "-o", "."]).exits(2).says("cannot be a file");
    assert_eq!(lab.git(&["status", "--porcelain"]), "?? link.md");

    for file in ["report.html", "report.md", "check.csv", "check.csv"] {
        lab.json(&["report", "-o", file]);
    }
    lab.write("check.csv", lab.read("check.csv") + "checked by hand\n");
    lab.json(&["run"]);
    for file in ["report.html", "report.md"] {
        lab.json(&["report", "-o", file]);
        assert!(lab.read(file).contains("Adopted agg1"));
    }
    lab.harness(&["report", "-o", "check.csv"]).exits(2);
}

#[test]
fn a_fresh_clone_shows_the_figures_and_names_what_is_missing() {
    let lab = Labelling::new();
    with_private_data(&lab);
    lab.json(&["run"]);
    lab.git(&["clone", "-q", "--no-local", ".", "../clone"]);
    let clone = lab.at("../clone");
    let bare = markdown(&clone, &[]);
    assert!(
        ["no notes", "| agg1 |", "100.00", "{+Urgent: flood+}"].iter().all(|text| bare.contains(text)),
        "{bare}"
    );

    clone.git(&["fetch", "-q", "origin", "refs/notes/harness:refs/notes/harness"]);
    let part = |text: &str| {
        [
            section(text, "Search"),
            section(text, "Versions"),
            section(text, "Edits"),
            section(text, "Adopted versions"),
        ]
        .concat()
    };
    let noted = markdown(&clone, &[]);
    assert_eq!(part(&noted), part(&markdown(&lab, &[])));
    assert!(noted.contains("are left out") && noted.contains("labels.csv") && noted.contains("| editor |"));
    assert!(html(&clone, &[]).contains(r#"class="missing""#));

    clone.write("labels.csv", Labelling::csv(120));
    assert!(markdown(&clone, &[]).contains("The cache holds 0 of"));
}

#[test]
fn a_scoring_command_answers_only_from_the_cache() {
    let lab = Labelling::new();
    let log = lab.outside("scored");
    let body = format!(
        r#"echo >> {log:?}; grep -q 'It mentions' && echo '{{"labels": ["urgent"]}}' || echo '{{"labels": ["routine"]}}'"#
    );
    lab.script("score.sh", &body);
    lab.write("labels.csv", Labelling::csv(24));
    lab.set("score", "answer", "").set("score", "command", r#"["./score.sh"]"#).commit("Score by a command");
    let run = lab.json(&["run"]);
    let scored = lab.read(&log);
    assert_eq!(run["versions"][3]["fixed"], rows(&html(&lab, &[]), "agg1", "fixed"));

    lab.script("score.sh", &format!("{body} # edited"));
    lab.harness(&["report", "--html"]).exits(0).says("the scorer has changed").says("The cache holds 0 of");
    lab.harness(&["report", "--csv"]).says("0 suspect labels");
    assert_eq!(lab.read(&log), scored);
}

#[test]
fn figures_from_other_data_are_not_joined() {
    let lab = Labelling::new();
    lab.json(&["run"]);
    let joined =
        |page: &str| (page.matches(r#"class="step""#).count(), page.matches(r#"class="break""#).count());
    assert_eq!(joined(&html(&lab, &[])), (1, 0));
    lab.write("labels.csv", Labelling::csv(90))
        .write("prompt.md", lab.read("prompt.md") + "Be brief.\n")
        .commit("By hand");
    assert!(markdown(&lab, &[]).contains("not measured"));
    lab.json(&["probe", "--split", "holdout"]);
    let page = html(&lab, &[]);
    assert_eq!(joined(&page), (1, 1));
    assert!(page.contains("other data") && page.contains("The data has changed since this run"));

    // The adopted version moves to the new data too, so only its round's own test joins it to the first.
    lab.json(&["probe", "agg1", "--split", "holdout"]);
    let page = html(&lab, &[]);
    assert_eq!((joined(&page), page.matches(r#"class="hollow""#).count()), ((2, 1), 2));
}

#[test]
fn screened_versions_keep_their_intervals_and_get_no_confusion_table() {
    let lab = Labelling::new();
    let extra: String = (0..600).map(|n| format!("Visitor {n} asked about parking,routine\n")).collect();
    lab.write("labels.csv", Labelling::csv(60) + &extra);
    lab.json(&["run", "--k", "1"]);
    let text = markdown(&lab, &[]);
    let training = &text[text.find("### Training cases").unwrap()..];
    assert!(
        text.contains(r"| inv1 | \~+")
            && training.contains("| base: label")
            && !training.contains("| agg1: label")
    );
}

#[test]
fn a_run_of_several_rounds_shows_each_gain_and_why_it_stopped() {
    let lab = Labelling::new();
    lab.editor(BY_ROUNDS).write("labels.csv", Labelling::csv(360));
    lab.harness(&["run"]).exits(0).says("Rounds 1 to 2");
    let report = lab.json(&["report"]);
    let (text, versions) = (report["markdown"].as_str().unwrap(), &report["run"]["versions"]);
    let f1 = |place: usize| versions[place]["metrics"]["f1"].as_f64().unwrap();
    for (place, name) in ["dom1", "dom2"].into_iter().enumerate() {
        let (round, change) = (&report["rounds"][place], f1(place + 1) - f1(place));
        assert!(
            round["best"] == name
                && (round["change"].as_f64().unwrap() - change).abs() < 1e-9
                && change > 0.1
        );
        let row =
            format!(r"| {} | {name} | \~{:.2} | +{:.2} |", place + 1, f1(place + 1) * 100.0, change * 100.0);
        holds(section(text, "Search"), &[&row, "stopped because no training case is wrong"]);
    }
    holds(section(text, "Edits"), &["dom1: Water.\n\ndom2: Smoke."]);
    // The winner was not run on most of what the first round fixed.
    assert!(versions[2]["scored"].as_u64() < versions[2]["fixed"].as_u64());
    assert_eq!(versions[2]["fixed"], rows(&html(&lab, &[]), "dom2", "fixed"));
}

#[test]
fn a_cross_validated_run_holds_no_case_out() {
    let lab = Labelling::new();
    lab.set("data", "holdout", "").set("data", "folds", "3").write("labels.csv", Labelling::csv(60));
    lab.json(&["run"]);
    let report = lab.json(&["report"]);
    let text = report["markdown"].as_str().unwrap();
    assert_eq!(report["missing"], json!([]));
    assert!(!text.to_lowercase().contains("held"), "{text}");
    let classes = ["### Cross-validated cases", "class (base → cross-validated)", "| urgent | 20 | 10 |"];
    holds(section(text, "Classes"), &classes);
    assert_eq!(rows(&html(&lab, &[]), "agg1", "fixed"), 20);
    let remark = "The figures beside agg1 are cross-validated.";
    holds(section(text, "Adopted versions"), &[remark]);
    lab.harness(&["log"]).says(remark);
}

#[test]
fn fields_and_checks_have_their_own_figures_and_their_names_stay_text() {
    let lab = Labelling::with(Repo::new(), |request| {
        let kind = if request.system().contains("flood") { "leak" } else { "none" };
        Response::text(json!({ "<img>": kind, "floor": 1 }).to_string())
    });
    let row =
        |(text, _)| json!({ "text": text, "label": { "<img>": "leak", "floor": 1 } }).to_string() + "\n";
    lab.write("labels.jsonl", Labelling::rows(60).into_iter().map(row).collect::<String>());
    lab.set("data", "path", "'labels.jsonl'");
    for key in ["answer", "reason", "metric", "positive"] {
        lab.set("score", key, "");
    }
    lab.set("score", "checks", "[{ name = 'short', max_chars = 100 }]");
    lab.json(&["run", "--no-adopt"]);
    let expected = [
        "### Held-out cases",
        "### Training cases",
        r"| \<img\> | 0.00 | 100.00 | +100.00 |",
        "| check short | 100.00 | 100.00 | +0.00 |",
    ];
    holds(section(&markdown(&lab, &[]), "Fields and checks"), &expected);
    assert!(!html(&lab, &[]).contains("<img"));
    lab.harness(&["pr", "--dry-run"]).exits(0).says("| `<img>` | 0.00 | 100.00 |");
}

#[test]
fn several_executors_stand_side_by_side() {
    let lab = Labelling::new();
    let other = Mock::start(|_| Response::text(r#"{"label": "urgent"}"#));
    lab.json(&["run", "--no-adopt"]);
    let price = "{ input = 1.0, output = 1.0 }";
    let eager = format!("{{ model = 'openai/eager', base_url = '{}/v1', price = {price} }}", other.url());
    lab.set("executors", "eager", &eager);
    let before = markdown(&lab, &[]);
    let advice = section(&before, "Models").split('`').nth(1).unwrap();
    let probed = &lab.json(&advice.split(' ').skip(2).collect::<Vec<_>>())[2];
    let number = |pointer: &str| probed.pointer(pointer).unwrap().as_f64().unwrap() * 100.0;
    let [f1, low, high, cents] = ["/metrics/f1", "/interval/0", "/interval/1", "/usage/usd"].map(number);
    let expected = format!(
        r"| eager | openai/eager | base | {f1:.2} | {low:.2} to {high:.2} | \${:.2} | 0.",
        cents * 10.0
    );
    for _with_and_without_data in 0..2 {
        let text = markdown(&lab, &["--executor", "default,eager"]);
        holds(section(&text, "Models"), &[&expected, "| default | openai/mock | agg1 | 100.00 |"]);
        assert!(text == markdown(&lab, &[]) && !text.contains("measures what is missing"));
        std::fs::remove_file(lab.dir.join("labels.csv")).ok();
    }
    lab.harness(&["report", "--executor", "lazy"]).exits(2).says("default, eager");
}

#[test]
fn tasks_show_their_trajectories_and_deliverables() {
    let outer = Repo::new();
    outer.json(&["demo", "--agent", "../demo"]);
    let repo = outer.at("../demo");
    repo.write(".harness.toml", repo.read(".harness.toml").replace("[data]", "[data]\nholdout = 0"));
    let winner = repo.json(&["run"])["winner"].as_str().unwrap().to_owned();
    let page = html(&repo, &[]);
    assert_eq!((rows(&page, &winner, "fixed"), rows(&page, "inv1", "fixed")), (2, 0));
    assert!(page.contains("File parts.csv (new)") && page.contains("call skill"));
    assert!(markdown(&repo, &[]).contains(&format!("### Trajectory of parts under {winner}")));
}

#[test]
fn a_squashed_winner_is_shown_from_the_branch() {
    let lab = Labelling::new();
    lab.json(&["run", "--no-adopt"]);
    assert!(markdown(&lab, &[]).contains("Next: read `git harness show agg1`"));
    lab.git(&["merge", "-q", "--squash", "harness/agg1"]);
    lab.commit("Name two hazards");
    lab.git(&["clone", "-q", "--no-local", "--single-branch", ".", "../clone"]);
    let clone = lab.at("../clone");
    clone.git(&["fetch", "-q", "origin", "refs/notes/harness:refs/notes/harness"]);
    let text = markdown(&clone, &[]);
    for expected in ["lacks the commits of dom1, inv1.", "| agg1, held out | 100.00 |", "{+Urgent: smoke+}"] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
}

#[test]
fn many_classes_give_a_list_of_mistakes() {
    let lab = Labelling::with(Repo::new(), |_| Response::text(r#"{"label": "kind0"}"#));
    let rows: String = (0..60).map(|row| format!("Row {row},kind{}\n", row % 30)).collect();
    lab.write("labels.csv", format!("text,label\n{rows}"));
    lab.set("score", "metric", r#""accuracy""#).set("score", "positive", "").set("data", "holdout", "0");
    lab.json(&["probe"]);
    let text = markdown(&lab, &[]);
    assert!(text.contains("| kind1 | kind0 | 2 |") && text.contains("The 20 of 30 classes"), "{text}");
}

#[test]
fn a_judge_answers_only_from_the_cache() {
    let judge = Mock::start(|request| {
        let is_first = request.user().find("ALPHA") < request.user().find("quiet");
        Response::text(
            json!({ "winner": if is_first { "A" } else { "B" }, "reason": "It is louder." }).to_string(),
        )
    });
    let repo = Repo::of_tasks(
        r#"grep -q capitals "$HARNESS_DIR/memory.md" && echo ALPHA || echo quiet"#,
        "[ $HARNESS_ROLE = dom ] || exit 0; echo 'Use capitals.' >> memory.md",
        &format!("holdout = 0\n[score.judge]\nmodel = 'openai/judge'\nbase_url = '{}/v1'", judge.url()),
    );
    repo.task("alpha", "").commit("Add a task");
    repo.json(&["run"]);
    let (calls, page) = (judge.requests().len(), html(&repo, &[]));
    assert!(
        rows(&page, "dom1", "fixed") == 1
            && page.contains("It is louder.")
            && page.contains("not correctness")
    );
    repo.write(".harness.toml", repo.read(".harness.toml").replace("openai/judge", "openai/other"));
    repo.harness(&["report", "--html"]).exits(0).says("The cache holds 1 of the 2");
    assert_eq!(judge.requests().len(), calls);
}

#[test]
fn before_any_round_it_says_what_to_do() {
    let lab = Labelling::new();
    assert!(markdown(&lab, &[]).contains("`git harness run` makes your own"));
    assert!(html(&lab, &[]).contains("No version of this branch is measured yet."));
}
