//! The files that CLAUDE.md imports with `@`.

use crate::support::*;

#[test]
fn an_import_makes_a_version_and_figures_from_before_it_counted_stay() {
    // A plain model follows no import, so its figures are stored as they were before imports were measured.
    let agent = Agent::scripted("builtin", &CLAUDE, vec![Response::text("a")]);
    std::fs::remove_dir_all(agent.dir.join("tasks")).unwrap();
    agent
        .write("CLAUDE.md", "@style.md\n")
        .write("style.md", "Be brief.\n")
        .write("rows.csv", "input,label\nHi,a\nHo,b\n");
    agent.configure("tasks = 'tasks'", "path = 'rows.csv'\ninput = 'input'\nlabel = 'label'");
    agent.configure("agent = \"builtin\"\n", "").commit("Import the style");
    let stored = agent.json(&["probe"]);
    agent.configure("[executor]", "[executor]\nagent = 'builtin'").commit("Use an agent");
    agent.write("style.md", "Be kind.\n").commit("Change the style");

    let log = agent.json(&["log"]);
    assert_eq!([&log[0]["subject"], &log[1]["subject"]], ["Change the style", "Import the style"], "{log:#}");
    assert_eq!([&log[0]["metrics"], &log[1]["metrics"]], [&serde_json::Value::Null, &stored["metrics"]]);
}

#[test]
fn an_editor_may_not_import_a_file_from_outside_the_harness() {
    let agent = Agent::scripted("builtin", &CLAUDE, vec![Response::text("Done.")]);
    let editor =
        "[editor]\ncommand = ['sh', '-c', 'echo @answers.md >> CLAUDE.md; echo Read more.']\n[executor]";
    agent.configure("[executor]", editor).write("answers.md", "42\n").commit("Name the editor");
    agent.harness(&["propose"]).says("answers.md: [scope] newly imported");
}

#[test]
fn todays_readme_does_not_give_an_old_fix_away() {
    let agent =
        Agent::scripted("builtin", &CLAUDE, vec![shell("builtin", "cat README.md"), Response::text("Done.")]);
    std::fs::remove_dir_all(agent.dir.join("tasks")).unwrap();
    agent
        .write("CLAUDE.md", "@README.md @style.md\n")
        .write("README.md", "OLD-README")
        .write("style.md", "OLD-STYLE")
        .commit("Import");
    let fix = agent
        .write("README.md", "NEW-README")
        .write("style.md", "NEW-STYLE")
        .write("made", "")
        .commit("Make it");
    agent.json(&["tasks", "add", "--commit", &fix, "--test", "test -e mad*"]);
    agent.json(&["probe"]);
    let sent = agent.sent();
    assert_eq!(
        ["OLD-README", "NEW-README", "OLD-STYLE", "NEW-STYLE"].map(|word| sent.contains(word)),
        [true, false, false, true]
    );
}
