//! Sums up a patch as `git diff --stat` does. It needs no Git, so it also serves remote work.

use schemars::JsonSchema;
use serde::Serialize;

use super::line::{Line, Tone};

/// Git's width when it does not print to a terminal.
const WIDTH: usize = 80;
const NARROWEST_GRAPH: usize = 6;
/// The spaces and the bar between the columns, and the last column of the screen.
const PADDING: usize = 6;

/// What a patch does to one file.
#[derive(Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct FileStat {
    pub path: String,
    pub insertions: usize,
    pub deletions: usize,
    /// A binary file has no lines to count.
    pub binary: bool,
    /// The sizes of a binary file, first after and then before, as far as the patch states them.
    #[serde(skip)]
    sizes: Vec<u64>,
}

/// `patch` must be one of agentctl's, which have no renames.
pub fn file_stats(patch: &[u8]) -> Vec<FileStat> {
    let mut files = Vec::<FileStat>::new();
    let mut is_in_hunks = false;
    for line in patch.split(|&byte| byte == b'\n') {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            is_in_hunks = false;
            let path = path_in(names);
            // A file that has become a link, or the reverse, is deleted and then created.
            if files.last().is_none_or(|last| last.path != path) {
                files.push(FileStat { path, ..FileStat::default() });
            }
        }
        let Some(file) = files.last_mut() else { continue };
        match line {
            [b'@', b'@', ..] => is_in_hunks = true,
            [b'+', ..] if is_in_hunks => file.insertions += 1,
            [b'-', ..] if is_in_hunks => file.deletions += 1,
            b"GIT binary patch" => file.binary = true,
            _ => {
                let size = line.strip_prefix(b"literal ").and_then(|it| str::from_utf8(it).ok());
                file.sizes.extend(size.and_then(|size| size.parse::<u64>().ok()));
            }
        }
    }
    files
}

/// `names` is `a/PATH b/PATH`. Git puts each half in quotes, with C's escapes, if it is unusual.
fn path_in(names: &[u8]) -> String {
    let first = &names[..names.len() / 2];
    let path = match first {
        [b'"', quoted @ .., b'"'] => unescape(quoted),
        plain => plain.into(),
    };
    String::from_utf8_lossy(path.strip_prefix(b"a/").unwrap_or(&path)).into()
}

fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match text {
            [] => return bytes,
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), rest)
            }
            [b'\\', letter, rest @ ..] => {
                // These letters stand for the control characters from 7 on.
                let control = b"abtnvfr".iter().position(|known| known == letter);
                (control.map_or(*letter, |place| 7 + place as u8), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

impl FileStat {
    fn changed_lines(&self) -> usize {
        self.insertions + self.deletions
    }

    /// Its `+` and `-` signs, where `most` changed lines get `width` of them.
    fn graph(&self, width: usize, most: usize) -> Line {
        let scale = |lines: usize| match lines {
            0 => 0,
            _ if most < width => lines,
            _ => 1 + lines * (width - 1) / most,
        };
        let kinds = usize::from(self.insertions > 0) + usize::from(self.deletions > 0);
        let signs = scale(self.changed_lines()).max(kinds);
        let pluses = if self.insertions < self.deletions {
            scale(self.insertions)
        } else {
            signs - scale(self.deletions)
        };
        Line::new(Tone::Good, "+".repeat(pluses)).and(Tone::Bad, "-".repeat(signs - pluses))
    }
}

/// A line for each file, and then the totals. Unlike Git, it never shortens a path.
pub fn stat_lines(files: &[FileStat]) -> Vec<Line> {
    let Some(most) = files.iter().map(FileStat::changed_lines).max() else { return Vec::new() };
    let name_width = files.iter().map(|file| Line::plain(&file.path).width()).max().unwrap_or(0);
    let amount = |file: &FileStat| match file.binary {
        true => "Bin".into(),
        false => file.changed_lines().to_string(),
    };
    let number_width = files.iter().map(|file| amount(file).len()).max().unwrap_or(0);
    let room = |width: usize| width.saturating_sub(number_width + PADDING);
    let least = room(WIDTH * 3 / 8).max(NARROWEST_GRAPH);
    let graph_width = room(WIDTH).saturating_sub(name_width).max(least);

    let mut lines = Vec::new();
    for file in files {
        let name = Line::plain(format_args!(" {}", file.path)).pad(1 + name_width);
        let line = name.and(Tone::Plain, format_args!(" | {:>number_width$} ", amount(file)));
        lines.push(match file.sizes[..] {
            [after, before] => line.and(Tone::Plain, format_args!("{before} -> {after} bytes")),
            _ => line.join(file.graph(graph_width, most)),
        });
    }
    lines.push(Line::plain(totals(files)));
    lines
}

fn totals(files: &[FileStat]) -> String {
    use super::words::count;

    let insertions = files.iter().map(|file| file.insertions).sum();
    let deletions = files.iter().map(|file| file.deletions).sum();
    let mut text = format!(" {} changed", count(files.len(), "file", "files"));
    if insertions > 0 || deletions == 0 {
        text += &format!(", {}(+)", count(insertions, "insertion", "insertions"));
    }
    if deletions > 0 || insertions == 0 {
        text += &format!(", {}(-)", count(deletions, "deletion", "deletions"));
    }
    text
}
