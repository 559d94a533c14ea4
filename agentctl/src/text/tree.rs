use std::collections::HashSet;

use agentctl_journal::internal::{Standing, State, WaiterStatus};
use agentctl_runtime::documents::tree::{Family, Node, Totals, TreeDocument};

use super::changes::changed_files;
use super::line::{Line, Tone};
use super::listings::{annotate, coverage, headline, note_interruption, place_column, row};
use super::rows::Row;
use super::words::{self, Mark, age, condition, count};
use super::{Page, Text, verification};

impl Text for TreeDocument {
    fn text(&self, page: &mut Page) {
        // A held turn will collect the children of the turn before it, and go on from its answer.
        let minded: HashSet<_> = self.nodes().filter_map(Node::stands_in_for).collect();
        let is_minded = |node: &Node| {
            let mut turns = node.parent_execution_id.into_iter().chain([node.id]);
            node.state == State::Completed && turns.any(|turn| minded.contains(&turn))
        };
        let open = self.nodes().filter(|node| node.coverage.is_some() && !is_minded(node));
        let marks = open.map(|node| match condition(node.state, node.liveness).0 {
            Mark::Done | Mark::Idle => Mark::NeedsYou,
            _ if node.recovered_by.is_some() => Mark::NeedsYou,
            mark => mark,
        });
        let summary =
            if self.families.is_empty() { String::new() } else { describe_totals(&self.totals) };
        let if_empty =
            if self.is_filtered { "Nothing matches the filters" } else { "No open work" };
        headline(page, marks, &summary, if_empty);

        let mut sections = Vec::new();
        let mut alone = Vec::new();
        for family in &self.families {
            match (&self.families[..], &family.executions[..]) {
                ([_], _) => sections.push((String::new(), family_rows(family))),
                (_, [_]) => alone.extend(family_rows(family)),
                _ => sections.push((describe_totals(&family.totals), family_rows(family))),
            }
        }
        sections.push((if sections.is_empty() { "" } else { "Without children" }.into(), alone));
        page.compact_sections(&sections);
    }
}

fn describe_totals(totals: &Totals) -> String {
    let open = [
        (totals.running - totals.queued, "running"),
        (totals.queued, "queued"),
        (totals.owner_lost, "lost"),
        (totals.uncollected, "uncollected"),
    ];
    let parts = [
        Some(count(totals.executions, "execution", "executions")),
        Some(words::tally(open)).filter(|open| !open.is_empty()),
        words::spent(totals.usage.input_tokens, totals.usage.output_tokens, totals.usage.cost_usd),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub fn family_rows(family: &Family) -> Vec<Row> {
    let mut rows = Vec::with_capacity(family.executions.len());
    let is_outstanding = |node: &&Node| node.coverage.is_some_and(|it| it != Standing::Covered);
    let outstanding = family.executions.iter().filter(is_outstanding);
    let mut owing: HashSet<_> = outstanding.filter_map(|node| node.parent_execution_id).collect();
    for minded in family.executions.iter().filter_map(Node::stands_in_for) {
        owing.remove(&minded);
    }
    // Build bottom-up: a vertical line continues only if a later row attaches to it.
    let mut goes_on: Vec<bool> = Vec::new();
    for node in family.executions.iter().rev() {
        let has_children = goes_on.get(node.depth + 1) == Some(&true);
        goes_on.resize(node.depth + 1, false);
        let trunk = |&goes_on: &bool| if goes_on { "│ " } else { "  " };
        let above: String = goes_on[..node.depth].iter().skip(1).map(trunk).collect();
        let (fork, beside) = match (node.depth, goes_on[node.depth]) {
            (0, _) => ("", ""),
            (_, true) => ("├ ", "│ "),
            (_, false) => ("└ ", "  "),
        };
        let branches =
            [format!("{above}{fork}"), format!("{above}{beside}{}", trunk(&has_children))];
        let mut row = Row { branches, ..node_row(node) };
        if node.state.is_terminal() && owing.contains(&node.id) {
            row.mark = Mark::NeedsYou;
        }
        rows.push(row);
        goes_on[node.depth] = true;
    }
    rows.reverse();
    rows
}

fn node_row(node: &Node) -> Row {
    let name = match (node.auto_continuation_of, &node.supersedes[..]) {
        _ if node.resumes.is_some() => format!("resumed: {}", node.name),
        (Some(_), _) => format!("follow-up: {}", node.name),
        (None, [_, ..]) => format!("next turn: {}", node.name),
        (None, []) if node.adopted => format!("adopted: {}", node.name),
        (None, []) => node.name.clone(),
    };
    let usage = node.usage.unwrap_or_default();
    let tokens = [usage.input_tokens, usage.output_tokens].into_iter().flatten();
    let tokens = tokens.reduce(u64::saturating_add).map(words::tokens);
    let mut row = row(node.id, &name, node.state, node.liveness);
    if node.recovered_by.is_some() {
        row.restate(words::CONTINUED);
    }
    // In a column, these many words would leave no room for any row's notes.
    let is_unawaited = node.coverage == Some(Standing::RunningWithoutKnownWaiter);
    row.facts.extend([
        age(node.created_at),
        if is_unawaited { Line::default() } else { covered_by(node) },
        node.repository.as_deref().map(place_column).unwrap_or_default(),
        node.workspace.as_deref().map(changed_files).unwrap_or_default(),
        verification::column(node),
        tokens.map(|tokens| Line::plain(format_args!("{tokens:>6} tok"))).unwrap_or_default(),
        usage.cost_usd.map(words::dollars).map(Line::plain).unwrap_or_default(),
    ]);
    row.notes.extend(node.outage.and_then(words::outage));
    note_interruption(&mut row, node.interrupted.as_ref(), node.resumed_by);
    row.notes.extend(super::requests::notes(&node.requests));
    annotate(&mut row, node.last_activity.as_ref(), &node.warnings);
    row.notes.extend(words::queued_messages(&node.messages));
    let hold = node.stands_in_for().and(words::hold(node.waiting_for, node.held_until));
    row.notes.extend(hold.map(|hold| format!("held {hold}")));
    if row.mark == Mark::Running
        && let Some(reason) =
            words::wait_reason(node.waiting_for, node.queue.as_ref(), node.retry_at)
    {
        row.notes.push(format!("waits {reason}"));
    }
    let failed = node.failed_attempts.filter(|&failed| failed > 0);
    let failed = failed.map(|failed| format!("{} failed", count(failed, "attempt", "attempts")));
    row.notes.extend(
        failed.into_iter().chain(words::schedule(&node.schedule)).reduce(|a, b| a + "; " + &b),
    );
    row.notes.extend(node.remote.as_deref().map(words::whereabouts));
    row.notes.extend(is_unawaited.then(|| words::NOBODY_WAITS.into()));
    row
}

fn covered_by(node: &Node) -> Line {
    let waiter = node.waiter_status.unwrap_or(WaiterStatus::NotApplicable);
    let open = |standing: Standing| coverage(standing, waiter);
    node.coverage.map_or_else(|| Line::new(Tone::Faint, "collected"), open)
}
