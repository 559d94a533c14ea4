//! Edits agentctl's table in Codex's `config.toml`, and keeps every byte outside it.
//!
//! `toml_edit` finds the positions, and the edits are splices of the text. A document that the crate
//! writes itself loses its CRLF line endings.

use std::ops::Range;

use agentctl_harness::{AgentCli, codex_entry};
use agentctl_runtime::call::program::OWN_NAME;
use serde_json::json;
use toml_edit::{Document, Item};

const SERVERS: &str = "mcp_servers";

type Result<T> = std::result::Result<T, String>;

/// The program and the arguments of the server that is called agentctl, if there is one.
pub(super) fn command(text: &str) -> Result<Option<Vec<String>>> {
    Ok(entry(&parse(text)?).map(|entry| {
        let arguments = entry.get("args").and_then(Item::as_array).into_iter().flatten();
        let program = entry.get("command").and_then(Item::as_str);
        program
            .into_iter()
            .chain(arguments.filter_map(|word| word.as_str()))
            .map(Into::into)
            .collect()
    }))
}

pub(super) fn add(text: &str, program: &str) -> Result<String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let keys = codex_entry(program, AgentCli::server_variables());
    let keys = keys.map(|(key, value)| format!("{newline}{key} = {value}")).concat();
    let table = format!("[{SERVERS}.{OWN_NAME}]{keys}");
    let edited = match text.strip_suffix(newline) {
        _ if text.is_empty() => table + newline,
        Some(_) => format!("{text}{newline}{table}{newline}"),
        None => format!("{text}{newline}{newline}{table}"),
    };
    parse(&edited).map_err(|_| format!("its {SERVERS} is not a table with a header of its own"))?;
    Ok(edited)
}

pub(super) fn set_program(text: &str, program: &str) -> Result<String> {
    let document = parse(text)?;
    let mut edited = text.to_owned();
    let stale = entry(&document)
        .and_then(|entry| entry.get("command"))
        .filter(|it| it.as_str() != Some(program));
    if let Some(span) = stale.and_then(Item::span) {
        edited.replace_range(span, &json!(program).to_string());
    }
    Ok(edited)
}

/// Removes the lines of the table and of its subtables, which Codex may have added anywhere.
/// Comments on lines of their own stay.
pub(super) fn remove(text: &str) -> Result<String> {
    let document = parse(text)?;
    let mut edited = text.to_owned();
    let mut spans = Vec::new();
    if document.get(SERVERS).is_some_and(Item::is_inline_table) {
        return Err(format!("its {SERVERS} is not a table with a header of its own"));
    }
    entry(&document).into_iter().for_each(|entry| collect_spans(entry, &mut spans));
    spans.sort_by_key(|span| span.start);
    for span in spans.into_iter().rev() {
        let start = edited[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let end = edited[span.end..].find(['\r', '\n']).map_or(edited.len(), |at| span.end + at);
        // A header also takes the blank line above it.
        let breaks = if edited[start..].trim_start().starts_with('[') { 2 } else { 1 };
        let before = (0..breaks).fold(&edited[..start], |before, _| without_line_break(before));
        let after = &edited[end..];
        let after = if start == 0 {
            after.trim_start_matches('\r').strip_prefix('\n').unwrap_or(after)
        } else {
            after
        };
        edited = format!("{before}{after}");
    }
    parse(&edited)?;
    Ok(edited)
}

fn collect_spans(item: &Item, spans: &mut Vec<Range<usize>>) {
    let Item::Table(table) = item else { return spans.extend(item.span()) };
    // Only a header has a line of its own. The lines of the keys are added one by one.
    let has_header = !table.is_implicit() && !table.is_dotted();
    if has_header && let Some(span) = table.span() {
        spans.push(span.start..span.start);
    }
    table.iter().for_each(|(_, item)| collect_spans(item, spans));
}

fn without_line_break(text: &str) -> &str {
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}

fn entry<'a>(document: &'a Document<&str>) -> Option<&'a Item> {
    document.get(SERVERS)?.get(OWN_NAME)
}

fn parse(text: &str) -> Result<Document<&str>> {
    Document::parse(text).map_err(|error| {
        let line = error.span().map_or(1, |span| {
            text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1
        });
        format!("it is not TOML (line {line}: {})", error.message())
    })
}
