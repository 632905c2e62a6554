//! From the rows of a table to cases: grouped into records, named and split.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::{
    Case, Cases, Census, Input, Row, Turn,
    attachment::{self, Attachment},
    census::{Labeller, Origin},
    columns::{Columns, ROWS, conversation, placeholders},
    field::{Field, as_text, find_name, pick},
    label, split_of,
    table::Table,
};
use crate::{
    base::{Error, Result, text},
    config::{Config, ScoreConfig},
    record::{Digest, Split},
};

/// One row, or the rows of one group.
struct Record {
    line: usize,
    /// The place of its first row in the table.
    row: usize,
    labeller: Labeller,
    name: Option<String>,
    rows: Vec<Value>,
    labels: Option<Vec<String>>,
    held_out: bool,
    must_pass: bool,
}

/// A case that has no id and no side yet.
struct UnplacedCase {
    case: Case,
    place: String,
    name: Option<String>,
    origin: Origin,
    held_out: bool,
}

/// `prompt` is the always-on text: the columns that it names as a template go with each case.
pub fn load(config: &Config, path: &str, prompt: &str) -> Result<Cases> {
    let wanted = Columns::wanted(config)?;
    let paths = [path].into_iter().chain(config.data.holdout_path.as_deref());
    of_tables(config, paths.map(|path| Table::read(&config.root, path, &config.data, &wanted)), prompt)
}

impl Cases {
    /// The cases of rows that have no labels yet.
    pub fn unlabelled(config: &Config, mut table: Table, prompt: &str) -> Result<Self> {
        table.source.path = config.data.path.clone().unwrap_or_default();
        table.columns.push("label".into());
        table.rows.iter_mut().for_each(|(_, row)| row["label"] = "?".into());
        of_tables(
            &Config { score: ScoreConfig::default(), ..config.clone() },
            [Ok(table)].into_iter(),
            prompt,
        )
    }
}

/// A second table holds the held-out rows.
fn of_tables(config: &Config, tables: impl Iterator<Item = Result<Table>>, prompt: &str) -> Result<Cases> {
    let mut census = Census::default();
    let mut drafts = Vec::new();
    for (file, table) in tables.enumerate() {
        let table = table?;
        let path = &table.source.path.clone();
        let in_prompt = placeholders(prompt, &table.columns);
        let columns = Columns::new(config, &table, &in_prompt)?;
        census.columns.extend(table.columns);
        census.rows += table.rows.len();
        census.sources.push(table.source);
        let records = records(path, table.rows, &columns)?;
        let per_item = columns.group.is_some().then(|| per_item_columns(&records, &columns));
        let reader = Reader { config, file, path, columns, in_prompt, per_item };
        for mut record in records {
            record.held_out |= file > 0;
            drafts.extend(reader.draft(record, &mut census)?);
        }
    }
    if drafts.is_empty() {
        let path = &census.sources[0].path;
        return Err(Error::input(format!("no row of {path} has both an input and a label"))
            .hint("check [data] input and label"));
    }
    // The one is likely to be a header, or a remark.
    if let [only] = &drafts[..]
        && census.without_input.count > 1
    {
        return Err(Error::input(format!("the input is empty in every row but {}", only.place))
            .hint("check [data] input, and that its column is filled"));
    }
    split(config, &mut drafts, &mut census);
    name(&mut drafts)?;
    census.origins = drafts.iter().map(|draft| draft.origin).collect();
    let mut all: Vec<Case> = drafts.into_iter().map(|draft| draft.case).collect();
    let classes = label::unify(&mut all, &config.score)?;
    Ok(Cases::new(all, classes, census))
}

fn bad_row(path: &str, line: usize, cause: String) -> Error {
    Error::input(format!("{path}:{line}: {cause}")).hint("correct that row, or [data] in the config")
}

