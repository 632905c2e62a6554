//! The named strings of a Python, JavaScript or TypeScript program.

use tree_sitter::Node;

use super::{
    Entry, Form, Language, MAX_DEPTH, children, join, parse_tree,
    quoted::{Filling, Piece, Quoted, Tidying},
};

pub fn entries(language: Language, source: &str) -> Vec<Entry> {
    let grammar = match language {
        Language::Python => tree_sitter_python::LANGUAGE,
        Language::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
        _ => tree_sitter_typescript::LANGUAGE_TSX,
    };
    let mut finder =
        Finder { source, is_python: language == Language::Python, filling: None, entries: Vec::new() };
    finder.visit(parse_tree(grammar.into(), source).root_node(), "", 0);
    finder.entries
}

struct Finder<'a> {
    source: &'a str,
    is_python: bool,
    /// Set inside a call that makes templates of its strings.
    filling: Option<Filling>,
    entries: Vec<Entry>,
}

/// `receiver.method(arguments)`, or a plain function as its `method`.
struct Call<'a, 't> {
    receiver: Option<Node<'t>>,
    method: &'a str,
    arguments: Vec<Node<'t>>,
}

impl<'a> Finder<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.source[node.byte_range()]
    }

    /// Finds the names that are given at or below `node`.
    fn visit(&mut self, node: Node, scope: &str, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        let field = |name| node.child_by_field_name(name);
        let named = |name: Node| {
            let name = self.text(name).trim_matches(['"', '\'', '#']);
            let owners = ["self.", "this.", "module.exports.", "exports."];
            join(scope, &owners.iter().find_map(|owner| name.strip_prefix(owner)).unwrap_or(name))
        };
        let (name, value, is_assigned) = match node.kind() {
            "assignment" | "assignment_expression" => (field("left").map(named), field("right"), true),
            "variable_declarator"
            | "public_field_definition"
            | "default_parameter"
            | "typed_default_parameter" => (field("name").map(named), field("value"), true),
            "augmented_assignment" | "augmented_assignment_expression" => {
                (field("left").map(named), Some(node), true)
            }
            "keyword_argument" => (field("name").map(named), field("value"), false),
            "pair" => (field("key").map(named), field("value"), false),
            "export_statement" => (Some(join(scope, &"default")), field("value"), true),
            "return_statement" => (Some(scope.into()), children(node).pop(), true),
            "function_definition"
            | "class_definition"
            | "function_declaration"
            | "class_declaration"
            | "method_definition" => (field("name").map(named), None, false),
            _ => (None, None, false),
        };
        match (name, value) {
            (Some(name), Some(value)) if value == node => {
                self.entries.push(Entry {
                    name,
                    range: node.byte_range(),
                    form: Form::Other { is_assigned },
                });
            }
            (Some(name), Some(value)) => self.value(value, &name, is_assigned, depth + 1),
            (name, _) => {
                let inner = name.as_deref().filter(|_| node.kind() != "export_statement").unwrap_or(scope);
                children(node).into_iter().for_each(|child| self.visit(child, inner, depth + 1));
            }
        }
    }

    fn value(&mut self, node: Node, name: &str, is_assigned: bool, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        let node = bare(node);
        let mut quoted = Quoted::new(self.is_python, name);
        quoted.filling = self.filling;
        if let Some(string) = self.string(node, &mut quoted, depth).filter(|_| !node.has_error()) {
            let range = string.byte_range();
            return self.entries.push(Entry { name: name.into(), range, form: Form::Quoted(quoted) });
        }
        let listed = self.call(node).filter(|call| ["from_messages", "fromMessages"].contains(&call.method));
        match (
            node.kind(),
            listed.and_then(|call| call.arguments.first().copied()),
            node.child_by_field_name("body"),
        ) {
            (_, Some(list), _) => {
                let outer = self.filling.replace(Filling::Braces);
                self.value(list, name, is_assigned, depth + 1);
                self.filling = outer;
            }
            ("arrow_function" | "function_expression", _, Some(body)) if body.kind() == "statement_block" => {
                self.visit(body, name, depth + 1);
            }
            ("arrow_function" | "lambda", _, Some(body)) => self.value(body, name, is_assigned, depth + 1),
            (kind, ..) => {
                self.entries.push(Entry {
                    name: name.into(),
                    range: node.byte_range(),
                    form: Form::Other { is_assigned },
                });
                if !["list", "tuple", "array"].contains(&kind) {
                    return self.visit(node, name, depth + 1);
                }
                for (index, item) in children(node).into_iter().enumerate() {
                    self.value(item, &join(name, &index), false, depth + 1);
                }
            }
        }
    }

    fn call<'t>(&self, node: Node<'t>) -> Option<Call<'a, 't>> {
        let function = node.child_by_field_name("function")?;
        let method = function.child_by_field_name(if self.is_python { "attribute" } else { "property" });
        Some(Call {
            receiver: function.child_by_field_name("object"),
            method: self.text(method.unwrap_or(function)),
            arguments: children(node.child_by_field_name("arguments")?),
        })
    }

    /// Reads a string through the calls that tidy or fill it, and gives the node of its literals.
    fn string<'t>(&self, node: Node<'t>, quoted: &mut Quoted, depth: usize) -> Option<Node<'t>> {
        let node = bare(node);
        if depth > MAX_DEPTH {
            return None;
        } else if node
            .child_by_field_name("operator")
            .is_some_and(|sign| self.is_python && sign.kind() == "%")
        {
            quoted.filling = Some(Filling::Percent);
            return self.string(node.child_by_field_name("left")?, quoted, depth + 1);
        }
        let Some(call) = self.call(node).filter(|call| call.method != "raw") else {
            return self.pieces(node, &mut quoted.pieces).map(|()| node);
        };
        let (inner, tidying) = match (call.method, &call.arguments[..]) {
            ("strip" | "trim", []) => (call.receiver?, Some(Tidying::Trim)),
            ("lstrip" | "trimStart", []) => (call.receiver?, Some(Tidying::TrimStart)),
            ("rstrip" | "trimEnd", []) => (call.receiver?, Some(Tidying::TrimEnd)),
            ("dedent", &[text]) if self.is_python => (text, Some(Tidying::Dedent)),
            ("cleandoc", &[text]) => (text, Some(Tidying::CleanDoc)),
            ("format" | "format_map", _) | ("from_template" | "fromTemplate", [_]) => {
                quoted.filling = Some(Filling::Braces);
                (if call.method.starts_with("format") { call.receiver? } else { call.arguments[0] }, None)
            }
            ("join", &[argument]) => {
                let (mut list, mut separator) = (bare(call.receiver?), argument);
                if self.is_python {
                    (list, separator) = (separator, list);
                }
                quoted.separator = Some(self.piece(separator)?);
                let items = ["list", "tuple", "array"].contains(&list.kind()).then(|| children(list))?;
                quoted.pieces = items.into_iter().map(|item| self.piece(item)).collect::<Option<_>>()?;
                return (!quoted.pieces.is_empty()).then_some(node);
            }
            _ => return None,
        };
        quoted.tidyings.splice(0..0, tidying);
        self.string(inner, quoted, depth + 1)
    }

    /// The literals of a concatenation, in order.
    fn pieces(&self, node: Node, pieces: &mut Vec<Piece>) -> Option<()> {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            let is_sum = node.child_by_field_name("operator").is_some_and(|sign| sign.kind() == "+")
                && node.kind().starts_with("binary_");
            match is_sum || node.kind() == "concatenated_string" {
                true => pending.extend(children(node).into_iter().rev()),
                false => pieces.push(self.piece(node)?),
            }
        }
        Some(())
    }

    fn piece(&self, node: Node) -> Option<Piece> {
        let is_tagged_raw =
            node.child_by_field_name("function").is_some_and(|tag| self.text(tag) == "String.raw");
        let string = if is_tagged_raw { node.child_by_field_name("arguments")? } else { node };
        if !["string", "template_string"].contains(&string.kind()) {
            return None;
        }
        let last = string.child(string.child_count().checked_sub(1)?.try_into().ok()?)?;
        let start = string.child(0)?.end_byte();
        let open = self.source[node.start_byte()..start].to_owned();
        let prefix = open.trim_end_matches(['"', '\'', '`']);
        let quote = open[prefix.len()..].to_owned();
        let has = |letters: [char; 2]| self.is_python && prefix.contains(letters);
        let holes = children(string)
            .into_iter()
            .filter(|child| ["interpolation", "template_substitution"].contains(&child.kind()));
        let content = start..last.end_byte().checked_sub(quote.len()).filter(|end| *end >= start)?;
        (!has(['b', 'B']) && !has(['t', 'T'])).then(|| Piece {
            is_raw: is_tagged_raw || has(['r', 'R']),
            has_holes: has(['f', 'F']) || quote == "`",
            holes: holes.map(|hole| hole.byte_range()).collect(),
            open: open.clone(),
            quote,
            content,
        })
    }
}

/// An expression without the brackets and type assertions around it.
fn bare(mut node: Node<'_>) -> Node<'_> {
    while ["parenthesized_expression", "as_expression", "satisfies_expression"].contains(&node.kind())
        && let Some(&inner) = children(node).first()
    {
        node = inner;
    }
    node
}
