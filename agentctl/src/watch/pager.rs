//! Shows one outcome, and tracks how much of it has been on the screen.

use agentctl_runtime::documents::ExecutionDocument;

use super::action::{Action, Verb};
use super::view::Intent;
use crate::text::{Line, Page, Text, Tone};

/// A pane narrower than this cuts lines, so what it shows does not count as read.
const NARROWEST: usize = 20;

pub(super) struct Pager {
    execution: ExecutionDocument,
    lines: Vec<Line>,
    width: usize,
    pub height: usize,
    top: usize,
    /// Every line before this one has been drawn.
    seen: usize,
    collected: bool,
}

impl Pager {
    pub(super) fn new(execution: ExecutionDocument) -> Self {
        let collected = execution.acknowledged_at.is_some();
        Self { execution, lines: Vec::new(), width: 0, height: 0, top: 0, seen: 0, collected }
    }

    /// The lines to draw in a pane of this size.
    pub(super) fn page(&mut self, width: usize, height: usize) -> &[Line] {
        if width != self.width {
            let mut page = Page::for_pane(width);
            self.execution.text(&mut page);
            for warning in &self.execution.advice.warnings {
                page.hang(Line::new(Tone::Warning, "warning: "), Tone::Plain, &warning.message);
            }
            // Rewrapping changes the line numbers, so reset the position and what counts as read.
            self.lines = page.into_lines();
            self.width = width;
            self.top = 0;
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
        if self.collected || self.lines.is_empty() || self.seen < self.lines.len() {
            return None;
        }
        self.collected = true;
        let id = self.execution.id;
        let name = self.execution.name.clone();
        Some(Intent::Act(Action { verb: Verb::Collect, id, name }))
    }

    pub(super) fn progress(&self) -> Line {
        let top = self.top + 1;
        let bottom = self.bottom();
        let all = self.lines.len();
        let place = Line::new(Tone::Faint, format_args!("lines {top}-{bottom} of {all}"));
        if self.collected {
            return place;
        }
        place.and(Tone::Warning, "  it stays in the inbox until every line was shown")
    }
}
