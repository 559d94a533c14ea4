use std::sync::Arc;
use std::time::Duration;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::now;

use super::turn::Setting;
use super::{Receipt, Turn};
use crate::error::Error;
use crate::exit::{Exit, Successor};
use crate::hold::Release;
use crate::reminder::reminder;
use crate::transition;
use crate::wait::{LocalOnly, Wait};

/// The right to run a forgetful turn's one extra turn.
///
/// That turn is already in the journal, and this value holds its lock. If it is dropped, the turn
/// counts as lost, and no other claim is granted. It is spent once:
///
/// ```
/// fn resume(claim: agentctl_guard::Claim) {
///     let first = claim.spend("agentctl");
/// }
/// ```
///
/// and cannot be spent again:
///
/// ```compile_fail,E0382
/// fn resume(claim: agentctl_guard::Claim) {
///     let first = claim.spend("agentctl");
///     let second = claim.spend("agentctl");
/// }
/// ```
///
/// or copied:
///
/// ```compile_fail,E0599
/// fn resume(claim: agentctl_guard::Claim) {
///     let first = claim.clone().spend("agentctl");
/// }
/// ```
#[derive(Debug)]
#[must_use = "an extra turn that is never run counts as lost"]
pub struct Claim {
    setting: Arc<Setting>,
    granted: Box<Successor>,
}

/// What [`Claim::hold`] found when it stopped waiting.
#[derive(Debug)]
#[must_use = "an extra turn that is never run counts as lost"]
pub enum Held {
    /// Spend the claim now. Its prompt says how each child stands by this time.
    Due(Claim),
    /// Others have collected the children, so the extra turn has completed with an empty answer.
    Skipped(Receipt),
}

impl Claim {
    pub(super) fn new(setting: Arc<Setting>, granted: Successor) -> Self {
        Self { setting, granted: Box::new(granted) }
    }

    /// The ID of the extra turn.
    pub fn id(&self) -> ExecutionId {
        self.granted.execution.id
    }

    /// Waits for the outstanding children to end, so that the model does not have to. Meanwhile the
    /// extra turn is `waiting`, and its 30 minutes do not run. Nothing is collected.
    ///
    /// It stops early if a child needs attention, has lost its owner or runs on another machine, if
    /// the turn is cancelled, after `longest`, or when a quarter of the time to the deadline is
    /// left (five minutes at most). An error of the journal also ends it, and keeps the claim.
    pub fn hold(mut self, longest: Duration) -> Held {
        let journal = self.setting.journal.clone();
        if longest.is_zero() {
            return Held::Due(self);
        }
        match transition::record_hold(&journal, self.id(), longest) {
            Ok(held) => self.granted.execution = held,
            Err(_) => return Held::Due(self),
        }
        let release = self.granted.wait_for_children(&journal, Wait::new(&journal), &mut LocalOnly);
        if release == Release::Start || Exit::skipped(self.id()).commit(&journal, now).is_err() {
            return Held::Due(self);
        }
        let receipt = Receipt::new(self.setting, self.granted.execution.id);
        self.granted.lock.release();
        Held::Skipped(receipt)
    }

    /// Begins the extra turn, and returns it with its prompt. Give that to the same conversation.
    ///
    /// The prompt holds the command that collects each child. `agentctl` is the name or path by
    /// which the agent's shell finds that program.
    ///
    /// A turn that was cancelled meanwhile is committed as such, and gives [`Error::Cancelled`].
    pub fn spend(self, agentctl: &str) -> Result<(Turn, String), Error> {
        let Successor { execution: successor, lock, children, outstanding, .. } = *self.granted;
        let started = transition::start_unless_cancelled(&self.setting.journal, successor.id)?;
        let Some(started) = started else {
            lock.release();
            return Err(Error::Cancelled(successor.id));
        };
        let command = [agentctl, "--journal", &self.setting.path].map(String::from);
        let prompt = reminder(&command, &children, outstanding);
        Ok((Turn::new(self.setting, &started, lock), prompt))
    }
}
