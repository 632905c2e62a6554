//! Winners and other candidates as pull requests, against a mock of each forge.

use serde_json::json;

use crate::{round::steady, support::*};

fn team(gitlab: bool) -> (Labelling, Forge) {
    let mut lab = Labelling::new();
    lab.set("forge", "kind", if gitlab { "'gitlab'" } else { "'github'" }).set("adopt", "via", "'pr'");
    lab.commit("Review winners");
    lab.publish();
    let forge = Forge::start(&mut lab.repo, gitlab);
    (lab, forge)
}

/// As a forge's button does it, with none of our trailers left.
fn squash(reviewer: &Repo, forge: &Forge, number: usize) {
    let pull = forge.pulls()[number - 1].clone();
    reviewer.git(&["pull", "-q"]);
    reviewer.git(&["merge", "-q", "--squash", &format!("origin/{}", pull.branch)]);
    reviewer.commit(&format!("{} (#{number})", pull.title));
    reviewer.git(&["push", "-q", "origin", "main", &format!(":{}", pull.branch)]);
    forge.state().pulls[number - 1].state = "merged";
}

fn from_run_to_revert(gitlab: bool) {
    let (lab, forge) = team(gitlab);
    let start = lab.git(&["rev-parse", "main"]);
    let run = lab.json(&["run"]);
    assert_eq!((&run["verdict"], &run["pull_request"]["number"]), (&json!("review"), &json!(1)));
    assert_eq!(lab.git(&["rev-parse", "main"]), start);
    let (calls, tip) = (lab.mock.requests().len(), lab.remote().git(&["rev-parse", "harness/agg1"]));
    assert!(lab.remote().git(&["diff", "--name-only", "main", "harness/agg1"]).contains("EXPERIENCE.md"));

    forge.state().pulls[0].body.clear();
    lab.harness(&["pr"]).exits(0).says("is updated");
    let [pull] = &forge.pulls()[..] else { panic!("a duplicate") };
    assert_eq!((&*pull.branch, &*pull.base), ("harness/agg1", "main"));
    insta::assert_snapshot!("body", steady(&format!("{}\n\n{}", pull.title, pull.body)));
    assert_eq!((lab.mock.requests().len(), lab.remote().git(&["rev-parse", "harness/agg1"])), (calls, tip));
    assert_eq!(lab.json(&["gc"])["kept"], json!({ "agg1": "review" }));

    let reviewer = lab.teammate("reviewer", &[]);
    reviewer.json(&["fetch"]);
    assert_eq!(reviewer.json(&["pr", "agg1"])["body"], pull.body);
    squash(&reviewer, &forge, 1);
    lab.harness(&["pr"]).exits(0).says("is merged");
    lab.json(&["push"]);
    assert!(!lab.remote().git(&["branch"]).contains("agg1"), "the merged branch came back");
    lab.git(&["pull", "-q"]);
    assert_eq!(lab.json(&["gc"])["archived"], json!(["agg1"]));
    assert_eq!(lab.git(&["branch"]), "* main");

    let fresh = lab.teammate("fresh", &[]);
    fresh.harness(&["log"]).exits(0).says("git harness fetch").says("unmeasured");
    fresh.json(&["fetch"]);
    let newest = &fresh.json(&["log"])[0];
    assert_eq!(
        json!([
            newest["label"],
            newest["round"],
            newest["metrics"]["f1"],
            newest["model"],
            newest["pull_request"]["number"]
        ]),
        json!(["agg1", 1, 1.0, "openai/mock", 1])
    );
    assert_eq!(newest["commit"], fresh.git(&["rev-parse", "HEAD"]));
    assert_eq!(fresh.json(&["status"])["run"]["verdict"], "adopted");
    fresh.harness(&["show", "agg1"]).exits(0).says("+Urgent: smoke");

    for _ in 0..2 {
        assert_eq!(fresh.json(&["revert"])["pull_request"]["number"], 2);
    }
    assert_eq!(newest["commit"], fresh.git(&["rev-parse", "HEAD"]));
    squash(&reviewer, &forge, 2);
    fresh.git(&["pull", "-q"]);
    assert_eq!(
        (fresh.read("prompt.md"), &fresh.json(&["log"])[0]["arrival"]),
        (PROMPT.into(), &json!("reverted"))
    );
    assert_eq!(fresh.json(&["gc"])["kept"], json!({}));
    fresh.git(&["fsck", "--strict"]);
}

#[test]
fn a_winner_goes_through_github_and_back_out() {
    from_run_to_revert(false);
}

#[test]
fn a_winner_goes_through_gitlab_and_back_out() {
    from_run_to_revert(true);
}

