//! Getting started: writing a config from what is there, and checking one.

mod agent;
mod answer;
pub mod check;
mod columns;
mod draft;
mod functions;
mod header;
mod label;
mod logs;
mod prompt;
mod promptfoo;

use std::path::Path;

pub use draft::Draft;

use crate::{
    base::{Error, Result, text},
    cases::{Cases, columns::placeholders, field::Field, label::are_objects},
    config::{AgentName, Config, Lists, Metric},
    harness::{Project, embedded, prompt::Prompt},
    model::Provider,
    record::Split,
    score::Scheme,
    validate::{default_cap, example_sections},
};

/// A class this many times as frequent as another makes accuracy a poor guide.
const IMBALANCE: usize = 2;

/// What the user said. All else is inferred.
#[derive(Default, clap::Args)]
pub struct Given {
    /// The prompt: a file, or FILE#NAME for a string in a program or a settings file. Repeat it for several
    /// [default: prompt.md, an agent's CLAUDE.md or AGENTS.md, or the one prompt in the repo]
    #[arg(long, value_name = "FILE")]
    pub prompt: Vec<String>,
    /// A template for the user's message, as a file or FILE#NAME
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    pub user: Vec<String>,
    /// Definitions of the functions that the model may call, in JSON or YAML
    #[arg(long, value_name = "FILE", conflicts_with = "agent")]
    pub functions: Vec<String>,
    /// Labelled rows: CSV, TSV, JSON Lines, JSON, YAML, Parquet or xlsx. Without it, the cases are tasks for an agent
    #[arg(long, value_name = "FILE")]
    pub data: Option<String>,
    /// Bring over the prompt, provider, tests and assertions of a promptfooconfig.yaml
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "tasks", "agent"])]
    pub from: Option<String>,
    /// The folder of tasks [default: tasks/]
    #[arg(long, value_name = "FOLDER", conflicts_with = "data")]
    pub tasks: Option<String>,
    /// The model that runs the harness, as PROVIDER/NAME
    #[arg(long)]
    pub model: Option<String>,
    /// The agent that runs the harness: builtin, claude, codex or opencode
    #[arg(long, value_parser = named::<AgentName>)]
    pub agent: Option<AgentName>,
    /// Another endpoint for the model's protocol
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The environment variable that holds that endpoint's key
    #[arg(long, value_name = "NAME")]
    pub api_key_env: Option<String>,
    /// The model that edits the harness, at its provider's own endpoint [default: the same model or agent]
    #[arg(long, value_name = "MODEL")]
    pub editor: Option<String>,
    /// The input column, or a template of columns
    #[arg(long, requires = "data", value_name = "COLUMN")]
    pub input: Option<String>,
    /// A column of paths to images or PDFs; repeat it for several
    #[arg(long, requires = "data", value_name = "COLUMN")]
    pub files: Vec<String>,
    /// The label column; repeat it for one label per column
    #[arg(long, requires = "data", value_name = "COLUMN")]
    pub label: Vec<String>,
    /// The column shared by the rows of one case
    #[arg(long, requires = "data", value_name = "COLUMN")]
    pub group: Option<String>,
    /// The sheet, or the JSON key, that holds the rows
    #[arg(long, requires = "data")]
    pub sheet: Option<String>,
    /// The data is production traffic, with no labels yet. Most exports are known for that without it
    #[arg(long, requires = "data", conflicts_with = "label")]
    pub logs: bool,
    /// A file that tells a judge how to score a reply, where there is no right answer
    #[arg(long, requires = "data", value_name = "FILE", conflicts_with = "answer")]
    pub rubric: Option<String>,
    /// Whether the first row names the columns; if not, they are column1, column2 and so on
    #[arg(long, requires = "data", value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,
    /// What a label that is a list means: items in order, a set of tags, or any of several answers
    #[arg(long, requires = "data", value_name = "items|set|any", value_parser = named::<Lists>)]
    pub lists: Option<Lists>,
    /// The data's text encoding, such as windows-1252 or gbk [default: UTF-8]
    #[arg(long, requires = "data")]
    pub encoding: Option<String>,
    /// A JSONPath to the answer in a reply
    #[arg(long, requires = "data", value_name = "PATH")]
    pub answer: Option<String>,
    /// Count a reply that needs repair as unparsed
    #[arg(long, requires = "data")]
    pub strict: bool,
    /// The class that F1 is about; repeat it for several
    #[arg(long, requires = "data", value_name = "CLASS", allow_negative_numbers = true)]
    pub positive: Vec<String>,
    /// What to improve, such as accuracy, f1 or macro_f1
    #[arg(long, value_parser = named::<Metric>)]
    pub metric: Option<Metric>,
}

fn named<T: serde::de::DeserializeOwned>(name: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(name.into())
}

