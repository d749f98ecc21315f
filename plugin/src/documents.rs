//! Parses YAML and JSON as kubectl does, and remembers the position of every field.

use std::fmt;
use std::rc::Rc;

use redisop_api::admission::identify;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Location, Options, Spanned, UserMessageFormatter};

const MOST_VALUES: usize = 1_000_000;
const MOST_FROM_ALIASES: usize = 50_000;
const MOST_TEXT: usize = 32 << 20;
const DEEPEST: usize = 64;

/// The name and text of an input file.
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

/// One object from a file, with the positions of its fields.
pub struct Document {
    pub value: Value,
    source: Rc<Source>,
    /// The byte offset in the file that the offsets of the document's nodes are relative to.
    base: usize,
    root: Node,
}

/// A position in a file, with the text of its line.
pub struct Place<'a> {
    source: &'a Source,
    pub line: usize,
    /// The text of the line, split at this position.
    pub text: (&'a str, &'a str),
}

/// A position in a file, without the file's text. Lines and columns count characters, from 1.
#[derive(Clone, Debug)]
pub struct Position {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

/// The error for a file that cannot be read.
#[derive(Debug)]
pub struct Unreadable {
    /// The start of the file, if the cause is not at one place in it.
    pub position: Position,
    is_whole_file: bool,
    pub cause: String,
}

/// A value with its byte offset. For an entry of a map, the offset is that of the key.
struct Node {
    offset: usize,
    content: Content,
}

enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Source {
    /// Indexes the lines of `text`. `name` is how messages refer to the file.
    pub fn new(name: String, text: String) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name, text, line_starts }
    }

    fn place(&self, offset: usize) -> Place<'_> {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let end = self.line_starts.get(line).copied().unwrap_or(self.text.len());
        Place {
            source: self,
            line,
            text: (&self.text[self.line_starts[line - 1]..offset], self.text[offset..end].trim_end()),
        }
    }
}

impl Place<'_> {
    /// Returns the file's name, the line and the column.
    pub fn position(&self) -> Position {
        Position { file: self.source.name.clone(), line: self.line, column: self.text.0.chars().count() + 1 }
    }

    fn unreadable(&self, cause: String) -> Unreadable {
        Unreadable { position: self.position(), is_whole_file: false, cause }
    }
}

impl Unreadable {
    /// Returns the error for a cause that is not at one place in the file.
    pub fn whole(file: &str, cause: impl fmt::Display) -> Self {
        Self {
            position: Position { file: file.to_owned(), line: 1, column: 1 },
            is_whole_file: true,
            cause: cause.to_string(),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place: &dyn fmt::Display = if self.is_whole_file { &self.position.file } else { &self.position };
        write!(f, "{place}: {}", self.cause)
    }
}

impl std::error::Error for Unreadable {}

/// Parses the objects of a file. A `List` is replaced by its items.
pub fn parse(source: Source) -> Result<Vec<Document>, Unreadable> {
    let (source, mut documents) = (Rc::new(source), vec![]);
    for (base, part) in parts(&source.text) {
        // The parser gives an error's position in characters, so convert it to bytes.
        let in_bytes = |at: Location| part.chars().take(at.span().offset() as usize).map(char::len_utf8).sum();
        let unreadable = |error: serde_saphyr::Error| {
            let place = source.place(base + error.location().map_or(0, in_bytes));
            place.unreadable(cause(&error, &place))
        };
        let roots: Vec<Node> = serde_saphyr::from_multiple_with_options(part, options()).map_err(unreadable)?;
        let mut roots: Vec<(Value, Node)> = roots.into_iter().rev().map(|root| (root.value(), root)).collect();
        while let Some((value, root)) = roots.pop() {
            if value.as_array().is_some_and(|items| items.iter().any(|item| identify(item).is_some())) {
                let cause = "kubectl reads no bare list; make it the items of a kind: List";
                return Err(source.place(base + root.offset).unreadable(cause.to_owned()));
            }
            if value["items"].is_array() && value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) {
                roots.extend(root.into_items().into_iter().rev().map(|item| (typed(item.value(), &value), item)));
            } else {
                documents.push(Document { value, source: source.clone(), base, root });
            }
        }
    }
    Ok(documents)
}

/// Gives an item the type of its list if it has none: the items of a `RedisList` may omit `apiVersion` and `kind`.
fn typed(mut item: Value, list: &Value) -> Value {
    let kind = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    if let Some(kind) = kind.filter(|_| item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null()) {
        (item["apiVersion"], item["kind"]) = (list["apiVersion"].clone(), kind.into());
    }
    item
}

/// Splits concatenated JSON objects, which YAML does not allow, into parts with their offsets. Other text is one part.
fn parts(text: &str) -> Vec<(usize, &str)> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start) = (vec![], 0);
    while text[start..].trim_start().starts_with('{') && objects.next().is_some_and(|object| object.is_ok()) {
        parts.push((start, &text[start..objects.byte_offset()]));
        start = objects.byte_offset();
    }
    if text[start..].trim().is_empty() { parts } else { vec![(0, text)] }
}

fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MOST_VALUES,
            max_events: 2 * MOST_VALUES,
            max_documents: MOST_VALUES,
            max_depth: DEEPEST,
            max_recorded_anchor_events: 2 * MOST_FROM_ALIASES,
            max_total_scalar_bytes: MOST_TEXT,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_FROM_ALIASES },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        emit_comments: false,
        with_snippet: false,
    }
}

fn cause(error: &serde_saphyr::Error, place: &Place<'_>) -> String {
    let text = error.render_with_formatter(&UserMessageFormatter);
    if text.contains("too large or too complex") || text.contains("recursion limit") {
        return format!(
            "this is past a limit: {MOST_VALUES} values, {MOST_FROM_ALIASES} values or {} MiB from aliases, or {DEEPEST} \
             levels of nesting; make it simpler",
            MOST_TEXT >> 20
        );
    }
    let text = text.split(" at line ").next().unwrap_or_default();
    let advice = if [place.text.0, place.text.1].concat().contains("{{") {
        "; if this is a template, render it first".to_owned()
    } else {
        odd_space_near(place).unwrap_or_default()
    };
    format!("this cannot be read as YAML or JSON: {text}{advice}")
}

/// Names a character that looks like a space and is none to YAML, as text from a web page often has. The parser fails
/// on the line of that character, or on a later one.
fn odd_space_near(place: &Place<'_>) -> Option<String> {
    let source = place.source;
    let [start, end] = [place.line.saturating_sub(3), place.line].map(|line| source.line_starts.get(line).copied());
    let (start, end) = (start?, end.unwrap_or(source.text.len()));
    let is_odd = |c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}');
    let (offset, character) = source.text[start..end].char_indices().find(|(_, c)| is_odd(*c))?;
    let Position { line, column, .. } = source.place(start + offset).position();
    let name = if character == '\u{a0}' { "a no-break space" } else { "a special space" };
    Some(format!(
        "; line {line} has {name} (U+{:04X}) at column {column}, so replace it with a plain one",
        u32::from(character)
    ))
}

impl Document {
    /// Returns the position of a field such as `spec.exports[0].name` or, if it is missing, of its nearest parent.
    pub fn place_of(&self, field: &str) -> Place<'_> {
        let (mut node, mut rest) = (&self.root, field);
        while let Some((inner, after)) = node.step(rest) {
            (node, rest) = (inner, after.strip_prefix('.').unwrap_or(after));
        }
        self.source.place(self.base + node.offset)
    }

    /// Returns the paths of the keys that occur more than once in their map.
    pub fn repeated_fields(&self) -> Vec<String> {
        let mut fields = vec![];
        self.root.find_repeats("", &mut fields);
        fields
    }
}

impl Node {
    fn value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::value).collect(),
            Content::Map(entries) => entries.iter().map(|(key, node)| (key.clone(), node.value())).collect(),
        }
    }

    fn into_items(self) -> Vec<Self> {
        let Content::Map(entries) = self.content else { return vec![] };
        match entries.into_iter().rfind(|(key, _)| key == "items").map(|(_, node)| node.content) {
            Some(Content::List(items)) => items,
            _ => vec![],
        }
    }

    /// Returns the child that the path starts with, and the rest of the path. Keys can contain dots, so the longest
    /// matching key wins.
    fn step<'a>(&self, path: &'a str) -> Option<(&Self, &'a str)> {
        match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                Some((items.get(index.parse::<usize>().ok()?)?, rest))
            }
            Content::Map(entries) => entries
                .iter()
                .filter_map(|(key, node)| Some((node, path.strip_prefix(&key.escape_debug().to_string())?)))
                .filter(|(_, rest)| rest.len() < path.len() && (rest.is_empty() || rest.starts_with(['.', '['])))
                .max_by_key(|(_, rest)| path.len() - rest.len()),
        }
    }

    fn find_repeats(&self, path: &str, found: &mut Vec<String>) {
        match &self.content {
            Content::Scalar(_) => {}
            Content::List(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| item.find_repeats(&format!("{path}[{index}]"), found));
            }
            Content::Map(entries) => {
                let mut seen = std::collections::HashSet::new();
                for (key, node) in entries {
                    let field = format!("{path}{}{}", if path.is_empty() { "" } else { "." }, key.escape_debug());
                    node.find_repeats(&field, found);
                    if !seen.insert(key) {
                        found.push(field);
                    }
                }
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::<Content>::deserialize(deserializer)?;
        Ok(Self { offset: defined.span().byte_offset().unwrap_or(0) as usize, content: value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    /// kubectl sends `3.0` as `3`.
    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
        Ok(Content::Scalar(if is_whole { (value as i64).into() } else { value.into() }))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut entries = vec![];
        while let Some((key, node)) = map.next_entry::<Node, Node>()? {
            let name = key.value();
            entries.push((
                name.as_str().map_or_else(|| name.to_string(), str::to_owned),
                Node { offset: key.offset, ..node },
            ));
        }
        Ok(Content::Map(entries))
    }
}
