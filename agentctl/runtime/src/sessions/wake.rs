//! Waits on behalf of an idle session, until it has something to collect.
//!
//! This waiter is not a collector. It covers nothing, settles nothing and acknowledges nothing.

use std::time::{Duration, Instant};

use agentctl_guard::Child;
use agentctl_guard::internal::{ChangeDetector, ChildQuery, Monitor, ready, reminded_since_change};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Waiter, Watch, now};
use serde::{Deserialize, Serialize};

use super::Session;
use super::attendance::{Attendance, Presence};
use crate::call::Call;
use crate::call::error::{Error, Result};
use crate::call::session_note::{self, SessionNote};
use crate::control::wait_monitor::{CallMonitor, begin_wait};
use crate::platform::ProcessIdentity;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A lost owner commits nothing, so even a journal that has not changed is read this often.
const RECHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A wake waits until nothing more has ended for this long, so that one names them all.
const QUIET: Duration = Duration::from_secs(1);
/// Children that keep ending put a wake off for no longer than this.
const LONGEST_GATHERING: Duration = Duration::from_secs(4);
/// The stop hook runs beside the waiter, and has this long to name what had ended before.
const STOP_HOOK_LEAD: Duration = Duration::from_secs(8);

/// What a wake is to say.
#[derive(Debug)]
pub struct News {
    /// All that is ready to collect, oldest first.
    pub ready: Vec<Child>,
    /// How many other children are still going to end.
    pub running: usize,
}

/// A child, and how many events it has had. Each change of state is news once.
type Milestone = (ExecutionId, u32);

/// The side file that says who waits for a session. A later waiter takes the post over, since it
/// knows more of the session, and the earlier one then leaves.
#[derive(Debug, Serialize, Deserialize)]
struct Post {
    waiter: Option<ProcessIdentity>,
    /// What earlier wakes have named. Without it, a session that ignores one would get it for ever.
    told: Vec<Milestone>,
}

/// The open children at one moment.
struct Look {
    ready: Vec<Child>,
    /// Those of `ready` that no reminder has named as they are now.
    fresh: Vec<Milestone>,
    others: Vec<Child>,
}

impl Session {
    /// Whether a process is waiting to wake it.
    pub fn has_waiter(&self, call: &Call) -> bool {
        self.post(call).and_then(|post| post.waiter).is_some_and(|waiter| waiter.is_running())
    }

    /// Blocks until one of the children that `query` finds is news to the session. `None` once
    /// none can be, the session has ended, or a later waiter has taken over.
    ///
    /// `is_told` says that the session has just heard of whatever is ready now. `check_route` runs
    /// before the stop hook can come to rely on this waiter.
    pub fn wait_for_news(
        &self,
        call: &Call,
        query: &ChildQuery,
        is_told: bool,
        check_route: impl FnOnce() -> Result<()>,
    ) -> Result<Option<News>> {
        let (mut wait, mut monitor) = begin_wait(call);
        let mut changes = ChangeDetector::default();
        let me = ProcessIdentity::named(std::process::id());
        changes.has_changed(call.journal());
        let mut look = Look::take(call, query, &monitor)?;
        let mut looked_at = Instant::now();
        let mut told = self.post(call).map(|post| post.told).unwrap_or_default();
        if is_told {
            told.extend(look.fresh.iter());
        }
        told.retain(|milestone| look.fresh.contains(milestone));
        if look.is_final(&told) {
            return Ok(None);
        }
        check_route()?;
        self.note(call, false);
        self.write_post(call, &Post { waiter: Some(me.clone()), told: told.clone() })?;

        let mut attendance = Attendance::watch(call, self);
        let lead = if look.news(&told) > 0 { STOP_HOOK_LEAD } else { Duration::ZERO };
        let not_before = Instant::now() + lead;
        let mut gathering = Gathering::default();
        loop {
            let others: Vec<_> = look.others.iter().map(|child| &child.execution).collect();
            // A host that refuses for good shows in the next look. Any other failure may pass.
            let _ = monitor.poll(&others);
            wait.sleep(POLL_INTERVAL)?;
            let presence = attendance.check(call);
            let is_taken_over = self.post(call).is_some_and(|it| it.waiter.as_ref() != Some(&me));
            if presence == Presence::Gone || is_taken_over {
                return Ok(None);
            }
            if is_state_away(call) {
                continue;
            }
            if changes.has_changed(call.journal()) || looked_at.elapsed() > RECHECK_INTERVAL {
                let Ok(later) = Look::take(call, query, &monitor) else { continue };
                // It may have gone just before the look.
                if is_state_away(call) {
                    continue;
                }
                look = later;
                looked_at = Instant::now();
            }
            if look.is_final(&told) {
                return Ok(None);
            }
            if gathering.is_complete(look.news(&told))
                && Instant::now() >= not_before
                && presence == Presence::Present
                && !self.is_collecting(call)
            {
                // A wake that is not on record could repeat for ever, so it waits until it can be.
                if self.write_post(call, &Post { waiter: None, told: look.fresh.clone() }).is_err()
                {
                    continue;
                }
                let running = look.others.iter().filter(|it| !it.is_running_service()).count();
                return Ok(Some(News { ready: look.ready, running }));
            }
        }
    }

