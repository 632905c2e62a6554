//! Scoring how the work was done: criteria, the trajectory, skills that load, and planning.

use serde_json::json;

use crate::support::*;

fn is_judging(request: &Request) -> bool {
    request.user().contains("## The criterion")
}

/// A criterion is one word, and holds if the rest of the question has it.
fn verdict(request: &Request) -> Response {
    let question = request.user();
    let (material, rest) = question.split_once("## The criterion").unwrap();
    let holds = material.contains(rest.split_whitespace().next().unwrap());
    Response::text(json!({ "reason": "So it looks.", "holds": holds }).to_string())
}

/// The agent writes 42 to `total.txt` and a note to `note.txt`, and runs a check.
fn worker() -> Agent {
    Agent::new("builtin", &NEUTRAL, |request| match request.tool_results().len() {
        _ if is_judging(request) => verdict(request),
        0 => shell("builtin", "echo 42 > total.txt; echo 'no''ted' > note.txt; : ran-the-tests"),
        _ => Response::text("Done."),
    })
}

fn mean(agent: &Agent, settings: &str) -> f64 {
    agent.write("tasks/sum/task.toml", settings).json(&["probe"])["metrics"]["mean"].as_f64().unwrap()
}

#[test]
fn criteria_are_weighed_with_the_verifier() {
    let agent = worker();
    let criteria =
        "criteria = ['noted', { text = 'ran-the-tests', weight = 2 }, { text = 'absent', weight = 4 }]";
    for (more, score) in
        [("", 0.5), ("tests_weight = 3", 0.6), ("trajectory = false", 0.25), ("all = true", 0.0)]
    {
        assert_eq!(mean(&agent, &format!("[metadata.judge]\n{criteria}\n{more}")), score, "{more}");
    }
    assert_eq!(mean(&agent, "[metadata.judge]\nall = true\ncriteria = ['noted']"), 1.0);
    let of_file = |file| format!("[metadata.judge]\ncriteria = [{{ text = 'noted', files = ['{file}'] }}]");
    assert_eq!([mean(&agent, &of_file("note.txt")), mean(&agent, &of_file("total.txt"))], [1.0, 0.5]);
    let to_the_agent = agent.mock.requests().into_iter().filter(|request| !is_judging(request));
    assert!(to_the_agent.map(|request| request.body).all(|body| !body.contains("absent")));
}

#[test]
fn settings_that_give_no_score_are_named() {
    let agent = worker();
    for (settings, problem) in [
        ("[metadata.judge]\ncriteria = []", "criteria are missing"),
        ("[metadata.judge]\ncriteria = [{ text = 'a', weight = -1 }]", "negative"),
        ("[metadata.judge]\ncriteria = [{ text = 'a', wieght = 2 }]", "text, weight and files"),
        ("[metadata.skill]\nname = 'totals'", "loads"),
    ] {
        agent.write("tasks/sum/task.toml", settings).harness(&["probe"]).exits(2).says(problem);
    }
}

#[test]
fn a_verifier_reads_the_trajectory() {
    let agent = worker();
    for (word, score) in [("ran-the-tests", 1.0), ("ran-the-linter", 0.0)] {
        agent.script("tasks/sum/tests/test.sh", &format!("grep -q {word} \"$HARNESS_TRAJECTORY\""));
        assert_eq!(mean(&agent, ""), score);
    }
}

/// Three requests that need the skill and three that do not. The model loads it if its description has the request's
/// first word, and else lists files for ever. The editor mends the description.
pub fn with_triggers(name: &'static str, places: &'static Places) -> Agent {
    let agent = Agent::new(name, places, move |request| {
        if !request.tool_results().is_empty() {
            std::thread::sleep(std::time::Duration::from_secs(3));
        }
        let topic = request.body.split("Topic ").nth(1).unwrap().split(' ').next().unwrap();
        match request.body.contains(&format!("for-{topic}")) {
            true => tour(name)[0].clone(),
            false => shell(name, "ls"),
        }
    });
    let skill = format!("{}/totals/SKILL.md", places.skills);
    agent.write(&skill, "---\nname: totals\ndescription: for-sums for-poems\n---\nAdd up.\n");
    let queries = [
        ("sums", true),
        ("totals", true),
        ("tallies", true),
        ("poems", false),
        ("maps", false),
        ("songs", false),
    ];
    let queries = queries
        .map(|(topic, loads)| json!({ "query": format!("Topic {topic} please"), "should_trigger": loads }));
    agent.write(agent.outside("triggers.json"), json!(queries).to_string());
    std::fs::remove_dir_all(agent.dir.join("tasks")).unwrap();
    agent.json(&["tasks", "import", "../triggers.json", "--skill", "totals"]);
    let mend = format!(
        "grep -q 'should have loaded, and did not' && sed -i 's/for-poems/for-totals for-tallies/' {skill}; echo Reworded."
    );
    agent
        .configure("[executor]", &format!("[editor]\ncommand = ['sh', '-c', {mend:?}]\n\n[executor]"))
        .commit("Add triggers");
    agent
}

pub fn mends_a_description(agent: &Agent) {
    let skills = |precision: f64, recall: f64| json!([{ "skill": "totals", "tasks": 6, "precision": precision, "recall": recall }]);
    assert_eq!(agent.json(&["probe"])["skills"], skills(0.5, 1.0 / 3.0));
    // A CLI may have sent its next request before it was stopped.
    assert!(agent.mock.requests().len() <= if agent.name == "builtin" { 6 } else { 12 });
    agent.harness(&["run"]).exits(0).says("33.33 → 100.00");
    agent.harness(&["report"]).exits(0).says("| totals | 6 | 50.00 → 100.00 | 33.33 → 100.00 |");
    assert_eq!(agent.json(&["probe"])["skills"], skills(1.0, 1.0));
}