/// A config for the folder `root`. It has been loaded, data and all, before it is returned.
pub fn infer(root: &Path, mut given: Given, replaces: bool) -> Result<Draft> {
    let mut draft = Draft::new(root, replaces);
    let mut import = given.from.as_ref().map(|path| promptfoo::Import::read(&draft, path)).transpose()?;
    if let Some(import) = &mut import {
        import.complete(&mut draft, &mut given)?;
    }
    harness(&mut draft, &given)?;
    executor(&mut draft, &given)?;

    let project = Project::new(draft.config()?)?;
    let files = project.working_harness()?.files;
    let named =
        [&project.config.harness.prompt, &project.config.harness.user, &project.config.harness.functions];
    for path in named.into_iter().flat_map(|paths| paths.iter()).filter(|path| root.join(path).exists()) {
        if files.get(path).and_then(|file| file.as_str()).is_none() {
            return Err(Error::input(format!(
                "{path} cannot be the prompt: it is a link, ignored by git, or not UTF-8"
            ))
            .hint("name an ordinary UTF-8 file that git can track"));
        }
    }
    let prompt = Prompt::new(&project, &files)?;
    if let Some(import) = &mut import {
        import.tests(&mut draft, &mut given, &Vec::from_iter(prompt.variables()))?;
    }
    let (given, asks, prompt) = (&given, prompt.ends_with_user(), prompt.text());
    let size = project.layout.size(&files);
    draft.set("harness", "max_prompt_chars", default_cap(size) as i64, format!("the prompt has {size} now"));
    let always_on = project.layout.always_on_files(&files);
    let examples: Vec<String> =
        always_on.iter().flat_map(|(_, file)| example_sections(&file.text())).collect();
    if !examples.is_empty() {
        draft.set("harness", "protect", examples, "examples may be added to, but not changed");
    }
    if let Some(rubric) = &given.rubric {
        text::read(&root.join(rubric))?;
        draft.set("score", "rubric", draft.relative(rubric), "");
    }
    draft.set_one_or_many("score", "positive", &given.positive, "");
    draft.set_given("score", "metric", given.metric.map(Metric::name));
    draft.set_given("score", "strict", given.strict.then_some(true));
    match &given.data {
        Some(path) if logs::are_given(root, given, path) => logs::infer(&mut draft, given, path, &prompt)?,
        Some(path) => rows(&mut draft, given, path, &prompt, asks)?,
        None => agent::tasks(&mut draft, given)?,
    }
    draft.remarks.extend(import.and_then(|import| import.left_behind()));
    Project::new(draft.config()?)?;
    Ok(draft)
}

/// Sets the files of the prompt.
fn harness(draft: &mut Draft, given: &Given) -> Result<()> {
    let (root, mut prompts, mut user) = (draft.root.clone(), Vec::new(), Vec::new());
    for (paths, found) in [(&given.prompt, &mut prompts), (&given.user, &mut user)] {
        for path in paths {
            found.extend(prompt::in_file(&root, &draft.relative(path))?);
        }
    }
    let agent = match given.data.is_none() || given.agent.is_some() {
        true => Some(agent::infer(draft, given, &mut prompts)?),
        false => None,
    };
    if prompts.is_empty() && user.is_empty() {
        prompts = prompt::usual(&root);
    }
    if prompts.is_empty() && agent.is_some() {
        prompts.push(agent::instructions(agent).into());
        draft.remarks.push(format!("{} does not exist yet; the editors may write it.", prompts[0]));
    } else if prompts.is_empty() && user.is_empty() && given.functions.is_empty() {
        prompts = prompt::in_repo(&root, &draft.relative(given.data.as_deref().unwrap_or_default()))?;
    }
    user.extend(prompts.extract_if(.., |path| agent.is_none() && prompt::is_users(path) == Some(true)));
    let functions: Vec<String> = given.functions.iter().map(|path| draft.relative(path)).collect();
    if let Some(missing) = functions.iter().find(|path| !root.join(path).is_file()) {
        return Err(match missing.rsplit_once('#').filter(|(file, _)| root.join(file).is_file()) {
            Some((file, _)) => Error::input(format!(
                "--functions takes a whole JSON or YAML file, and not a part of {file}"
            ))
            .hint(
                "move the definitions to a file such as tools.json, load it in your program, and name that",
            ),
            None => Error::input(format!("there is no file {missing}"))
                .hint("give --functions a file that exists"),
        });
    }
    for (key, paths) in [("prompt", prompts), ("user", user), ("functions", functions)] {
        draft.set_given("harness", key, Some(paths).filter(|paths| !paths.is_empty()));
    }
    Ok(())
}