fn records(path: &str, rows: Vec<(usize, Value)>, columns: &Columns) -> Result<Vec<Record>> {
    let mut records: Vec<Record> = Vec::new();
    let mut groups = HashMap::new();
    for (number, (line, mut row)) in rows.into_iter().enumerate() {
        let bad = |cause| bad_row(path, line, cause);
        let labels = columns.take_labels(&mut row).map_err(bad)?;
        let labeller = columns.take_labeller(&mut row, labels.as_deref());
        let held_out = columns.is_held_out(&mut row).map_err(bad)?;
        let must_pass = columns.take_must_pass(&mut row).map_err(bad)?;
        let naming = columns.group.as_ref().or(columns.id.as_ref());
        let name = naming.map(|column| as_text(&column.read(&mut row, false)).trim().to_owned());
        if let Some(column) = naming.filter(|_| name.as_deref() == Some("") && labels.is_some()) {
            return Err(bad(format!("{} is empty", column.whole)));
        }
        let at = match name.as_ref().filter(|_| columns.group.is_some()) {
            Some(group) => *groups.entry(label::key(group)).or_insert(records.len()),
            None => records.len(),
        };
        match records.get_mut(at) {
            None => records.push(Record {
                line,
                row: number,
                labeller,
                name,
                rows: vec![row],
                labels,
                held_out,
                must_pass,
            }),
            Some(record) => {
                record.rows.push(row);
                record.held_out |= held_out;
                record.must_pass |= must_pass;
                record.labels = record.labels.take().zip(labels).map(|(mut all, more)| {
                    all.extend(more);
                    all
                });
            }
        }
    }
    Ok(records)
}

/// The columns that differ between the rows of some group. The others are their record's context.
fn per_item_columns(records: &[Record], columns: &Columns) -> BTreeSet<String> {
    let mut differing = BTreeSet::new();
    for record in records {
        let mut first = HashMap::new();
        let cells = record.rows.iter().filter_map(Value::as_object).flatten();
        for (name, value) in cells.filter(|(_, value)| !is_blank(value)) {
            if *first.entry(name).or_insert(value) != value {
                differing.insert(name.clone());
            }
        }
    }
    if let Field::Path(path) = &columns.input {
        differing.insert(path.whole.clone());
    }
    differing
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

fn numbered(values: impl Iterator<Item = Value>) -> Value {
    let lines = values.zip(1..).map(|(value, number)| format!("{number}. {}", as_text(&value)));
    lines.collect::<Vec<_>>().join("\n").into()
}

struct Reader<'a> {
    config: &'a Config,
    file: usize,
    path: &'a str,
    columns: Columns,
    in_prompt: Vec<String>,
    /// Set where rows are grouped.
    per_item: Option<BTreeSet<String>>,
}

impl Reader<'_> {
    /// A group as one row: its context once, and each other column as a numbered list.
    fn merged(rows: Vec<Value>, per_item: &BTreeSet<String>) -> Value {
        let mut merged = Map::new();
        for (name, value) in rows.iter().filter_map(Value::as_object).flatten() {
            if merged.get(name).is_none_or(is_blank) {
                let list = || numbered(rows.iter().map(|row| row[name].clone()));
                merged.insert(name.clone(), if per_item.contains(name) { list() } else { value.clone() });
            }
        }
        merged.insert(ROWS.into(), rows.into());
        merged.into()
    }

    /// The rows of a group may each name the same file.
    fn files(&self, rows: &mut [Value]) -> Result<Vec<Attachment>, String> {
        let mut names = Vec::new();
        for (row, column) in
            (0..rows.len()).flat_map(|row| self.columns.files.iter().map(move |column| (row, column)))
        {
            let new = attachment::names(&column.read(&mut rows[row], false));
            names.extend(new.into_iter().filter(|name| !names.contains(name)).collect::<Vec<_>>());
        }
        names.iter().map(|name| Attachment::open(&self.config.root, self.path, name)).collect()
    }

    fn draft(&self, mut record: Record, census: &mut Census) -> Result<Option<UnplacedCase>> {
        let place = format!("{}:{}", self.path, record.line);
        let bad = |cause| bad_row(self.path, record.line, cause);
        let Some(expected) = record.labels else {
            census.unlabelled.add(&place);
            return Ok(None);
        };
        let files = self.files(&mut record.rows).map_err(bad)?;
        let in_column = match (&self.columns.input, &self.per_item) {
            (Field::Path(path), None) => path.read(&mut record.rows[0], false),
            (Field::Path(path), Some(_)) => numbered(record.rows.iter_mut().map(|row| path.read(row, false))),
            (Field::Template(_), _) => Value::Null,
        };
        let row = match &self.per_item {
            Some(per_item) => Self::merged(record.rows, per_item),
            None => record.rows.swap_remove(0),
        };
        let (input, mut parts) = match &self.columns.input {
            Field::Path(_) => (in_column.clone(), vec![in_column]),
            Field::Template(template) => (
                template.render(&row).map_err(bad)?.into(),
                pick(&row, &template.names).into_values().collect(),
            ),
        };
        let messages = match conversation(&input).map_err(bad)? {
            Some((turns, had_system)) => {
                if had_system {
                    census.system_messages.add(&place);
                }
                parts = turns.iter().map(|turn| turn.text.as_str().into()).collect();
                turns
            }
            None => vec![Turn { from_user: true, text: as_text(&input).into_owned() }],
        };
        let mut fields = pick(&row, &self.in_prompt);
        // A label was taken out of the row, so a placeholder for it finds nothing.
        fields.retain(|name, _| row.as_object().is_some_and(|row| find_name(row.keys(), name).is_some()));
        let is_unsent = |text: &&str| {
            files.is_empty()
                && attachment::is_named(text)
                && attachment::find(&self.config.root, self.path, text).is_some()
        };
        if self.config.executor.is_plain_model()
            && let Some(name) = parts.iter().filter_map(Value::as_str).find(is_unsent)
        {
            return Err(Error::input(format!(
                "{place}: the model would be sent the name {}, and not that file",
                text::line(name, 200)
            ))
            .hint("name its column under [data] files"));
        }
        parts.extend(files.iter().map(|file| file.digest.to_string().into()));
        if parts.iter().chain(fields.values()).all(is_blank) {
            census.without_input.add(&place);
            return Ok(None);
        }
        let identity = Digest::of(parts.iter().chain(fields.values()).map(|part| text::fold(&as_text(part))));
        let turns: Vec<_> = messages.iter().map(|turn| (turn.from_user, &turn.text)).collect();
        let key =
            files.iter().fold(Digest::of_json(&(turns, &fields)), |key, file| key.with(file.digest.bytes()));
        let input = Input::Row(Row { messages, fields, files });
        let case = Case {
            id: String::new(),
            key,
            split: Split::Train,
            input,
            expected,
            must_pass: record.must_pass,
        };
        let origin = Origin { file: self.file, row: record.row, identity, labeller: record.labeller };
        Ok(Some(UnplacedCase { case, place, name: record.name, origin, held_out: record.held_out }))
    }
}