#[test]
fn a_run_resumes_when_the_forge_is_back() {
    let (lab, forge) = team(false);
    forge.state().trouble = Some(Response::status(503, "down"));
    lab.harness(&["run"]).exits(3).says("answered 503").says("Review agg1");
    let calls = lab.mock.requests().len();
    let limited = Response::status(403, r#"{"message":"Slow down"}"#).header("x-ratelimit-remaining", "0");
    for (trouble, status, said) in [
        (limited, 3, "Slow down"),
        (Response::raw(""), 3, "cannot reach"),
        (Response::status(404, "{}"), 2, "write its pull requests"),
        (Response::status(301, "").header("location", &lab.mock.url()), 2, "has moved"),
        (Response::status(200, "<html>"), 2, "[forge]"),
    ] {
        forge.state().trouble = Some(trouble);
        lab.harness(&["run"]).exits(status).says(said);
    }
    *forge.state() = ForgeState { loses_replies: true, ..ForgeState::default() };
    lab.harness(&["run"]).exits(0).says("Round 1").says("review and merge https://forge.example/requests/1");
    assert_eq!((forge.pulls().len(), lab.mock.requests().len()), (1, calls));

    forge.state().pulls[0].state = "closed";
    lab.harness(&["pr"]).exits(2).says("was closed");
}

#[test]
fn a_token_goes_only_to_its_own_host_and_is_never_shown() {
    let (lab, forge) = team(false);
    let mut bare = lab.repo.clone();
    bare.env.clear();
    // Stand-ins for the forges' tools, which hand out a variable's token for any host.
    let login = lab.outside("login");
    bare.script(
        lab.outside("bin/gh"),
        &format!(r#"[ "$*" = "auth token --hostname 127.0.0.1" ] && echo "${{GH_TOKEN:-$(cat {login:?})}}""#),
    );
    let path = format!("{}:{}", lab.outside("bin").display(), bare.run("printenv", &["PATH"]).stdout.trim());
    let bare = bare.with_env("PATH", &path);
    bare.with_env("GH_TOKEN", TOKEN).harness(&["run"]).exits(2).says("no token for 127.0.0.1");
    lab.with_env("PATH", &path)
        .with_env("GH_HOST", "github.example.com")
        .harness(&["run"])
        .exits(2)
        .says("no token");
    lab.set("forge", "api", &format!("'{}/api/v3'", forge.mock.url().replace("127.0.0.1", "localhost")));
    lab.harness(&["run"]).exits(2).says("[forge] api");
    assert!(forge.mock.requests().is_empty() && lab.mock.requests().is_empty());

    lab.set("forge", "api", "");
    lab.write(&login, "a-stale-login-4711");
    let refused = bare.harness(&["run"]).exits(2).says("Bad credentials");
    assert!(!format!("{refused:?}").contains("a-stale-login"));
    lab.write(&login, TOKEN);
    bare.harness(&["pr"]).exits(0).says("is opened");
    bare.with_env("GITHUB_SERVER_URL", &forge.mock.url())
        .with_env("GITHUB_TOKEN", "wrong-one-1")
        .harness(&["pr"])
        .exits(2)
        .says("401");
}

#[test]
fn an_expired_gitlab_login_is_renewed() {
    let (lab, _forge) = team(true);
    let mut bare = lab.repo.clone();
    bare.env.clear();
    let glab = format!(
        r#"[ "$*" = "auth git-credential get" ] || exec echo an-expired-token
        grep -qx host=127.0.0.1 && printf '%s\n' 'capability[]=authtype' oauth_refresh_token=renewer password={TOKEN}"#
    );
    bare.script(lab.outside("bin/glab"), &glab);
    let path = format!("{}:{}", lab.outside("bin").display(), bare.run("printenv", &["PATH"]).stdout.trim());
    let run = bare.with_env("PATH", &path).harness(&["run"]).exits(0).says("requests/1");
    assert!(!format!("{run:?}").contains("renewer"));
}

#[test]
fn reviewers_commits_forks_and_unpushed_work_are_respected() {
    let (lab, forge) = team(true);
    lab.write("private.txt", "not yet").commit("Unpushed");
    lab.harness(&["run"]).exits(2).says("push your branch first");
    assert_eq!(lab.remote().git(&["branch"]), "* main");
    lab.git(&["push", "-q"]);
    lab.json(&["adopt"]);
    let fork = Pull { branch: "harness/agg1".into(), state: "open", from_fork: true, ..Pull::default() };
    forge.state().pulls.extend(vec![fork; 150]);

    let reviewer = lab.teammate("reviewer", &["--branch", "harness/agg1"]);
    reviewer.write("prompt.md", reviewer.read("prompt.md") + "\nBe brief.\n").commit("Ask for brevity");
    reviewer.git(&["push", "-q"]);
    let pull = lab.json(&["pr"]);
    let body = pull["body"].as_str().unwrap();
    assert!(body.contains("agg1 is not measured") && body.contains("+Be brief."), "{body}");
    assert_eq!((&pull["number"], forge.pulls().len()), (&json!(1), 151));

    let theirs = reviewer.write("prompt.md", reviewer.read("prompt.md") + "Be kind.\n").commit("Theirs");
    reviewer.git(&["push", "-q"]);
    lab.git(&["switch", "-q", "harness/agg1"]);
    lab.write("prompt.md", lab.read("prompt.md") + "Be exact.\n").commit("Ours");
    lab.git(&["switch", "-q", "main"]);
    lab.harness(&["pr"]).exits(2).says("merge origin/harness/agg1 into harness/agg1");
    assert_eq!(lab.remote().git(&["rev-parse", "harness/agg1"]), theirs);
}

#[test]
fn a_body_is_inert_bounded_and_free_of_private_rows() {
    let lab = Labelling::new();
    let row = &Labelling::rows(3)[2].0;
    lab.git(&["rm", "-q", "--cached", "labels.csv"]);
    lab.set("harness", "max_prompt_chars", "900000")
        .write(".gitignore", "labels.csv")
        .commit("Keep the data out");
    let active = "@octocat Closes #12 ![x](http://example.com/x.png) <img src=x>";
    lab.editor(&format!(
        "[ $HARNESS_ROLE = inv ] || exit 0\nadd Output 'Urgent: flood'; add Rules '{active}'\n\
         yes '甲乙丙丁戊己庚辛' | head -n 20000 | tr -d '\\n' >> prompt.md\n\
         printf '%s\\n' 'As in: {row}' '```' '{active}' '/merge'"
    ));
    lab.json(&["propose"]);
    lab.json(&["probe", "inv1"]);
    lab.git(&["switch", "-q", "harness/inv1"]);
    lab.commit(&format!("I checked: {row}"));
    lab.git(&["switch", "-q", "main"]);
    let body = lab
        .harness(&["pr", "inv1", "--dry-run"])
        .exits(0)
        .says("only training figures")
        .says("I checked")
        .stdout;
    assert!(body.len() < 65_536, "{}", body.len());
    assert!(["Tenant", "@octocat", "#12", "\n/merge"].iter().all(|text| !body.contains(text)), "{body}");
    let mut fence: Option<&str> = None;
    for line in body.lines() {
        let ticks = &line[..line.len() - line.trim_start_matches('`').len()];
        match fence {
            Some(open) => fence = (ticks.len() < open.len()).then_some(open),
            None if ticks.len() >= 3 => fence = Some(ticks),
            None => assert!(!line.contains(['<', '!']), "{line}"),
        }
    }
    assert_eq!(fence, None);
    lab.harness(&["pr", "inv1"]).exits(2).says("no remote");
    lab.publish().harness(&["pr", "inv1"]).exits(2).says("pr --dry-run");
    lab.harness(&["pr", "main", "--dry-run"]).exits(2).says("not a candidate");
}

#[test]
fn a_fork_sends_its_request_to_its_parent() {
    for gitlab in [false, true] {
        let (lab, forge) = team(gitlab);
        let (fork, url) = (lab.at(lab.outside("fork.git")), format!("{}/other/triage.git", forge.mock.url()));
        lab.git(&["clone", "-q", "--bare", ".", fork.dir.to_str().unwrap()]);
        lab.git(&["config", &format!("url.{}.insteadOf", fork.dir.display()), &url]);
        lab.git(&["remote", "add", "mine", &url]);
        forge.state().pulls.push(Pull { branch: "harness/agg1".into(), state: "open", ..Pull::default() });
        lab.json(&["run", "--no-adopt"]);
        for action in ["opened", "updated"] {
            let pull = lab.json(&["pr", "--remote", "mine", "--into", "origin"]);
            assert_eq!(json!([pull["action"], pull["number"]]), json!([action, 2]));
        }
        assert!(forge.pulls()[1].from_fork && fork.git(&["branch"]).contains("harness/agg1"));
        assert_eq!(lab.remote().git(&["branch"]), "* main");
    }
}

#[test]
fn a_request_is_still_one_after_a_rebase_and_a_squash_onto_newer_edits() {
    let (lab, forge) = team(false);
    lab.json(&["run"]);
    lab.write("prompt.md", PROMPT.replace("# Triage", "# Reports")).commit("Meanwhile");
    lab.git(&["push", "-q"]);
    lab.git(&["rebase", "-q", "main", "harness/agg1"]);
    lab.git(&["switch", "-q", "main"]);
    lab.harness(&["pr"]).exits(2).says("git push --force-with-lease origin harness/agg1:harness/agg1");
    lab.git(&["push", "-q", "--force-with-lease", "origin", "harness/agg1:harness/agg1"]);
    assert_eq!((&lab.json(&["pr"])["action"], forge.pulls().len()), (&json!("updated"), 1));

    lab.write("prompt.md", lab.read("prompt.md").replace("Label each", "Sort each")).commit("And again");
    lab.git(&["push", "-q"]);
    squash(&lab.teammate("reviewer", &[]), &forge, 1);
    lab.git(&["pull", "-q"]);
    let newest = &lab.json(&["log"])[0];
    assert_eq!(
        json!([newest["label"], newest["pull_request"]["number"], newest["metrics"]]),
        json!(["agg1", 1, null])
    );
    assert_eq!(lab.json(&["gc"])["kept"], json!({}));
}
