//! Model and command editors, as `propose` runs them.

use serde_json::json;

use crate::{
    endpoints::PROVIDERS,
    support::{Labelling, Mock, PROMPT, Request, Response},
};

/// One undivided editor, which is this model.
fn edited_by(
    provider: &str,
    answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
) -> (Labelling, Mock) {
    let (project, editor) = (small(), Mock::start(answer));
    project.set("editor", "command", "").set("editor", "model", &format!("'{provider}/editor'"));
    project.set("editor", "base_url", &format!("'{}'", editor.url()));
    (project, editor)
}

fn small() -> Labelling {
    let project = Labelling::new();
    project.set("round", "divided", "false").write("labels.csv", Labelling::csv(24));
    project
}

fn candidate(project: &Labelling) -> Option<String> {
    let branch = project.git(&["for-each-ref", "--format=%(refname)", "refs/heads/harness"]);
    (!branch.is_empty()).then(|| project.run("git", &["show", &format!("{branch}:prompt.md")]).stdout)
}

fn patch() -> serde_json::Value {
    json!({ "action": "replace", "path": "prompt.md", "old": "Rules\n\nUrgent: fire", "new": "Rules\n\nUrgent: smoke\nUrgent: fire" })
}

fn patched() -> String {
    PROMPT.replace("Urgent: fire", "Urgent: smoke\nUrgent: fire")
}

fn read_then_patch(request: &Request) -> Response {
    match request.tool_results().len() {
        0 => Response::tool_call("search", json!({ "pattern": "smoke", "path": "$HARNESS_EVIDENCE" }))
            .and_call("read", json!({ "path": "../../labels.csv" }))
            .reasoning("Look first."),
        2 => Response::tool_call("replace", patch()),
        _ => Response::text("Name smoke as a hazard"),
    }
}

#[test]
fn a_model_edits_through_tools_in_every_protocol() {
    for provider in PROVIDERS {
        let (project, editor) = edited_by(provider, read_then_patch);
        project.harness(&["propose"]).exits(0);
        assert_eq!(candidate(&project), Some(patched()), "{provider}");
        let last = editor.requests().pop().unwrap();
        let results = last.tool_results();
        assert!(
            results[0].contains("wrote about smoke") && results[1].contains("outside your folder"),
            "{results:?}"
        );
        assert!(last.body.contains("Look first."), "{provider} lost its reasoning");
        assert_eq!(last.body.contains("\"signed\""), provider != "openai");
    }
}

#[test]
fn a_crlf_prompt_keeps_its_line_ends() {
    let (project, _editor) = edited_by("openai", read_then_patch);
    project.write("prompt.md", PROMPT.replace('\n', "\r\n")).commit("Save on Windows");
    project.harness(&["propose"]).exits(0);
    assert_eq!(candidate(&project), Some(patched().replace('\n', "\r\n")));
}

#[test]
fn a_model_without_tools_sends_patches_as_json() {
    let with_tools =
        [Response::status(400, "tiny does not support tools"), Response::text("I would add a rule.")];
    for (with_tools, takes_schema) in with_tools.into_iter().zip([true, false]) {
        let (project, editor) = edited_by("openai", move |request| {
            let edit = if request.users().len() == 1 {
                json!({ "path": "prompt.md", "old": "absent", "new": "" })
            } else {
                patch()
            };
            if !request.tools().is_empty() {
                with_tools.clone()
            } else if !takes_schema && request.json["response_format"].is_object() {
                Response::status(400, "this response_format is unavailable")
            } else {
                Response::text(format!(
                    "```json\n{}\n```",
                    json!({ "reasons": "Name smoke", "edits": [edit] })
                ))
            }
        });
        project.harness(&["propose"]).exits(0);
        assert_eq!(candidate(&project), Some(patched()));
        assert!(editor.requests().pop().unwrap().user().contains("`old` is not in the file"));
    }
}

#[test]
fn a_model_that_fails_gives_no_candidate_and_says_why() {
    let cases = [
        (Response::tool_call("replace", patch()).cut_off(), "was cut off"),
        (Response::text("").reasoning("Hmm.").cut_off(), "only reasoned"),
        (Response::status(400, "prompt is too long"), "lower [round] evidence_chars"),
        (Response::tool_call("list", json!({})), "no answer after 60 turns"),
        (Response::text("All is well, I think."), "no usable patch"),
    ];
    for (response, reason) in cases {
        let (project, _editor) = edited_by("anthropic", move |_| response.clone());
        project.harness(&["propose"]).exits(0).says(reason);
        assert_eq!(candidate(&project), None);
    }
}

#[test]
fn a_model_that_is_silent_until_its_time_is_up_gives_no_candidate() {
    let (project, editor) = edited_by("openai", |_| {
        std::thread::sleep(std::time::Duration::from_secs(30));
        Response::text("Too late")
    });
    project.set("editor", "timeout", "0.5").harness(&["propose"]).exits(0).says("did not finish in time");
    assert_eq!((candidate(&project), editor.requests().len()), (None, 1));
}

#[test]
fn after_an_outage_a_model_goes_on_from_its_last_turn() {
    let (project, editor) = edited_by("openai", |request| match request.number {
        1..=10 => Response::outage(),
        _ => read_then_patch(request),
    });
    project.harness(&["propose"]).exits(3).says("the editor is unavailable");
    project.harness(&["propose"]).exits(0);
    assert_eq!(candidate(&project), Some(patched()));
    assert_eq!(editor.requests().iter().filter(|request| request.tool_results().is_empty()).count(), 1);
}

#[test]
fn a_command_gets_its_mission_and_cannot_change_the_evidence() {
    let project = small();
    project.editor(
        r#"set -e
grep -q 'Your mission'
grep -rq smoke "$HARNESS_EVIDENCE"
if [ -e .git ] || touch "$HARNESS_EVIDENCE/note"; then exit 1; fi
add Rules "Urgent: $HARNESS_ROLE""#,
    );
    project.harness(&["propose"]).exits(0);
    assert!(candidate(&project).unwrap().contains("Urgent: undivided"));
}

#[test]
fn a_command_that_fails_gives_no_candidate_and_one_with_an_outage_stops_the_run() {
    for (script, status, reason) in
        [("echo broken >&2; exit 1", 0, "broken"), ("sleep 30", 0, "was stopped"), ("exit 75", 3, "outage")]
    {
        let project = small();
        project.editor(&format!("add Rules 'Urgent: smoke'; {script}"));
        project.set("editor", "timeout", if script == "sleep 30" { "0.3" } else { "" });
        project.harness(&["propose"]).exits(status).says(reason);
        assert_eq!(candidate(&project), None);
    }
}