/// A lone string that takes in the whole input is sent as the user's message, unless its name says otherwise.
fn settle_role(draft: &mut Draft, prompt: &str, asks: bool) -> Result<()> {
    let config = draft.config()?;
    let ([path], Some(input), false) = (&config.harness.prompt[..], &config.data.input, asks) else {
        return Ok(());
    };
    let names = Field::parse("input", input)?.names();
    let is_string = embedded::split(path).is_some()
        && Project::new(config.clone())?.working_harness()?.files.contains_key(path);
    if is_string && prompt::is_users(path).is_none() && placeholders(prompt, &names).len() >= names.len() {
        draft.settings.retain(|setting| (setting.table, setting.key) != ("harness", "prompt"));
        draft.set(
            "harness",
            "user",
            vec![path.clone()],
            "it holds the input, so it is sent as the user's message",
        );
    }
    Ok(())
}

fn executor(draft: &mut Draft, given: &Given) -> Result<()> {
    // An agent CLI has names of its own for its models.
    let ours = given
        .model
        .iter()
        .filter(|_| !draft.has("executor", "agent") || given.agent == Some(AgentName::Builtin));
    for model in ours.chain(&given.editor).filter(|model| *model != crate::model::STAND_IN) {
        Provider::of(model)?;
    }
    if given.model.is_none() && given.data.is_some() && given.agent.is_none() {
        draft.remarks.push(
            r#"No model was given: under [executor], set model = "PROVIDER/NAME" or command = [...]."#.into(),
        );
    }
    draft.set_given("executor", "model", given.model.as_deref());
    draft.set_given("executor", "base_url", given.base_url.as_deref());
    draft.set_given("executor", "api_key_env", given.api_key_env.as_deref());
    draft.set_given("editor", "model", given.editor.as_deref());
    Ok(())
}

fn rows(draft: &mut Draft, given: &Given, path: &str, prompt: &str, asks: bool) -> Result<()> {
    draft.set("data", "path", draft.relative(path), "");
    let example = answer::Example::find(prompt);
    let label = columns::infer(draft, given, prompt, asks, &example)?;
    settle_role(draft, prompt, asks)?;
    let mut cases = Cases::from_rows(&draft.config()?, prompt)?;
    functions::infer(draft, &cases)?;
    // With functions, a null is a label too.
    if draft.has("harness", "functions") && cases.census.unlabelled.count > 0 {
        cases = Cases::from_rows(&draft.config()?, prompt)?;
    }
    match &given.answer {
        Some(path) => draft.set("score", "answer", path.as_str(), ""),
        None if draft.has("harness", "functions") || draft.config()?.score.gives_scores() => {}
        None if are_objects(&cases.all) => answer::infer_object(draft, &example, &cases),
        None => answer::infer(draft, &example, prompt, &label, &cases.classes),
    }
    metric(draft, given, &cases)?;
    let config: Config = draft.config()?;
    Scheme::new(&config, &cases)?;
    // Unless the data says what is held out, a run decides that by the size of the set.
    let held_out = config.data.names_holdout().then(|| cases.side(Split::Holdout).len());
    let held_out = held_out.map(|count| format!(", {count} of them held out")).unwrap_or_default();
    draft.remarks.push(format!("{}{held_out}.", text::count(cases.all.len(), "case")));
    draft.remarks.extend(check::class_summary(&cases));
    Ok(())
}

fn metric(draft: &mut Draft, given: &Given, cases: &Cases) -> Result<()> {
    let (counts, is_set) = (cases.class_counts(), draft.config()?.score.lists == Some(Lists::Set));
    let imbalanced = matches!(counts[..], [(_, most), .., (_, fewest)] if most >= fewest * IMBALANCE);
    let wants_positive = given.metric.map_or(imbalanced, Metric::needs_positive);
    if let [(_, most), (rarer, fewest)] = counts[..]
        && imbalanced
        && !is_set
        && wants_positive
        && given.positive.is_empty()
    {
        let share = 100.0 * fewest as f64 / (most + fewest) as f64;
        draft.set("score", "positive", rarer, format!("the rarer class, {share:.0}% of the labels"));
    }
    let (metric, why) = match () {
        _ if given.metric.is_some() || given.rubric.is_some() => return Ok(()),
        _ if draft.has("score", "checks") => (Metric::Mean, "of each case's checks"),
        _ if draft.has("score", "positive") => (Metric::F1, "precision and recall of the positive class"),
        _ if are_objects(&cases.all) => (Metric::Mean, "the share of fields that are right"),
        _ if is_set => (Metric::F1, "precision and recall over all tags"),
        _ if imbalanced => (Metric::MacroF1, "the classes differ in size, and each counts the same"),
        _ if counts.is_empty() => (Metric::Accuracy, "the answers are numbers or free text"),
        _ => (Metric::Accuracy, "the classes are about even"),
    };
    draft.set("score", "metric", metric.name(), why);
    Ok(())
}