fn split(config: &Config, drafts: &mut [UnplacedCase], census: &mut Census) {
    let data = &config.data;
    let given = data.holdout_column.is_some() || data.holdout_path.is_some();
    // A group goes by its name, so that adding or reordering its rows does not move it.
    let seed = |draft: &UnplacedCase| match draft.name.as_ref().filter(|_| data.group.is_some()) {
        Some(group) => Digest::of([label::key(group)]),
        None => draft.origin.identity,
    };
    let labels = |draft: &UnplacedCase| Digest::of(draft.case.expected.iter().map(|label| label::key(label)));
    let mut twins: HashMap<Digest, (Digest, bool, Digest)> = HashMap::with_capacity(drafts.len());
    for draft in drafts.iter() {
        let Some((least, held_out, first_labels)) = twins.get_mut(&draft.origin.identity) else {
            twins.insert(draft.origin.identity, (seed(draft), draft.held_out, labels(draft)));
            continue;
        };
        let count =
            if *first_labels == labels(draft) { &mut census.duplicates } else { &mut census.conflicts };
        count.add(&draft.place);
        *least = seed(draft).min(*least);
        *held_out |= draft.held_out;
    }
    for draft in drafts {
        let (least, held_out, _) = twins[&draft.origin.identity];
        if held_out && !draft.held_out {
            census.moved_to_holdout.add(&draft.place);
        }
        draft.case.split = match (given, held_out) {
            (false, _) => split_of(least, data.holdout),
            (true, true) => Split::Holdout,
            (true, false) => Split::Train,
        };
    }
}

fn name(drafts: &mut [UnplacedCase]) -> Result<()> {
    // Duplicates are numbered in an order of their own, not the file's.
    let mut order: Vec<&mut UnplacedCase> = drafts.iter_mut().collect();
    order.sort_by(|a, b| (a.case.key, &a.case.expected).cmp(&(b.case.key, &b.case.expected)));
    let mut taken: HashMap<String, (usize, &str, bool)> = HashMap::with_capacity(order.len());
    for draft in order {
        let name = draft.name.clone().unwrap_or_else(|| draft.origin.identity.short());
        let (count, other, other_held_out) =
            taken.entry(name.clone()).or_insert((0, &draft.place, draft.held_out));
        *count += 1;
        // A second file may well number its rows from 1 again.
        if *count > 1 && draft.name.is_some() && *other_held_out == draft.held_out {
            return Err(Error::input(format!(
                "{other} and {} have the same id, {}",
                draft.place,
                text::line(&name, 40)
            ))
            .hint("make the ids unique, or use [data] group if such rows are the items of one record"));
        }
        draft.case.id = if *count == 1 { name } else { format!("{name}~{count}") };
    }
    Ok(())
}
