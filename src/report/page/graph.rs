//! A run as a graph: the base on top, and each version below those that it was made from.

use serde::Serialize;

use super::{Block, Source};
use crate::{
    base::text,
    history::{Measurement, Verdict},
};

/// From one node to the next, in pixels.
const COLUMN: usize = 164;
const ROW: usize = 78;
const LABEL_CHARS: usize = 16;

#[derive(Serialize)]
pub struct Graph {
    width: usize,
    height: usize,
    nodes: Vec<Node>,
}

#[derive(Default, Serialize)]
struct Node {
    label: String,
    figure: String,
    /// Their places among the nodes, all before this one.
    parents: Vec<usize>,
    is_winner: bool,
    is_verdict: bool,
    /// The centre.
    x: usize,
    y: usize,
}

impl Source<'_> {
    pub(super) fn graph(&self) -> Vec<Block> {
        let versions = &self.summary.versions;
        if versions.len() < 2 {
            return Vec::new();
        }
        let winner = versions.iter().position(|version| Some(&version.label) == self.summary.winner.as_ref());
        let mut nodes: Vec<Node> = Vec::new();
        for (place, version) in versions.iter().enumerate() {
            let mut parents: Vec<usize> = Vec::new();
            for earlier in (1..place).rev() {
                if self.descends(place, earlier)
                    && !parents.iter().any(|&nearer| self.descends(nearer, earlier))
                {
                    parents.insert(0, earlier);
                }
            }
            parents.extend((place > 0 && parents.is_empty()).then_some(0));
            let figure = version.train.as_ref().and_then(Measurement::show_value);
            nodes.push(Node {
                label: text::line(&version.label, LABEL_CHARS),
                figure: figure.unwrap_or("not measured".into()),
                parents,
                is_winner: Some(place) == winner,
                ..Node::default()
            });
        }
        if let Some((winner, verdict)) = winner.filter(|&winner| winner > 0).zip(self.summary.verdict) {
            nodes.push(Node {
                label: if verdict == Verdict::Kept { "not adopted".into() } else { verdict.to_string() },
                figure: self.summary.adoption.map(|commit| commit.short()).unwrap_or_default(),
                parents: vec![winner],
                is_verdict: true,
                ..Node::default()
            });
        }
        let caption = self
            .conditions
            .as_ref()
            .map(|it| Block::Aside(format!("With {} on the training cases.", it.metric_name())));
        [Block::Graph(lay_out(nodes))].into_iter().chain(caption).collect()
    }
}

fn lay_out(mut nodes: Vec<Node>) -> Graph {
    let (mut depths, mut rows) = (Vec::<usize>::new(), Vec::<Vec<usize>>::new());
    for (place, node) in nodes.iter().enumerate() {
        let depth = node.parents.iter().map(|&parent| depths[parent] + 1).max().unwrap_or(0);
        depths.push(depth);
        rows.resize(rows.len().max(depth + 1), Vec::new());
        rows[depth].push(place);
    }
    let width = rows.iter().map(Vec::len).max().unwrap_or(0) * COLUMN;
    for (depth, row) in rows.iter().enumerate() {
        for (column, &place) in row.iter().enumerate() {
            nodes[place].x = match (row.len(), &nodes[place].parents[..]) {
                (1, &[only]) => nodes[only].x,
                _ => (width - row.len() * COLUMN + COLUMN) / 2 + column * COLUMN,
            };
            nodes[place].y = depth * ROW + ROW / 2;
        }
    }
    Graph { width, height: rows.len() * ROW, nodes }
}
