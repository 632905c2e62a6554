//! The editor's label for a case. It never sees what production replied.

use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::{Value, json};

use crate::{
    base::{Error, Result, text},
    cases::{Case, Cases, attachment::Attachment, field::as_text, label},
    config::{AgentName, Lists},
    editor::mission,
    model::{Account, Message, Model, Request, System},
    probe::editor_as_judge,
    record::{Ran, Split},
    score::{Reader, json_in},
    services::Services,
};

const MISSION: &str = include_str!("../../templates/missions/label.md");
const MAX_EXAMPLES: usize = 20;
/// For an editor that is a program.
const PROGRAMS_AT_ONCE: usize = 4;

pub struct DraftLabel {
    pub label: Value,
    /// Why the model was not sure.
    pub doubt: Option<String>,
}

/// One for each case; none where the model gave no label. `known` are the cases that have labels already.
pub async fn drafts(
    services: &Rc<Services>,
    cases: &[&Case],
    known: Option<&Cases>,
) -> Result<Vec<Option<DraftLabel>>> {
    let editor = &services.project.config.editor;
    let is_model = editor.is_plain_model() || editor.agent == Some(AgentName::Builtin);
    let model = is_model.then(|| services.models.open(editor, Account::Editor)).transpose()?;
    let (system, bar) =
        (System::new(&instructions(services, known)?), services.progress.bar("drafts", cases.len()));
    let score = &services.project.config.score;
    let form = Form {
        reader: Reader::new(&services.project.config)?,
        has_path: score.answer.is_some(),
        has_classes: !score.classes.is_empty()
            || known.is_some_and(|known| !known.classes.is_empty() && !label::are_objects(&known.all)),
    };
    let one = async |case: &&Case| {
        let said = ask(services, model.as_ref(), &system, case).await?;
        bar.step(0);
        Ok::<_, Error>(said)
    };
    let said: Vec<String> = stream::iter(cases)
        .map(one)
        .buffered(model.as_ref().map_or(PROGRAMS_AT_ONCE, |model| model.ceiling() * 4))
        .try_collect()
        .await?;
    let drafts: Vec<_> = said.iter().map(|said| form.read(text::split_reasoning(said).1)).collect();
    match said.first().filter(|_| drafts.iter().all(Option::is_none)) {
        Some(first) => Err(Error::input(format!(
            "none of the editor's drafts holds a label; the first is {:?}",
            text::line(first, 200)
        ))
        .hint(r#"it is asked for {"reason", "label", "sure"}; set a stronger [editor] model, or correct [score] answer"#)),
        None => Ok(drafts),
    }
}

fn instructions(services: &Services, known: Option<&Cases>) -> Result<String> {
    let project = &services.project;
    let (files, score) = (project.working_harness()?.files, &project.config.score);
    let sent = files
        .iter()
        .filter(|(path, _)| project.layout.component(path).is_some_and(|kind| kind.suits_model()));
    let prompt = sent.map(|(_, file)| file.text()).collect::<Vec<_>>().join("\n\n");
    // Only what a person has settled is an example, and the corrections teach the most.
    let settled = known.into_iter().flat_map(|cases| cases.all.iter().zip(&cases.census.origins));
    let mut settled: Vec<_> =
        settled.filter(|(case, origin)| case.split == Split::Train && !origin.labeller.is_model()).collect();
    settled.sort_by_key(|(case, origin)| (origin.labeller.agreed() != Some(false), case.key));
    let example = |(case, _): &(&Case, _)| {
        json!({ "input": text::clip(&case.shown(), 600), "label": case.expected.join(", ") }).to_string()
    };
    let values = json!({
        "prompt": text::fenced(&prompt),
        "answer": score.answer,
        "is_set": score.lists == Some(Lists::Set),
        "calls": !project.config.harness.functions.is_empty(),
        "classes": known.iter().flat_map(|cases| cases.classes.iter().cloned()).chain(score.classes.iter().map(ToString::to_string)).collect::<Vec<_>>(),
        "examples": settled.iter().take(MAX_EXAMPLES).map(example).collect::<Vec<_>>(),
    });
    mission(project, "label", MISSION, values)
}

async fn ask(services: &Rc<Services>, model: Option<&Model>, system: &System, case: &Case) -> Result<String> {
    let said = match model {
        Some(model) => {
            let files = try_join_all(case.files().iter().map(Attachment::upload)).await?;
            let messages =
                files.into_iter().map(Message::File).chain([Message::User(case.shown())]).collect();
            let reply = model.ask(&Request::with_messages(system, messages), "label").await?;
            reply.map(|reply| if reply.failure.is_some() { String::new() } else { reply.text })
        }
        None => {
            editor_as_judge(services)(
                format!("{}\n\n{}", system.text(), text::fenced(&case.shown())),
                "label".into(),
            )
            .await?
        }
    };
    match said {
        Ran::Done(said) => Ok(said),
        Ran::Unavailable(why) => Err(Error::stopped(format!("the editor gave no draft: {why}"))
            .hint("run the same command again; the drafts so far are kept")),
    }
}

/// What a label looks like in this project.
struct Form {
    reader: Reader,
    /// `[score] answer` is set, so a whole reply is no label.
    has_path: bool,
    has_classes: bool,
}

impl Form {
    /// Some models answer as the prompt that they were shown asks, in place of the draft or inside it.
    fn read(&self, said: &str) -> Option<DraftLabel> {
        let answer = |value: &Value| self.reader.answer_in(value);
        let json = json_in(said, |value| value.get("label").is_some())
            .or_else(|_| json_in(said, |value| answer(value).is_some()));
        let (label, doubt) = match json {
            Ok((mut value, _)) if value.get("label").is_some() => {
                let doubt =
                    (value["sure"] == false).then(|| format!("unsure: {}", as_text(&value["reason"])));
                (answer(&value["label"]).unwrap_or(value["label"].take()), doubt)
            }
            Ok((value, _)) if self.has_path && value.is_object() => (answer(&value)?, None),
            Ok((value, _)) => (answer(&value).unwrap_or(value), None),
            Err(_) if said.split_whitespace().count() < 4 && !said.contains(['{', '`']) => {
                (said.into(), None)
            }
            Err(_) => return None,
        };
        let is_label = !(as_text(&label).trim().is_empty() || (self.has_classes && label.is_object()));
        is_label.then_some(DraftLabel { label, doubt })
    }
}
