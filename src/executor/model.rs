//! One model call per case, with the harness's messages and functions.

use std::{
    cell::{OnceCell, RefCell},
    collections::{HashMap, hash_map::Entry},
    rc::Rc,
};

use futures_util::{FutureExt, StreamExt, future::try_join_all};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Attempts;
use crate::{
    base::Result,
    cases::{
        Case, Input, Turn,
        attachment::Attachment,
        field::{Field, find_name},
    },
    config::Runner,
    harness::{
        Harness,
        embedded::Speaker,
        functions::Function,
        prompt::{Fields, Filled, Prompt},
    },
    model::{Account, Message, Model, Reply, Request, System, Tool, Upload},
    record::{Attempt, Digest, Ran},
    services::Services,
};

/// A server that takes so few calls at once is mostly a local one. It keeps few prompts in its cache, and takes many
/// times as long for a call with another.
const NARROW: usize = 4;

pub struct ModelExecutor {
    services: Rc<Services>,
    model: Model,
    identity: Digest,
    /// The columns that `[data] input` reads, if it is set.
    input: Option<Vec<String>>,
    turn: Mutex<()>,
    /// By the harness's digest, each with its system prompt if that is the same for every case.
    prompts: RefCell<HashMap<Digest, (Prompt, Option<System>)>>,
    /// Whether the user's own prompt has a value for each variable.
    is_filled: OnceCell<Result<()>>,
}

impl ModelExecutor {
    pub fn new(services: &Rc<Services>, runner: &Runner) -> Result<Self> {
        let project = &services.project;
        let model = services.models.open(runner, Account::Executor)?;
        let input =
            project.config.data.input.as_ref().map(|source| Field::parse("input", source)).transpose()?;
        let fixed = Prompt::fixed_values(project)?;
        Ok(Self {
            services: services.clone(),
            identity: if fixed.is_empty() {
                model.identity()
            } else {
                Digest::of_json(&(model.identity(), fixed))
            },
            model,
            input: input.map(|input| input.names()),
            prompts: RefCell::default(),
            turn: Mutex::default(),
            is_filled: OnceCell::new(),
        })
    }

    pub fn name(&self) -> String {
        self.model.name().into()
    }

    pub fn identity(&self) -> Digest {
        self.identity
    }

    pub fn ceiling(&self) -> usize {
        self.model.ceiling()
    }

    pub fn is_narrow(&self) -> bool {
        self.ceiling() <= NARROW
    }

    /// On a narrow server, versions run one after another.
    pub fn in_turn<'a>(&'a self, attempts: Attempts<'a>) -> Attempts<'a> {
        if !self.is_narrow() {
            return attempts;
        }
        let holding = move |turn| {
            attempts.inspect(move |_| {
                let _until_the_stream_is_dropped = &turn;
            })
        };
        self.turn.lock().map(holding).flatten_stream().boxed_local()
    }

    pub fn preview(&self, harness: &Harness, case: &Case) -> Result<String> {
        Ok(self.model.preview(&self.outline(harness, case)?))
    }

    pub fn cached(&self, harness: &Harness, case: &Case, trial: u32) -> Option<Attempt> {
        self.model.cached(&self.outline(harness, case).ok()?, &trial.to_string()).map(attempt)
    }

    pub async fn run(&self, harness: &Harness, case: &Case, trial: u32) -> Result<Ran<Attempt>> {
        let files = try_join_all(case.files().iter().map(Attachment::upload)).await?;
        Ok(self.model.ask(&self.request(harness, case, files)?, &trial.to_string()).await?.map(attempt))
    }

    /// The request without the content of its files.
    fn outline(&self, harness: &Harness, case: &Case) -> Result<Request> {
        self.request(harness, case, case.files().iter().map(Attachment::outline).collect())
    }

    fn request(&self, harness: &Harness, case: &Case, files: Vec<Upload>) -> Result<Request> {
        let mut prompts = self.prompts.borrow_mut();
        let (prompt, shared) = match prompts.entry(harness.digest) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((Prompt::new(&self.services.project, &harness.files)?, None)),
        };
        let (none, text) = (Fields::new(), case.text());
        let (fields, own) = match &case.input {
            Input::Row(row) => (&row.fields, &row.messages[..]),
            Input::Task(_) => (&none, &[Turn { from_user: true, text: text.to_string() }][..]),
        };
        let project = &self.services.project;
        let require_filled =
            || Prompt::new(project, &project.working_harness()?.files)?.require_filled(fields);
        self.is_filled.get_or_init(require_filled).clone()?;
        let is_field = |name: &String| find_name(fields.keys(), name).is_some();
        let is_in_fields = self.input.as_ref().map_or(!fields.is_empty(), |names| names.iter().all(is_field));
        let Filled { system, varies, turns, holds_input } =
            prompt.fill(fields, (!is_in_fields && !text.is_empty()).then_some(&*text))?;
        let system = match varies {
            true => System::once(&system),
            false => shared.get_or_insert_with(|| System::new(&system)).clone(),
        };
        let message = |from_user, text: &str| {
            if from_user { Message::User(text.into()) } else { Message::assistant(text) }
        };
        let mut messages =
            Vec::from_iter(turns.iter().map(|(speaker, text)| message(*speaker == Speaker::User, text)));
        if !holds_input && (files.is_empty() || !text.is_empty()) {
            let own = || own.iter().map(|turn| message(turn.from_user, &turn.text)).collect();
            messages.extend(Message::with_calls(&text).unwrap_or_else(own));
        }
        let last = messages.len() - usize::from(matches!(messages.last(), Some(Message::User(_))));
        messages.splice(last..last, files.into_iter().map(Message::File));
        let tools =
            prompt.functions.iter().cloned().map(|Function { name, description, parameters, strict }| Tool {
                name,
                description,
                parameters,
                strict,
            });
        Ok(Request {
            tools: tools.collect(),
            ends_at_call: true,
            ..Request::with_messages(&system, messages)
        })
    }
}

/// Where the model called functions, the calls are its reply.
fn attempt(reply: Reply) -> Attempt {
    let Reply { text, reasoning, calls, failure, detail, usage, seconds, model, .. } = reply;
    let mut calls: Vec<Value> =
        calls.iter().map(|call| json!({ "name": call.name, "arguments": call.arguments })).collect();
    let (reply, reasoning) = match calls.len() {
        0 => (text, reasoning),
        count => {
            let calls = if count == 1 { calls.remove(0) } else { calls.into() };
            (calls.to_string(), reasoning.or(Some(text).filter(|text| !text.is_empty())))
        }
    };
    Attempt { reply, reasoning, failure, detail, usage, seconds, model, ..Attempt::default() }
}
