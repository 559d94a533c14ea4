//! Edits JSON with comments in place, and keeps every byte outside the edit.
//!
//! `jsonc-parser` finds the positions, and the edits are splices of the text. The crate's own
//! editing (its `cst` feature) does not suit: it drops blank lines, breaks up one-line files, and
//! deletes the comments on the same line as a value that it removes.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ast, parse_to_ast};
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;

type Result<T> = std::result::Result<T, String>;

#[derive(Debug, Clone, Copy)]
pub(super) enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl<'a> Step<'a> {
    pub(super) fn keys(keys: &[&'a str]) -> Vec<Self> {
        keys.iter().copied().map(Self::Key).collect()
    }
}

/// The text of one JSON object.
#[derive(Debug)]
pub(super) struct JsonText(String);

/// The position of an object's member or a list's element.
struct Item {
    key: Option<String>,
    /// The start of the key, or of the value if there is none.
    start: usize,
    value: Range<usize>,
    children: Vec<Item>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum TokenKind {
    Open,
    Close,
    Comma,
    LineComment,
    BlockComment,
    Other,
}

impl JsonText {
    /// Accepts comments and trailing commas, and is otherwise as strict as JSON.
    pub(super) fn parse(text: &str) -> Result<Self> {
        match serde_json::from_str::<&RawValue>(&plain_json(text)) {
            Ok(raw) if raw.get().starts_with('{') => Ok(Self(text.into())),
            Ok(_) => Err("it is not a JSON object".into()),
            Err(error) => Err(format!("it is not JSON ({error})")),
        }
    }

    pub(super) fn into_text(self) -> String {
        self.0
    }

    pub(super) fn get(&self, path: &[Step<'_>]) -> Result<Option<Value>> {
        let decode = |item: Item| serde_json::from_str(&plain_json(&self.0[item.value]));
        self.find(path)?.map(decode).transpose().map_err(|error| error.to_string())
    }

    pub(super) fn has(&self, path: &[Step<'_>]) -> Result<bool> {
        Ok(self.find(path)?.is_some())
    }

    /// The text between the brackets of an object or a list.
    pub(super) fn inside(&self, path: &[Step<'_>]) -> Result<&str> {
        Ok(&self.0[self.range_inside(path)?])
    }

    pub(super) fn set_inside(&mut self, path: &[Step<'_>], text: &str) -> Result<()> {
        self.0.replace_range(self.range_inside(path)?, text);
        Ok(())
    }

    fn range_inside(&self, path: &[Step<'_>]) -> Result<Range<usize>> {
        let value = self.item(path)?.value;
        if !self.0[value.clone()].starts_with(['{', '[']) {
            return Err(format!("it has neither an object nor a list at {path:?}"));
        }
        Ok(value.start + 1..value.end - 1)
    }

    pub(super) fn length(&self, path: &[Step<'_>]) -> Result<usize> {
        Ok(self.item(path)?.children.len())
    }

    /// Whether the item at `outer` holds a comment that is not inside the item at `inner`.
    pub(super) fn has_comment_around(
        &self,
        outer: &[Step<'_>],
        inner: &[Step<'_>],
    ) -> Result<bool> {
        let outer = self.item(outer)?;
        let inner = self.item(inner)?;
        let around = [outer.start..inner.start, inner.value.end..outer.value.end];
        Ok(around.into_iter().any(|part| tokens(&self.0[part]).iter().any(is_comment)))
    }

    /// A value that is already equal is left as it was spelled.
    pub(super) fn replace(&mut self, path: &[Step<'_>], value: &Value) -> Result<()> {
        if self.get(path)?.as_ref() != Some(value) {
            self.0.replace_range(self.item(path)?.value, &value.to_string());
        }
        Ok(())
    }

    /// Adds a last member to an object, or without a key a last element to a list, laid out like
    /// its neighbours. It goes after any comments, so they stay with the item that they describe.
    pub(super) fn append(
        &mut self,
        to: &[Step<'_>],
        key: Option<&str>,
        value: &Value,
    ) -> Result<()> {
        let container = self.item(to)?;
        let last = container.children.last();
        let end_of_items = last.map_or(container.value.start + 1, |last| last.value.end);
        let tail = &self.0[end_of_items..container.value.end - 1];
        let tail_tokens = tokens(tail);
        let place = end_of_items + tail_tokens.last().map_or(0, |(_, range)| range.end);
        let newline = if self.0.contains("\r\n") { "\r\n" } else { "\n" };
        let line_like = |place| format!("{newline}{}", self.indent_at(place));

        let Some(last) = last else {
            let is_one_line = !to.is_empty() && !self.0.trim().contains(['\n', '\r']);
            let outer = line_like(container.value.start);
            let lead = if is_one_line { String::new() } else { outer.clone() + self.indent_unit() };
            let text = self.lay_out(&lead, key, value)?;
            if tail_tokens.is_empty() {
                let text = if is_one_line { text } else { text + &outer };
                self.0.replace_range(place..place + tail.len(), &text);
            } else {
                self.0.insert_str(place, &text);
            }
            return Ok(());
        };
        let gap = &self.0[self.0[..last.start].trim_end().len()..last.start];
        let needs_line =
            gap.contains('\n') || matches!(tail_tokens.last(), Some((TokenKind::LineComment, _)));
        let lead = if needs_line { line_like(last.start) } else { gap.into() };
        let text = self.lay_out(&lead, key, value)?;
        let has_trailing_comma = tail_tokens.iter().any(|(kind, _)| *kind == TokenKind::Comma);
        self.0.insert_str(place, &text);
        self.0.insert(if has_trailing_comma { place + text.len() } else { end_of_items }, ',');
        Ok(())
    }

    /// Removes an item with one comma and the white space before it, but no comment outside it.
    /// This undoes [`Self::append`] exactly, unless the container held only white space.
    pub(super) fn remove(&mut self, path: &[Step<'_>]) -> Result<()> {
        let parent = &path[..path.len().saturating_sub(1)];
        let item = self.item(path)?;
        let container = self.item(parent)?;
        let inside = container.value.start + 1..container.value.end - 1;
        let before = tokens(&self.0[inside.start..item.start]);
        let after = tokens(&self.0[item.value.end..inside.end]);
        if before.is_empty() && !after.iter().any(is_comment) {
            let second = container.children.get(1);
            self.0.replace_range(second.map_or(inside, |it| item.start..it.start), "");
            return Ok(());
        }
        // From the end of the text backwards, so that the earlier positions stay valid.
        let comma_after = after.iter().find(|token| !is_comment(token));
        if let Some((_, comma)) = comma_after {
            self.0.remove(item.value.end + comma.start);
        }
        let end_of_previous = inside.start + before.last().map_or(0, |(_, range)| range.end);
        // A line comment needs its line break if anything else follows on the item's line.
        let keeps_line = matches!(before.last(), Some((TokenKind::LineComment, _)))
            && !self.0[item.value.end..].starts_with(['\n', '\r']);
        let start = if keeps_line { item.start } else { end_of_previous };
        self.0.replace_range(start..item.value.end, "");
        if let (None, Some((_, comma))) = (comma_after, before.iter().rfind(|it| !is_comment(it))) {
            self.0.remove(inside.start + comma.start);
        }
        Ok(())
    }

    /// Formats an item after `lead`. If that holds a line break, the item is pretty-printed with
    /// `lead` before each of its lines.
    fn lay_out(&self, lead: &str, key: Option<&str>, value: &Value) -> Result<String> {
        let key = key.map(|key| format!("{}:", Value::from(key)));
        if !lead.contains('\n') {
            return Ok(format!("{lead}{}{value}", key.unwrap_or_default()));
        }
        let mut pretty = key.map_or_else(Vec::new, |key| (key + " ").into());
        let formatter = PrettyFormatter::with_indent(self.indent_unit().as_bytes());
        let mut serializer = serde_json::Serializer::with_formatter(&mut pretty, formatter);
        value.serialize(&mut serializer).map_err(|error| error.to_string())?;
        Ok(format!("{lead}{}", String::from_utf8_lossy(&pretty).replace('\n', lead)))
    }

    fn indent_at(&self, place: usize) -> &str {
        indent(self.0[..place].rsplit('\n').next().unwrap_or_default())
    }

    fn indent_unit(&self) -> &str {
        let lines = self.0.lines().filter(|line| !line.trim().is_empty());
        lines.map(indent).find(|indent| !indent.is_empty()).unwrap_or("  ")
    }

    fn item(&self, path: &[Step<'_>]) -> Result<Item> {
        self.find(path)?.ok_or_else(|| format!("it has nothing at {path:?}"))
    }

    fn find(&self, path: &[Step<'_>]) -> Result<Option<Item>> {
        let text = without_surrogates(&self.0);
        let parsed = parse_to_ast(&text, &Default::default(), &Default::default());
        let Some(root) = parsed.map_err(|error| error.to_string())?.value else { return Ok(None) };
        let mut item = Item::new(None, root.start(), &root);
        for &step in path {
            if let Step::Key(key) = step
                && !text[item.value].starts_with('{')
            {
                return Err(format!("what should hold {key:?} is not an object"));
            }
            let children = item.children.into_iter().enumerate();
            let mut matching = children.filter(|(place, child)| match step {
                Step::Key(key) => child.key.as_deref() == Some(key),
                Step::Index(index) => *place == index,
            });
            item = match (matching.next(), matching.next()) {
                (None, _) => return Ok(None),
                (Some((_, child)), None) => child,
                // Parsers disagree about which of two equal keys counts.
                (Some((_, child)), Some(_)) => {
                    return Err(format!("it has {:?} twice", child.key.unwrap_or_default()));
                }
            };
        }
        Ok(Some(item))
    }
}

impl Item {
    fn new(key: Option<String>, start: usize, value: &ast::Value<'_>) -> Self {
        let members = value.as_object().into_iter().flat_map(|object| &object.properties);
        let elements = value.as_array().into_iter().flat_map(|list| &list.elements);
        let children = members
            .map(|it| Self::new(Some(it.name.as_str().into()), it.start(), &it.value))
            .chain(elements.map(|it| Self::new(None, it.start(), it)));
        Self { key, start, value: value.start()..value.end(), children: children.collect() }
    }
}

/// Replaces comments with spaces. Everything else keeps its line and column.
pub(super) fn without_comments(text: &str) -> String {
    blank(text, tokens(text).into_iter().filter(is_comment).map(|(_, range)| range))
}

/// Replaces comments and trailing commas with spaces.
pub(super) fn plain_json(text: &str) -> String {
    use TokenKind::{Close, Comma, Other};
    let text = without_comments(text);
    let tokens = tokens(&text);
    let commas = tokens.windows(3).filter_map(|three| match three {
        [(Other | Close, _), (Comma, comma), (Close, _)] => Some(comma.clone()),
        _ => None,
    });
    blank(&text, commas)
}

fn blank(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for at in ranges.flatten() {
        bytes[at] = if bytes[at] == b'\n' { b'\n' } else { b' ' };
    }
    String::from_utf8_lossy(&bytes).into()
}

/// The tokens up to the first invalid one, which is left for the JSON parser to report.
fn tokens(text: &str) -> Vec<(TokenKind, Range<usize>)> {
    let text = without_surrogates(text);
    let mut scanner = Scanner::new(&text, &Default::default());
    let next = || {
        let kind = match scanner.scan().ok()?? {
            Token::OpenBrace | Token::OpenBracket => TokenKind::Open,
            Token::CloseBrace | Token::CloseBracket => TokenKind::Close,
            Token::Comma => TokenKind::Comma,
            Token::CommentLine(_) => TokenKind::LineComment,
            Token::CommentBlock(_) => TokenKind::BlockComment,
            _ => TokenKind::Other,
        };
        Some((kind, scanner.token_start()..scanner.token_end()))
    };
    std::iter::from_fn(next).collect()
}

/// `jsonc-parser` refuses the escape of an unpaired surrogate, which JavaScript both writes and
/// reads. It is therefore given a copy with another escape of the same length in that place.
fn without_surrogates(text: &str) -> String {
    text.replace("\\ud", "\\u0").replace("\\uD", "\\u0")
}

fn is_comment((kind, _): &(TokenKind, Range<usize>)) -> bool {
    matches!(kind, TokenKind::LineComment | TokenKind::BlockComment)
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
