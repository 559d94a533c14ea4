//! Executions as aligned rows: a mark, a name, a few facts and the whole ID.

use agentctl_journal::ExecutionId;

use super::line::{Line, Tone};
use super::words::Mark;

/// IDs move to a line of their own if they would cut names to fewer columns than this.
const ROOMY_NAME: usize = 28;
const NARROWEST_NAME: usize = 14;
/// In a row of one line, IDs are shortened if they would cut notes to fewer columns than this.
const ROOMY_NOTES: usize = 40;
const GAP: usize = 2;

#[derive(Debug, Clone)]
pub struct Row {
    pub id: ExecutionId,
    pub mark: Mark,
    pub name: String,
    /// The most important first, since a narrow terminal drops columns from the end.
    pub facts: Vec<Line>,
    /// Sentences under the row.
    pub notes: Vec<String>,
    /// Tree-drawing prefixes: one for the row itself, and one for the lines under it.
    pub branches: [String; 2],
}

impl Row {
    pub fn new(id: ExecutionId, mark: Mark, name: &str, facts: Vec<Line>) -> Self {
        let branches = [String::new(), "  ".into()];
        Self { id, mark, name: name.into(), facts, notes: Vec::new(), branches }
    }

    fn title(&self) -> Line {
        let branch = Line::plain("  ").and(Tone::Faint, &self.branches[0]);
        branch.join(self.mark.sign()).and(Tone::Plain, format_args!(" {}", self.name))
    }

    /// Shows this mark and word in place of those of its state.
    pub(super) fn restate(&mut self, (mark, word): (Mark, &str)) {
        self.mark = mark;
        self.facts.splice(..1, [Line::new(mark.tone(), word)]);
    }

    /// `exec-` and two words, which any command takes unless another ID begins with them too.
    fn short_id(&self) -> String {
        Vec::from_iter(self.id.to_string().split('-').take(3)).join("-")
    }

    pub(super) fn indent(&self) -> Line {
        Line::plain("  ").and(Tone::Faint, &self.branches[1])
    }
}

/// The column widths that a set of rows shares.
#[derive(Debug)]
pub struct Layout {
    title: usize,
    facts: Vec<usize>,
    id_beside: bool,
}

impl Layout {
    pub fn new<'a>(rows: impl Iterator<Item = &'a Row>, width: usize) -> Self {
        let mut title = 0;
        let mut facts = Vec::new();
        for row in rows {
            title = row.title().width().max(title);
            facts.resize(row.facts.len().max(facts.len()), 0);
            for (widest, fact) in facts.iter_mut().zip(&row.facts) {
                *widest = fact.width().max(*widest);
            }
        }
        while span(&facts) + title.min(NARROWEST_NAME) > width && facts.pop().is_some() {}
        Self { title: title.min(width.saturating_sub(span(&facts))), facts, id_beside: false }
    }

    pub(super) fn with_ids<'a>(rows: impl Iterator<Item = &'a Row> + Clone, width: usize) -> Self {
        let longest_id = rows.clone().map(|row| row.id.to_string().len()).max().unwrap_or(0);
        let below = Self::new(rows, width);
        match width.checked_sub(span(&below.facts) + GAP + longest_id) {
            Some(room) if room >= below.title.min(ROOMY_NAME) => {
                Self { title: below.title.min(room), id_beside: true, ..below }
            }
            _ => below,
        }
    }

    /// The row without its ID.
    pub fn line(&self, row: &Row) -> Line {
        let mut line = row.title().cut(self.title).pad(self.title);
        for (column, &width) in self.facts.iter().enumerate().filter(|(_, width)| **width > 0) {
            let fact = row.facts.get(column).cloned().unwrap_or_default();
            line = line.join(Line::default().pad(GAP)).join(fact.pad(width));
        }
        line
    }

    pub(super) fn lines(&self, row: &Row) -> Vec<Line> {
        let line = self.line(row);
        let id = Line::new(Tone::Faint, row.id);
        if self.id_beside {
            return vec![line.join(Line::default().pad(GAP)).join(id)];
        }
        vec![line, row.indent().join(id)]
    }
}

/// A layout in which each row is one line: its columns, its ID, and what fits of its notes.
#[derive(Debug)]
pub(super) struct OneLineLayout {
    columns: Layout,
    has_whole_ids: bool,
    id_width: usize,
    width: usize,
}

impl OneLineLayout {
    pub(super) fn new<'a>(rows: impl Iterator<Item = &'a Row> + Clone, width: usize) -> Self {
        let widest = |of: fn(&Row) -> usize| rows.clone().map(of).max().unwrap_or(0);
        let whole_id = widest(|row| row.id.to_string().len());
        let short_id = widest(|row| row.short_id().len());
        let notes = widest(|row| notes_in_line(row).width()).min(ROOMY_NOTES);
        let columns = Layout::new(rows.clone(), width.saturating_sub(GAP + short_id));
        let has_whole_ids = columns.title + span(&columns.facts) + GAP + whole_id + notes <= width;
        let id_width = if has_whole_ids { whole_id } else { short_id };
        Self { columns, has_whole_ids, id_width, width }
    }

    pub(super) fn line(&self, row: &Row) -> Line {
        let id = if self.has_whole_ids { row.id.to_string() } else { row.short_id() };
        let id = Line::new(Tone::Faint, id).pad(self.id_width);
        let line = self.columns.line(row).join(Line::default().pad(GAP)).join(id);
        match self.width.saturating_sub(line.width()) {
            0 => line,
            room => line.join(notes_in_line(row).cut(room)),
        }
    }
}

fn notes_in_line(row: &Row) -> Line {
    match &row.notes[..] {
        [] => Line::default(),
        notes => Line::default().pad(GAP).and(Tone::Plain, notes.join("; ")),
    }
}

fn span(columns: &[usize]) -> usize {
    columns.iter().filter(|&&width| width > 0).map(|width| GAP + width).sum()
}
