//! JSON Lines files of any size, with a whole ATIF trace or one LangSmith run on each line.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use serde_json::Value;

use super::{MAX_BYTES, Traces, atif, is_record, is_run, langsmith};
use crate::base::{AtPath, Error, Result};

/// A broken first line must not cost the whole file.
const SAMPLED_LINES: usize = 5;

struct Line {
    number: usize,
    offset: u64,
    bytes: Vec<u8>,
}

/// The lines that are not blank.
fn lines(path: &Path) -> Result<impl Iterator<Item = Result<Line>> + use<>> {
    let (mut reader, path) = (BufReader::new(File::open(path).at(path)?), path.to_owned());
    let (mut number, mut end) = (0, 0);
    let mut broken = false;
    let all = std::iter::from_fn(move || {
        let mut bytes = Vec::new();
        match (&mut reader).take(MAX_BYTES).read_until(b'\n', &mut bytes).at(&path) {
            Ok(0) => None,
            Ok(length) => {
                (number, end) = (number + 1, end + length as u64);
                Some(Ok(Line { number, offset: end - length as u64, bytes }))
            }
            Err(error) => (!std::mem::replace(&mut broken, true)).then_some(Err(error)),
        }
    });
    Ok(all.filter(|line| !line.as_ref().is_ok_and(|line| line.bytes.trim_ascii().is_empty())))
}

fn parse<T: serde::de::DeserializeOwned>(id: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0)
        .map_err(|error| Error::input(format!("{id}: {error}")))
}

/// None if the file is of another kind.
pub fn read(name: &str, path: &Path) -> Result<Option<Traces>> {
    let start = lines(path)?.take(SAMPLED_LINES).collect::<Result<Vec<_>>>()?;
    // The first line of an indented document closes nothing.
    if start.len() < 2 || !start[0].bytes.trim_ascii().ends_with(b"}") {
        return Ok(None);
    }
    let first = start.iter().find_map(|line| parse::<Value>(name, &line.bytes).ok());
    let Some(first) = first.filter(is_record) else { return Ok(None) };
    let name = name.to_owned();
    if is_run(&first) {
        return runs(name, path).map(Some);
    }
    Ok(Some(Box::new(lines(path)?.map(move |line| {
        let line = line?;
        let id = format!("{name}:{}", line.number);
        let record = parse(&id, &line.bytes)?;
        atif(id, record)
    }))))
}

/// The runs of one trace can lie anywhere in the file, so a first pass notes where.
fn runs(name: String, path: &Path) -> Result<Traces> {
    let mut places = BTreeMap::<String, Vec<(u64, usize)>>::new();
    let mut broken = Vec::new();
    for line in lines(path)? {
        let line = line?;
        match parse::<langsmith::Place>(&format!("{name}:{}", line.number), &line.bytes) {
            Ok(place) => places.entry(place.trace()).or_default().push((line.offset, line.bytes.len())),
            Err(error) => broken.push(Err(error)),
        }
    }
    let file = File::open(path).at(path)?;
    let traces = places.into_iter().map(move |(id, places)| {
        let run = |(offset, length)| {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset).at(&name)?;
            parse(&name, &bytes)
        };
        langsmith::trace(id, places.into_iter().map(run).collect::<Result<_>>()?)
    });
    Ok(Box::new(broken.into_iter().chain(traces)))
}
