use std::sync::Arc;

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{EventKind, State, now};

use super::turn::Setting;
use super::{Outcome, Turn};
use crate::error::Error;
use crate::exit::{Exit, Successor};
use crate::reminder::reminder;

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

impl Claim {
    pub(super) fn new(setting: Arc<Setting>, granted: Successor) -> Self {
        Self { setting, granted: Box::new(granted) }
    }

    /// The ID of the extra turn.
    pub fn id(&self) -> ExecutionId {
        self.granted.execution.id
    }

    /// Begins the extra turn, and returns it with its prompt. Give that to the same conversation.
    ///
    /// The prompt holds the command that collects each child. `agentctl` is the name or path by
    /// which the agent's shell finds that program.
    ///
    /// A turn that was cancelled meanwhile is committed as such, and gives [`Error::Cancelled`].
    pub fn spend(self, agentctl: &str) -> Result<(Turn, String), Error> {
        let Successor { execution: successor, lock, children, outstanding } = *self.granted;
        let journal = &self.setting.journal;
        let started = journal.write(|transaction| {
            let (mut turn, now) = (transaction.execution(successor.id)?, now());
            if turn.cancel_requested_at.is_some() {
                let exit = Exit::new(turn.id, Outcome::cancelled().0);
                exit.apply(transaction, journal.side_files(), None, now)?;
                return Ok(false);
            }
            (turn.state, turn.started_at) = (State::Running, Some(now));
            transaction.update(&mut turn, Some(EventKind::Started), now)?;
            Ok::<_, Error>(true)
        })?;
        if !started {
            lock.release();
            return Err(Error::Cancelled(successor.id));
        }
        let command = [agentctl, "--journal", &self.setting.path].map(String::from);
        let prompt = reminder(&command, &children, outstanding);
        Ok((Turn::new(self.setting, &successor, lock), prompt))
    }
}