#[test]
fn a_round_mends_a_badly_described_skill() {
    mends_a_description(&with_triggers("builtin", &NEUTRAL));
}

#[test]
fn a_trigger_needs_an_agent_that_tells_its_calls() {
    let repo = Repo::of_tasks("echo done", "", "holdout = 0");
    repo.task("a", "").write("tasks/a/task.toml", "[metadata.skill]\nname = 'pdf'\nloads = false");
    repo.harness(&["probe"]).exits(2).says("reports no tool calls");
}

/// Only the large model knows the total, and only the small one is asked to write files.
fn with_planner() -> Agent {
    let agent = Agent::new("builtin", &NEUTRAL, |request| {
        match (request.json["model"] == "large", request.tool_results().len()) {
            (true, 0) => Response::tool_call("read", json!({ "path": "numbers.txt" })),
            (true, _) => Response::text("Write 42."),
            (false, 0) if request.user().contains("Write 42.") => shell("builtin", "echo 42 > total.txt"),
            (false, _) => Response::text("Done."),
        }
    });
    let large = agent.runner().replace("openai/mock", "openai/large");
    agent.configure("[executor]", &format!("[executors.large]\n{large}\n[executor]\nplanner = 'large'"));
    agent
}

#[test]
fn one_model_plans_and_another_builds() {
    let agent = with_planner();
    assert_eq!(agent.json(&["probe"])["metrics"]["mean"], 1.0);
    let requests = agent.mock.requests();
    assert_eq!(requests[0].tools(), ["list", "read", "search", "skill"]);
    assert!(requests[2].tools().contains(&"shell".into()) && requests[2].user().contains("MARK-TASK"));
    assert_eq!(agent.attempt().0["work"]["tool_calls"], 2);
    let compared = agent.json(&["probe", "--alone"]);
    assert_eq!([0, 1, 2].map(|at| compared[at]["metrics"]["mean"].clone()), [1.0, 0.0, 0.0]);
    agent.harness(&["probe", "--alone"]).exits(0).says("planner alone").says("tokens");
    agent
        .configure("planner = 'large'", "planner = 'huge'")
        .harness(&["probe"])
        .exits(2)
        .says("[executors.huge]");
}

#[test]
fn the_harness_and_each_part_have_a_worth() {
    let agent = Agent::new("builtin", &NEUTRAL, |request| {
        let response =
            match request.system().contains("MARK-SKILL-ABOUT") && request.tool_results().is_empty() {
                true => shell("builtin", "echo 42 > total.txt"),
                false => Response::text("Done."),
            };
        response.input_tokens(request.system().len())
    });
    let worth = agent.json(&["probe", "--worth"]);
    let without = worth["without"].as_array().unwrap();
    let needed = without.iter().filter(|it| it["comparison"]["gain"] == -1.0).map(|it| &it["part"]);
    assert_eq!(json!(needed.collect::<Vec<_>>()), json!([null, "harness/skills/totals"]), "{worth:#}");
    let unused = without.iter().find(|it| it["part"] == "harness/skills/unused").unwrap();
    let tokens = |measurement: &serde_json::Value| measurement["tokens"]["input"].as_u64().unwrap() as usize;
    assert_eq!(
        tokens(&worth["whole"]) - tokens(&unused["measurement"]),
        2 * "\n- unused: MARK-UNUSED-ABOUT".len()
    );
    insta::assert_snapshot!(agent.harness(&["probe", "--bare"]).exits(0).stdout, @r"
    harness    mean   change  tokens a case  change  scored
    whole    100.00                     958               1
    none       0.00  -100.00            149    -809       1
    ");
}

#[test]
fn a_round_starts_from_an_analysis_though_every_task_passes() {
    let repo = Repo::of_tasks("echo done", "cat >> $LOG/missions", "holdout = 0");
    let steps =
        [("user", "Greet them"), ("agent", "Hello."), ("user", "No, in French."), ("agent", "Salut.")];
    let steps = steps.map(|(source, message)| json!({ "source": source, "message": message }));
    repo.task("a", "true").commit("Add a task");
    repo.write("../trace.json", json!({ "steps": steps }).to_string());
    repo.json(&["analyze", "--no-model", "../trace.json", "--out", "../analysis.json"]);
    repo.harness(&["run", "--from", "../analysis.json"]);
    assert!(repo.logged("missions").contains("No, in French."));
}

#[test]
fn an_editor_that_judges_is_not_started_for_every_criterion_at_once() {
    let judge = r#"touch $LOG/busy.$$; ls $LOG/busy.* | wc -l >> $LOG/at-once; sleep 0.2; rm $LOG/busy.$$; echo '{"holds": true}'"#;
    let repo = Repo::of_tasks("echo done", judge, "holdout = 0");
    let criteria: Vec<String> = (0..30).map(|number| format!("Point {number}")).collect();
    repo.task("a", "").write("tasks/a/task.toml", format!("[metadata.judge]\ncriteria = {criteria:?}"));
    assert_eq!(repo.json(&["probe"])["metrics"]["mean"], 1.0);
    let at_once: Vec<usize> =
        repo.logged("at-once").lines().map(|count| count.trim().parse().unwrap()).collect();
    assert!(at_once.len() == 30 && at_once.iter().all(|count| *count <= 8), "{at_once:?}");
}
