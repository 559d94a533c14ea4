//! Tells whoever launched an agent why the launch goes on after the agent's turn has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentctl_guard::internal::shell_line;
use agentctl_journal::internal::{ChildSummary, Execution, WaitingFor};
use agentctl_runtime::{Call, Observer};

use crate::output;
use crate::text::{Mark, Page, without_default_journal, words};

const MAX_NAMED: usize = 5;

/// Speaks once, whatever stderr is: a hold can last an hour, and a CI log must show why.
#[derive(Debug)]
pub(super) struct HoldNotice {
    /// Its observer hears of every other wait.
    call: Call,
    has_spoken: AtomicBool,
}

impl HoldNotice {
    pub(super) fn add_to(call: Call) -> Call {
        let mut observed = call.clone();
        observed.observer = Some(Arc::new(Self { call, has_spoken: AtomicBool::new(false) }));
        observed
    }

    fn text(&self, turn: &Execution) -> String {
        let mut page = Page::for_stderr();
        let hold = words::hold(turn.waiting_for(), turn.held_until).unwrap_or_default();
        page.headline(
            Mark::Running,
            format_args!("{}: its follow-up turn waits {hold}", turn.name),
        );
        let running = self.running_at_exit(turn);
        for child in running.iter().take(MAX_NAMED) {
            page.quote(&format!("waiting for {:?} ({})", child.name, child.id));
        }
        if running.len() > MAX_NAMED {
            page.quote(&format!("and {} more", running.len() - MAX_NAMED));
        }
        // The command stands inside a sentence, so that no agent takes it for its next step.
        let cancel = self.call.suggest().cancel(turn.id).argv;
        page.quote(&format!(
            "To stop waiting, press Ctrl-C or run `{}`.\n\
             The children go on, unless a close policy ends them.\n\
             Work that is not meant to end holds nothing up if it is launched with --service.",
            shell_line(without_default_journal(&cancel))
        ));
        page.finish()
    }

    /// From the exit evidence, which also names the children of a parent on another host.
    fn running_at_exit(&self, turn: &Execution) -> Vec<ChildSummary> {
        let read = |id| self.call.read(|snapshot| Ok(snapshot.execution(id)?)).ok();
        let parent = turn.automatic_predecessor().and_then(read);
        let children = parent.iter().filter_map(Execution::alarm).flat_map(|alarm| &alarm.children);
        children.filter(|child| !child.state.is_terminal()).cloned().collect()
    }
}

impl Observer for HoldNotice {
    fn waiting(&self, running: &[&Execution]) {
        match running.iter().find(|turn| turn.waiting_for() == Some(WaitingFor::Children)) {
            Some(_) if self.has_spoken.swap(true, Ordering::Relaxed) => {}
            Some(turn) => output::write_stderr(&self.text(turn)),
            None => self.call.observer.iter().for_each(|observer| observer.waiting(running)),
        }
    }
}
