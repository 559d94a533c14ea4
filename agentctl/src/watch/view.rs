//! What the view holds, and what each key does to it.

use std::collections::HashSet;

use agentctl_journal::ExecutionId;
use agentctl_runtime::Result;
use agentctl_runtime::documents::Problem;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{Action, Verb};
use super::pager::Pager;
use super::source::{Board, Detail};
use crate::text::{Line, Row, Section, Tone, family_rows, inbox_listing};

pub(super) enum Intent {
    Quit,
    Read(ExecutionId),
    Act(Action),
}

/// A row of the list.
pub(super) struct Entry {
    pub section: Section,
    pub row: Row,
    has_ended: bool,
    is_collected: bool,
}

#[derive(Default)]
pub(super) struct View {
    pub board: Option<Board>,
    pub entries: Vec<Entry>,
    pub cursor: usize,
    /// The first line of the list that is shown, and how many are.
    pub scrolled: usize,
    pub list_height: usize,
    pub detail: Option<(ExecutionId, Result<Box<Detail>, Problem>)>,
    /// Whether the detail has the whole screen.
    pub zoomed: bool,
    pub pager: Option<Pager>,
    /// A cancel that awaits confirmation. Its target stays the same even if the list is reordered.
    pub question: Option<Action>,
    pub report: Option<Line>,
}

impl View {
    pub(super) fn selected(&self) -> Option<ExecutionId> {
        self.entries.get(self.cursor).map(|entry| entry.row.id)
    }

    /// Rebuilds the list from fresh data. The cursor follows the selected execution if it moved.
    pub(super) fn update(&mut self, board: Board) {
        let mut entries = Vec::new();
        if let Ok(inbox) = &board.inbox {
            for ((section, row), item) in inbox_listing(inbox).0.into_iter().zip(&inbox.executions)
            {
                let has_ended = item.state.is_terminal();
                let is_collected = has_ended && !item.unreconciled;
                entries.push(Entry { section, row, has_ended, is_collected });
            }
        }
        let in_inbox: HashSet<_> = entries.iter().map(|entry| entry.row.id).collect();
        for family in board.running.iter().flat_map(|tree| &tree.families) {
            if matches!(&family.executions[..], [only] if in_inbox.contains(&only.id)) {
                continue;
            }
            for (row, node) in family_rows(family).into_iter().zip(&family.executions) {
                let has_ended = node.state.is_terminal();
                let is_collected = node.acknowledged_at.is_some();
                entries.push(Entry { section: Section::Running, row, has_ended, is_collected });
            }
        }
        entries.sort_by_key(|entry| entry.section);
        let moved = self.entries.get(self.cursor).and_then(|was| {
            let same = entries.iter().enumerate().filter(|(_, entry)| entry.row.id == was.row.id);
            same.min_by_key(|(_, entry)| entry.section != was.section).map(|(place, _)| place)
        });
        self.cursor = moved.unwrap_or(self.cursor).min(entries.len().saturating_sub(1));
        self.entries = entries;
        self.board = Some(board);
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Intent> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return (key.code == KeyCode::Char('c')).then_some(Intent::Quit);
        }
        self.report = None;
        if let Some(cancel) = self.question.take() {
            return match key.code {
                KeyCode::Char('y') => Some(Intent::Act(cancel)),
                KeyCode::Char('a') => Some(Intent::Act(Action { verb: Verb::CancelAll, ..cancel })),
                _ => None,
            };
        }
        if let Some(pager) = &mut self.pager {
            match key.code {
                KeyCode::Esc | KeyCode::Char('q') => self.pager = None,
                code => pager.scroll(steps(code, pager.height)?),
            }
            return None;
        }
        match key.code {
            KeyCode::Char('q') => return Some(Intent::Quit),
            KeyCode::Tab => self.zoomed = !self.zoomed,
            KeyCode::Esc => self.zoomed = false,
            KeyCode::Enter | KeyCode::Char('r' | 'd' | 'c') => return self.act(key.code),
            code => {
                let moved = self.cursor.saturating_add_signed(steps(code, self.list_height)?);
                self.cursor = moved.min(self.entries.len().saturating_sub(1));
            }
        }
        None
    }

    fn act(&mut self, key: KeyCode) -> Option<Intent> {
        let Entry { row, has_ended, is_collected, .. } = self.entries.get(self.cursor)?;
        let action = |verb| Action { verb, id: row.id, name: row.name.clone() };
        match (key, has_ended) {
            // A parent that has ended may still have running descendants.
            (KeyCode::Char('c'), _) => self.question = Some(action(Verb::Cancel)),
            (_, false) => {
                let refusal = "It has not ended: tab shows its output, and c cancels it";
                self.report = Some(Line::new(Tone::Warning, refusal));
            }
            (KeyCode::Char('d'), true) if *is_collected => {
                let refusal =
                    "It is already collected: any children of it are collected one by one";
                self.report = Some(Line::new(Tone::Warning, refusal));
            }
            (KeyCode::Char('d'), true) => return Some(Intent::Act(action(Verb::Dismiss))),
            (_, true) => return Some(Intent::Read(row.id)),
        }
        None
    }
}

/// How many lines a key moves by, given `page` lines per page.
fn steps(key: KeyCode, page: usize) -> Option<isize> {
    let page = page.max(1).cast_signed();
    Some(match key {
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::PageUp | KeyCode::Char('b') => -page,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        _ => return None,
    })
}
