//! Lays out text, for a stream or for a pane of `watch`.

use std::fmt::Display;
use std::io;
use std::path::Path;

use agentctl_guard::internal::shell_line;
use agentctl_runtime::call::environment::Environment;
use agentctl_runtime::documents::NextAction;
use anstream::{AutoStream, ColorChoice};
use terminal_size::{Width, terminal_size_of};

use super::line::{Line, Tone, fold, neutralise, wrap};
use super::rows::{Layout, OneLineLayout, Row};
use super::words::Mark;

/// The narrowest width that text is wrapped to. With less room, it overflows.
const NARROWEST: usize = 20;
/// The width used when the stream is not a terminal, so that nothing is cut or wrapped.
const UNLIMITED: usize = usize::MAX / 8;

#[derive(Debug)]
pub struct Page {
    lines: Vec<Line>,
    next: Vec<NextAction>,
    width: usize,
    colour: bool,
    /// A pane cuts long lines, so we break them. A terminal soft-wraps them, which copies better.
    is_pane: bool,
}

pub fn colours(stream: &impl anstream::stream::RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

impl Page {
    pub fn for_stdout() -> Self {
        Self::for_stream(&io::stdout())
    }

    pub fn for_stderr() -> Self {
        Self::for_stream(&io::stderr())
    }

    fn for_stream(stream: &(impl anstream::stream::RawStream + std::os::fd::AsFd)) -> Self {
        let width = terminal_size_of(stream).map_or(UNLIMITED, |(Width(width), _)| width.into());
        Self { colour: colours(stream), is_pane: false, ..Self::for_pane(width) }
    }

    /// Without colour or wrapping, even if stdout is a terminal.
    pub fn for_model() -> Self {
        Self { is_pane: false, ..Self::for_pane(UNLIMITED) }
    }

    pub fn for_pane(width: usize) -> Self {
        Self { lines: Vec::new(), next: Vec::new(), width, colour: false, is_pane: true }
    }

    /// A sentence, wrapped to fit.
    pub fn line(&mut self, text: impl Display) {
        self.hang(Line::default(), Tone::Plain, text);
    }

    /// The status mark and the one line that a page starts with.
    pub fn headline(&mut self, mark: Mark, text: impl Display) {
        self.hang(mark.sign().and(Tone::Plain, " "), Tone::Strong, text);
    }

    /// Prose after `lead`, wrapped with a hanging indent as wide as `lead`.
    pub fn hang(&mut self, lead: Line, tone: Tone, text: impl Display) {
        let under = Line::default().pad(lead.width());
        self.wrap_after(lead, &under, tone, &text.to_string());
    }

    fn wrap_after(&mut self, mut lead: Line, under: &Line, tone: Tone, text: &str) {
        let text = neutralise(text);
        let room = self.width.saturating_sub(lead.width());
        let pieces = match self.is_pane {
            true => fold(&text, room).into_iter().map(Into::into).collect(),
            false => wrap(&text, room.max(NARROWEST)),
        };
        for piece in pieces {
            self.lines.push(std::mem::replace(&mut lead, under.clone()).and(tone, piece));
        }
    }

    /// Text with its own line breaks. It is wrapped further only in a pane.
    pub fn paragraph(&mut self, text: &str) {
        self.verbatim("", text);
    }

    /// Untrusted text, in full. It is indented so that it cannot be mistaken for our own headings.
    pub fn quote(&mut self, text: &str) {
        self.verbatim("  ", text);
    }

    fn verbatim(&mut self, indent: &str, text: &str) {
        for line in text.lines() {
            if self.is_pane {
                self.hang(Line::plain(indent), Tone::Plain, line);
            } else {
                self.lines.push(Line::plain(indent).and(Tone::Plain, line));
            }
        }
    }

    /// Lines that are laid out already.
    pub fn extend(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.lines.extend(lines);
    }

    /// Starts a section.
    pub fn heading(&mut self, title: &str) {
        if !self.lines.is_empty() {
            self.lines.push(Line::default());
        }
        self.hang(Line::default(), Tone::Strong, title);
    }

    /// Names with their values, aligned. A name without a value is left out.
    pub fn fields<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, Option<String>)>) {
        let fields = fields.into_iter().filter_map(|(name, value)| Some([name.into(), value?]));
        self.columns(Tone::Faint, fields.collect());
    }

    /// Rows with aligned columns. Nothing is cut: the last column wraps.
    pub fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = [String; N]>) {
        self.columns(Tone::Plain, rows.into_iter().collect());
    }

    fn columns<const N: usize>(&mut self, tone: Tone, rows: Vec<[String; N]>) {
        let widest = |column: usize| rows.iter().map(|row| Line::plain(&row[column]).width()).max();
        let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
        for (last, others) in rows.iter().filter_map(|row| row.split_last()) {
            let mut lead = Line::plain("  ");
            for (cell, width) in others.iter().zip(widths) {
                lead = lead.join(Line::new(tone, cell).pad(width + 2));
            }
            // A word that does not fit its column, such as an ID, gets the whole width.
            let word = last.split(' ').map(|word| Line::plain(word).width()).max().unwrap_or(0);
            let needed = word.max(Line::plain(last).width().min(NARROWEST));
            if N > 1 && lead.width() + needed > self.width {
                self.lines.push(std::mem::replace(&mut lead, Line::plain("    ")));
            }
            self.hang(lead, Tone::Plain, last);
        }
    }

    /// Executions under their headings, all aligned alike. An empty section is left out.
    pub fn sections(&mut self, sections: &[(impl AsRef<str>, Vec<Row>)]) {
        let all = || sections.iter().flat_map(|(_, rows)| rows);
        let layout = Layout::with_ids(all(), self.width);
        for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
            self.start_section(title.as_ref());
            for row in rows {
                self.lines.extend(layout.lines(row));
                for note in &row.notes {
                    self.wrap_after(row.indent(), &row.indent(), Tone::Plain, note);
                }
            }
        }
    }

    /// As [`Self::sections`], with one line for each execution.
    pub fn compact_sections(&mut self, sections: &[(String, Vec<Row>)]) {
        let layout = OneLineLayout::new(sections.iter().flat_map(|(_, rows)| rows), self.width);
        for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
            self.start_section(title);
            self.lines.extend(rows.iter().map(|row| layout.line(row)));
        }
    }

    fn start_section(&mut self, title: &str) {
        match title {
            "" => self.lines.push(Line::default()),
            title => self.heading(title),
        }
    }

    /// Suggests commands. They are shown last, under a heading of their own.
    pub fn next_actions(&mut self, actions: &[NextAction]) {
        for action in actions {
            if self.next.iter().all(|known| known.argv != action.argv) {
                self.next.push(action.clone());
            }
        }
    }

    /// A command to copy. On a stream it is one line, however long.
    pub fn command(&mut self, argv: &[String]) {
        let mut line = Line::plain("    ");
        for (place, word) in without_default_journal(argv).into_iter().enumerate() {
            let word = Line::new(Tone::Busy, shell_line([word]));
            if place > 0 && self.is_pane && line.width() + word.width() + 3 > self.width {
                self.lines.push(line.and(Tone::Faint, " \\"));
                line = Line::plain("      ");
            } else if place > 0 {
                line = line.and(Tone::Plain, " ");
            }
            line = line.join(word);
        }
        self.lines.push(line);
    }

    /// A suggested command, under a label that says what it does.
    pub fn suggestion(&mut self, NextAction { label, argv, .. }: &NextAction) {
        self.lines.push(Line::new(Tone::Faint, format_args!("  {label}:")).cut(self.width));
        self.command(argv);
    }

    pub fn take_next_actions(&mut self) -> Vec<NextAction> {
        std::mem::take(&mut self.next)
    }

    pub fn into_lines(mut self) -> Vec<Line> {
        let next = self.take_next_actions();
        if !next.is_empty() {
            self.heading("Next");
        }
        next.iter().for_each(|action| self.suggestion(action));
        self.lines
    }

    pub fn finish(self) -> String {
        let colour = self.colour;
        let mut text = String::new();
        self.into_lines().iter().for_each(|line| line.write(&mut text, colour));
        text
    }
}

/// The words of a suggested command that a person has to type.
pub fn without_default_journal(argv: &[String]) -> Vec<&str> {
    let mut words: Vec<_> = argv.iter().map(String::as_str).collect();
    if matches!(words[..], [_, "--journal", path, ..] if is_default_journal(path)) {
        words.drain(1..3);
    }
    words
}

/// Whether a command typed in the user's shell would use this journal without `--journal`. One of
/// agentctl's own variables may have been set for this command alone, so it must make no difference.
fn is_default_journal(path: &str) -> bool {
    let environment = Environment::of_this_process();
    let journals = [environment.journal(), environment.default_journal()];
    journals.iter().all(|journal| journal.as_deref() == Some(Path::new(path)))
}
