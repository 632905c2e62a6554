//! From logs to new rows of the data file, each with a model's draft for a label.

use std::{collections::HashSet, fs, path::Path, rc::Rc};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    DOUBT, FEEDBACK, REPLY, draft, label_column,
    logs::{self, Call, LeftOut},
    sample::{self, Candidate},
};
use crate::{
    base::{AtPath, Error, Result, secrets, text},
    cases::{
        Cases,
        columns::{LABELLER, MODEL_LABEL, placeholders},
        field::{Field, as_text, find_name},
        table::{Document, Table},
    },
    config::{Config, DataConfig},
    git,
    record::{Digest, Split},
    services::Services,
};

/// Marks the feedback that speaks against a reply.
pub const DISLIKED: &str = "disliked";

#[derive(Default, Serialize)]
pub struct Intake {
    pub calls: usize,
    /// The distinct inputs that the data file lacked.
    pub new_inputs: usize,
    pub added: usize,
    pub held_out: usize,
    /// Drawn, but left out since the model gave no label.
    pub undrafted: usize,
    #[serde(flatten)]
    pub left_out: LeftOut,
}

/// Adds up to `count` rows from the logs at `paths`.
pub async fn add(services: &Rc<Services>, paths: &[String], count: usize) -> Result<Intake> {
    let project = &services.project;
    let (config, prompt) = (&project.config, project.prompt_text(&project.working_harness()?.files));
    let path = config.data.path.as_deref().unwrap_or_default();
    let label = label_column(config)?;
    let is_new = config.root.join(path).metadata().map_or(true, |file| file.len() == 0);
    let known = (!is_new).then(|| Cases::load(project)).transpose()?;
    let mut document = Document::open(config, path)?;
    let (calls, left_out) = logs::read(paths, config.data.encoding.as_deref(), &prompt)?;

    let layout = Layout::new(config, &prompt, &calls, document.columns())?;
    require_private_file(services, path, paths)?;
    let rows: Vec<Map<String, Value>> = calls.iter().map(|call| layout.row(call)).collect();
    let logged = Cases::unlabelled(
        &layout.config,
        Table::of("logs", (1..).zip(rows.into_iter().map(Value::from)).collect()),
        &prompt,
    )?;
    let had: HashSet<Digest> =
        known.iter().flat_map(|cases| &cases.census.origins).map(|origin| origin.identity).collect();
    let new: Vec<_> = logged
        .all
        .iter()
        .zip(&logged.census.origins)
        .filter(|(_, origin)| !had.contains(&origin.identity))
        .collect();
    let candidates = new.iter().map(|(case, origin)| Candidate {
        identity: origin.identity,
        split: case.split,
        text: case.text(),
        is_disliked: calls[origin.row].feedback.iter().any(|said| said.is_bad),
    });
    let drawn = sample::draw(&candidates.collect::<Vec<_>>(), count, layout.config.data.holdout);
    let drawn: Vec<_> = drawn.into_iter().map(|at| new[at]).collect();

    let cases: Vec<_> = drawn.iter().map(|(case, _)| *case).collect();
    let mut drafts = match label {
        Some(_) => draft::drafts(services, &cases, known.as_ref()).await?,
        None => Vec::new(),
    }
    .into_iter();
    let new_inputs = new.iter().map(|(_, origin)| origin.identity).collect::<HashSet<_>>().len();
    let mut intake = Intake { calls: calls.len(), new_inputs, left_out, ..Intake::default() };
    for (case, origin) in drawn {
        let call = &calls[origin.row];
        let mut row: Map<_, _> =
            config.data.id.iter().map(|id| (id.clone(), origin.identity.short().into())).collect();
        row.extend(layout.row(call));
        match (label, drafts.next().flatten()) {
            (Some(column), Some(draft)) => {
                row.extend(
                    [(column, draft.label.clone()), (LABELLER, "model".into()), (MODEL_LABEL, draft.label)]
                        .map(|(name, value)| (name.into(), value)),
                );
                row.extend(draft.doubt.map(|doubt| (DOUBT.into(), doubt.into())));
            }
            (Some(_), None) => {
                intake.undrafted += 1;
                continue;
            }
            (None, _) => {}
        }
        let is_held_out = case.split == Split::Holdout;
        row.extend(
            config
                .data
                .holdout_column
                .clone()
                .map(|side| (side, if is_held_out { "test" } else { "train" }.into())),
        );
        row.extend(call.reply.as_ref().map(|reply| (REPLY.into(), secrets::redact(reply).into())));
        let said = call.feedback.iter().map(|said| {
            format!("{}{}", if said.is_bad { format!("{DISLIKED}, ") } else { String::new() }, said.text)
        });
        row.extend(
            said.reduce(|all, more| format!("{all}; {more}"))
                .map(|said| (FEEDBACK.into(), secrets::redact(&said).into())),
        );
        document.append(row)?;
        intake.added += 1;
        intake.held_out += usize::from(is_held_out);
    }
    keep_from_git(services, &config.root.join(path))?;
    document.save()?;
    Ok(intake)
}

