//! Tells whoever launched an agent why the launch goes on while the agent does nothing: its turn
//! has ended and it is held, or a usage limit has paused it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use agentctl_guard::internal::shell_line;
use agentctl_journal::internal::{ChildSummary, Execution, Timestamp, WaitingFor};
use agentctl_runtime::{Call, Observer};

use crate::output;
use crate::text::{Mark, Page, without_default_journal, words};

const MAX_NAMED: usize = 5;
/// A time that another host reports moves a little with each report.
const JITTER: Duration = Duration::from_mins(1);

/// Speaks once for each wait, whatever stderr is: it can last hours, and a CI log must show why.
#[derive(Debug)]
pub(super) struct LongWaitNotice {
    /// Its observer hears of every other wait.
    call: Call,
    /// The wait of which it has last spoken, and when that was to end.
    last_wait: Mutex<Option<(WaitingFor, Timestamp)>>,
}

impl LongWaitNotice {
    pub(super) fn add_to(call: Call) -> Call {
        let mut observed = call.clone();
        observed.observer = Some(Arc::new(Self { call, last_wait: Mutex::default() }));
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
            let record = self.call.read(|snapshot| Ok(snapshot.execution(child.id)?)).ok();
            let pause = record.as_ref().and_then(words::pause);
            let pause = pause.map(|pause| format!(", which waits {pause}")).unwrap_or_default();
            page.quote(&format!("waiting for {:?} ({}){pause}", child.name, child.id));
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

    fn pause_text(&self, work: &Execution) -> String {
        let mut page = Page::for_stderr();
        let pause = words::pause(work).unwrap_or_default();
        page.headline(Mark::Running, format_args!("{}: it waits {pause}", work.name));
        let resume = self.call.suggest().go_now(work.id).argv;
        page.quote(&format!(
            "It then goes on by itself. If the limit is gone sooner, run `{}`.",
            shell_line(resume.iter().map(String::as_str))
        ));
        page.finish()
    }

    fn is_news(&self, wait: (WaitingFor, Timestamp)) -> bool {
        let mut last = self.last_wait.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |(reason, until): (WaitingFor, Timestamp)| {
            reason == wait.0 && until.since(wait.1).max(wait.1.since(until)) < JITTER
        };
        !last.replace(wait).is_some_and(is_same)
    }

    /// From the exit evidence, which also names the children of a parent on another host.
    fn running_at_exit(&self, turn: &Execution) -> Vec<ChildSummary> {
        let read = |id| self.call.read(|snapshot| Ok(snapshot.execution(id)?)).ok();
        let parent = turn.automatic_predecessor().and_then(read);
        let children = parent.iter().filter_map(Execution::alarm).flat_map(|alarm| &alarm.children);
        children.filter(|child| !child.state.is_terminal()).cloned().collect()
    }
}

impl Observer for LongWaitNotice {
    fn waiting(&self, running: &[&Execution]) {
        let long_wait = running.iter().find_map(|work| match work.waiting_for()? {
            reason @ WaitingFor::Children => Some((work, (reason, work.held_until?))),
            reason @ WaitingFor::UsageLimit => Some((work, (reason, work.retry_at?))),
            _ => None,
        });
        match long_wait {
            Some((_, wait)) if !self.is_news(wait) => {}
            Some((turn, (WaitingFor::Children, _))) => output::write_stderr(&self.text(turn)),
            Some((work, _)) => output::write_stderr(&self.pause_text(work)),
            None => self.call.observer.iter().for_each(|observer| observer.waiting(running)),
        }
    }
}
