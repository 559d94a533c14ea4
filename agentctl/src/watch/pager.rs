//! Shows one long text, and tracks how much of it has been on the screen.

use agentctl_journal::internal::AgentRequest;
use agentctl_runtime::documents::ExecutionDocument;

use super::action::{Action, Target, Verb};
use super::decision::DecisionReply;
use super::view::Intent;
use crate::text::{Line, Page, Text, Tone, file_stats, requests, stat_lines};

/// A pane narrower than this cuts lines, so what it shows does not count as read.
const NARROWEST: usize = 20;
/// All lines are laid out at once, so more than this would hold up the screen.
const MAX_SHOWN_BYTES: usize = 2 << 20;

pub(super) enum Content {
    /// It is collected once all of it has been shown.
    Outcome(Box<ExecutionDocument>),
    Diff {
        title: String,
        stat: Vec<Line>,
        patch: String,
        notes: String,
    },
    Log {
        title: String,
        text: String,
        notes: String,
    },
    Reply(Box<DecisionReply>),
    Request(AgentRequest),
}

impl Content {
    pub(super) fn diff(title: String, patch: &[u8], mut notes: String) -> Self {
        if patch.len() > MAX_SHOWN_BYTES {
            notes += "Only the first 2 MiB of the patch are shown. `agentctl diff` has it all.\n";
        }
        let start = String::from_utf8_lossy(&patch[..patch.len().min(MAX_SHOWN_BYTES)]).into();
        Self::Diff { title, stat: stat_lines(&file_stats(patch)), patch: start, notes }
    }

    pub(super) fn log(title: String, log: &[u8], mut notes: String) -> Self {
        if log.len() > MAX_SHOWN_BYTES {
            notes += "Only the last 2 MiB are shown. `agentctl logs --verify` has it all.\n";
        }
        let text =
            String::from_utf8_lossy(&log[log.len().saturating_sub(MAX_SHOWN_BYTES)..]).into();
        Self::Log { title, text, notes }
    }

    fn lay_out(&self, width: usize) -> Vec<Line> {
        let mut page = Page::for_pane(width);
        let warn = |page: &mut Page, notes: &str| {
            notes.lines().for_each(|note| page.hang(Line::default(), Tone::Warning, note));
        };
        match self {
            Self::Outcome(execution) => {
                execution.text(&mut page);
                for warning in &execution.advice.warnings {
                    page.hang(Line::new(Tone::Warning, "warning: "), Tone::Plain, &warning.message);
                }
            }
            Self::Diff { title, stat, patch, notes } => {
                page.heading(title);
                warn(&mut page, notes);
                page.extend(stat.iter().cloned());
                page.line(if patch.is_empty() { "No changes" } else { "" });
                write_patch(&mut page, patch);
            }
            Self::Log { title, text, notes } => {
                page.heading(title);
                page.quote(if text.is_empty() && notes.is_empty() { "(no output)" } else { text });
                warn(&mut page, notes);
            }
            Self::Reply(reply) => reply.text(&mut page),
            Self::Request(request) => requests::show(&mut page, std::slice::from_ref(request)),
        }
        page.into_lines()
    }
}

/// Colours a patch as Git does, and leaves out the encoded bytes of binary files.
fn write_patch(page: &mut Page, patch: &str) {
    let mut is_in_hunks = false;
    let mut is_binary = false;
    // Not `lines`, which would hide a change to a line's ending.
    for line in patch.split_terminator('\n') {
        if line.starts_with("diff --git ") {
            is_in_hunks = false;
            is_binary = false;
        }
        is_in_hunks |= line.starts_with("@@");
        let tone = match line.as_bytes().first() {
            _ if is_binary => continue,
            _ if !is_in_hunks => Tone::Strong,
            Some(b'@') => Tone::Busy,
            Some(b'+') => Tone::Good,
            Some(b'-') => Tone::Bad,
            _ => Tone::Plain,
        };
        page.hang(Line::default(), tone, line);
        is_binary = line == "GIT binary patch";
    }
}

pub(super) struct Pager {
    pub target: Target,
    content: Content,
    lines: Vec<Line>,
    width: usize,
    pub height: usize,
    top: usize,
    /// Every line before this one has been drawn.
    seen: usize,
    /// It shows an outcome that has not been collected.
    is_open: bool,
}

impl Pager {
    pub(super) fn new(target: Target, content: Content) -> Box<Self> {
        let is_open = matches!(&content, Content::Outcome(it) if it.acknowledged_at.is_none());
        let lines = Vec::new();
        Box::new(Self { target, content, lines, width: 0, height: 0, top: 0, seen: 0, is_open })
    }

    pub(super) fn of_outcome(execution: Box<ExecutionDocument>) -> Box<Self> {
        let target = Target { id: execution.id, name: execution.name.clone(), request: None };
        Self::new(target, Content::Outcome(execution))
    }

    pub(super) fn is_reply(&self) -> bool {
        matches!(self.content, Content::Reply(_))
    }

    pub(super) fn request(&self) -> Option<&AgentRequest> {
        if let Content::Request(request) = &self.content { Some(request) } else { None }
    }

    pub(super) fn was_all_shown(&self) -> bool {
        !self.lines.is_empty() && self.seen >= self.lines.len()
    }

    pub(super) fn rebase_prompt(&self) -> Option<&str> {
        match &self.content {
            Content::Reply(reply) => reply.rebase_prompt(),
            _ => None,
        }
    }

    /// The lines to draw in a pane of this size.
    pub(super) fn page(&mut self, width: usize, height: usize) -> &[Line] {
        if width != self.width {
            // Rewrapping changes the line numbers, so reset the position and what counts as read.
            self.lines = self.content.lay_out(width);
            self.width = width;
            // A check says at its end why it failed.
            self.top = if matches!(self.content, Content::Log { .. }) { usize::MAX } else { 0 };
            self.seen = 0;
        }
        self.height = height;
        self.top = self.top.min(self.lines.len().saturating_sub(height));
        &self.lines[self.top..self.bottom()]
    }

    fn bottom(&self) -> usize {
        (self.top + self.height).min(self.lines.len())
    }

    pub(super) fn scroll(&mut self, lines: isize) {
        self.top = self.top.saturating_add_signed(lines).min(self.lines.len());
    }

    /// Records that the page was drawn. Once every line has been, returns the intent to collect.
    pub(super) fn shown(&mut self) -> Option<Intent> {
        if self.top <= self.seen && self.width >= NARROWEST {
            self.seen = self.seen.max(self.bottom());
        }
        if !self.is_open || !self.was_all_shown() {
            return None;
        }
        self.is_open = false;
        Some(Intent::Act(Action { verb: Verb::Collect, target: self.target.clone() }))
    }

    pub(super) fn progress(&self) -> Line {
        let top = self.top + 1;
        let bottom = self.bottom();
        let all = self.lines.len();
        let place = Line::new(Tone::Faint, format_args!("lines {top}-{bottom} of {all}"));
        if self.is_open {
            return place.and(Tone::Warning, "  it stays in the inbox until every line was shown");
        }
        place.and(Tone::Faint, format_args!("  {}", self.target.name))
    }
}