/// In a file that git holds in plain text, the logs' text would go out with the next commit.
fn require_private_file(services: &Services, path: &str, logs: &[String]) -> Result<()> {
    let project = &services.project;
    let is_shared = |log: &String| {
        fs::canonicalize(log).is_ok_and(|log| project.repo.publishes(&[&log.to_string_lossy()]))
    };
    if project.config.data.share_text || !project.repo.publishes(&[path]) || logs.iter().all(is_shared) {
        return Ok(());
    }
    Err(Error::input(format!("git tracks {path}, so your users' text would be committed with it")).hint(
        format!(
            "run `git rm --cached {path}`; or, if that text may be shared, set share_text = true under [data]"
        ),
    ))
}

/// For a file that is about to get the text of cases.
pub fn keep_from_git(services: &Services, file: &Path) -> Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all).at(file)?;
    if !services.project.config.data.share_text && git::ignore(file)? {
        services.progress.note(&format!(
            "{} holds your users' text, so git now ignores it. `git add -f` overrides that.",
            file.file_name().unwrap_or_default().display()
        ));
    }
    Ok(())
}

/// Which columns a logged call fills.
struct Layout {
    /// Those that come from a call's own fields.
    named: Vec<String>,
    /// The one that takes its messages, unless a field has that name.
    input: Option<String>,
    /// For reading such rows as the data file's will be read, and so with the same sides.
    config: Config,
}

impl Layout {
    fn new(config: &Config, prompt: &str, calls: &[Call], columns: &[String]) -> Result<Self> {
        let data = &config.data;
        let usual =
            ["input", "text", "messages"].into_iter().find(|name| find_name(columns.iter(), name).is_some());
        let source = data.input.as_deref().or(usual).unwrap_or("input");
        let offered: Vec<String> = calls
            .iter()
            .flat_map(|call| call.fields.keys())
            .collect::<HashSet<_>>()
            .into_iter()
            .cloned()
            .collect();
        let (input, mut named) = match Field::parse("input", source)? {
            Field::Path(path) if !path.whole.contains(['.', '[']) || columns.contains(&path.whole) => {
                (Some(path.whole), Vec::new())
            }
            field => (None, field.names().into_iter().filter(|name| !name.contains(['.', '['])).collect()),
        };
        named.extend(
            placeholders(prompt, &[columns, &offered].concat()).into_iter().chain(data.files.iter().cloned()),
        );
        named.retain(|name| find_name(input.iter().chain(&*data.label), name).is_none());
        let lacks_input = input.as_ref().filter(|name| {
            find_name(offered.iter(), name).is_none()
                && calls.iter().all(|call| call.turns.is_empty() && call.fields.len() > 1)
        });
        if let Some(missing) =
            named.iter().find(|name| find_name(offered.iter(), name).is_none()).or(lacks_input)
        {
            let mut offered = offered;
            offered.sort();
            return Err(Error::input(format!(
                "the logs have no field {missing}; they have: {}",
                text::line(&offered.join(", "), 300)
            ))
            .hint(
                "set [data] input to what they have, or export the runs that hold the prompt's variables",
            ));
        }
        let mut reading = DataConfig::default();
        (reading.path, reading.input, reading.files) =
            (data.path.clone(), Some(source.into()), data.files.clone());
        reading.holdout = if data.holdout_path.is_some() { 0.0 } else { data.holdout };
        Ok(Self { named, input, config: Config { data: reading, ..config.clone() } })
    }

    /// Without keys: users paste them into chats.
    fn row(&self, call: &Call) -> Map<String, Value> {
        let field = |name: &str| find_name(call.fields.keys(), name).map(|key| call.fields[key].clone());
        let spoken = || match &call.turns[..] {
            [] => call.fields.values().next().filter(|_| call.fields.len() == 1).cloned(),
            [only] => Some(only.text.as_str().into()),
            turns => {
                Some(turns.iter().map(|turn| json!({ "role": turn.role(), "content": turn.text })).collect())
            }
        };
        let input = self.input.iter().map(|name| {
            let is_plain = call.system.is_none() && call.turns.len() < 2;
            (
                name.clone(),
                field(name)
                    .filter(|value| {
                        call.turns.is_empty() || (is_plain && !as_text(value).starts_with(['[', '{']))
                    })
                    .or_else(spoken),
            )
        });
        let cells = input.chain(self.named.iter().map(|name| (name.clone(), field(name))));
        cells.map(|(name, value)| (name, redacted(value.unwrap_or_default()))).collect()
    }
}

fn redacted(value: Value) -> Value {
    match value {
        Value::String(text) => secrets::redact(&text).into(),
        Value::Array(values) => values.into_iter().map(redacted).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, redacted(value))).collect(),
        other => other,
    }
}