    /// Whether the session or a subagent is in `await --children`, which holds results back until
    /// all have ended.
    fn is_collecting(&self, call: &Call) -> bool {
        let is_ours = |it: &Waiter| {
            it.started_by == self.identity.scope() && matches!(it.watch, Watch::Children(_))
        };
        !call.journal().side_files().live_waiters(is_ours).is_empty()
    }

    fn post(&self, call: &Call) -> Option<Post> {
        session_note::read(&SessionNote::path(call, self.identity.digest).with_extension("wake"))
    }

    fn write_post(&self, call: &Call, post: &Post) -> Result<()> {
        session_note::replace(
            &SessionNote::path(call, self.identity.digest).with_extension("wake"),
            post,
        )
        .map_err(|error| Error::system("record the session's waiter", error))
    }
}

/// A journal that is away reads as an empty one, which would look as if all had been collected.
fn is_state_away(call: &Call) -> bool {
    !call.journal().path().exists() || !call.journal().side_files().root().exists()
}

impl Look {
    fn take(call: &Call, query: &ChildQuery, monitor: &CallMonitor<'_>) -> Result<Self> {
        let children =
            ChildQuery { now: now(), ..query.clone() }.patiently().read(call.journal())?;
        // Waiting will bring no news of work whose host refuses to be asked.
        let is_out_of_reach = |child: &Child| {
            monitor.remote.trouble(&child.execution).is_some_and(|problem| !problem.retryable)
        };
        let is_ready = ready(&children);
        let (ready, others): (Vec<_>, Vec<_>) =
            children.into_iter().partition(|child| is_ready(child) || is_out_of_reach(child));
        let reminded = reminded_since_change(call.journal(), &ready)?;
        let fresh = ready.iter().filter(|child| !reminded.contains(&child.id()));
        let fresh = fresh.map(|child| (child.id(), child.execution.events)).collect();
        Ok(Self { ready, fresh, others })
    }

    fn news(&self, told: &[Milestone]) -> usize {
        self.fresh.iter().filter(|milestone| !told.contains(milestone)).count()
    }

    /// Whether there is no news, and none can come.
    fn is_final(&self, told: &[Milestone]) -> bool {
        self.news(told) == 0
            && self.ready.iter().chain(&self.others).all(|child| child.state().is_terminal())
    }
}

/// Lets children that end together share a wake.
#[derive(Default)]
struct Gathering {
    count: usize,
    /// When the first piece of news came, and when the latest did.
    times: Option<(Instant, Instant)>,
}

impl Gathering {
    fn is_complete(&mut self, count: usize) -> bool {
        if count != std::mem::replace(&mut self.count, count) {
            let first = self.times.map_or_else(Instant::now, |(first, _)| first);
            self.times = (count > 0).then(|| (first, Instant::now()));
        }
        self.times.is_some_and(|(first, latest)| {
            latest.elapsed() >= QUIET || first.elapsed() >= LONGEST_GATHERING
        })
    }
}
