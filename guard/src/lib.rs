//! The exit guard behind agentctl, for an agent CLI that is written in Rust.
//!
//! An agent that starts work and then ends its turn loses that work's results, unless something
//! notices. The guard is what notices. Every turn and every piece of work is an *execution* in one
//! shared [`Journal`], and each execution knows which turn launched it. A turn ends by committing
//! its outcome, and inside that transaction the guard proves whether each child has a collector.
//! If one has none, the same transaction grants a [`Claim`]: the right to run one more turn, whose
//! prompt says what to collect. There is never a second claim, whatever crashes or races.
//!
//! | Step | Call |
//! |---|---|
//! | Record the turn before it does anything | [`Launch::begin`] |
//! | Let the commands that it runs know their parent | [`Turn::adopt`] |
//! | List what it has launched and not collected | [`children()`] |
//! | Wait for a child, show the result, and only then say so | [`Wait::collect`], [`Delivery::acknowledge`] |
//! | Commit its outcome through the guard | [`Turn::end`] |
//! | Deliver the answer, and only then say so | [`Receipt::acknowledge`] |
//! | Wait for the children first, without the model | [`Claim::hold`] |
//! | Run the one extra turn, if it was granted | [`Claim::spend`] |
//! | Stop work; list everything that needs somebody | [`cancel()`]; [`inbox()`] |
//!
//! ```
//! use agentctl_guard::{Children, Journal, Launch, Outcome, Wait};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("journal.redb");
//! let turn = Launch::new("my-agent", "review the patch").begin(Journal::at(&path))?;
//!
//! // The turn starts some work, and forgets it.
//! let work = Launch::new("my-agent", "run the tests").child_of(turn.id());
//! let work = work.begin(Journal::at(&path))?;
//!
//! let ended = turn.end(Outcome::completed("I'll wait for the tests."))?;
//! assert!(matches!(ended.children, Children::Outstanding { count: 1, .. }));
//!
//! let claim = ended.claim.expect("a forgetful turn gets one more");
//! let (second_turn, reminder) = claim.spend("agentctl")?;
//! assert!(reminder.contains(&format!("await {}", work.id())));
//!
//! // This time it collects the work.
//! let id = work.end(Outcome::completed("40 tests passed"))?.receipt.id();
//! let delivery = Wait::new(&Journal::at(&path)).on_behalf_of(second_turn.id()).collect(id)?;
//! assert_eq!(delivery.results()[0].answer(), b"40 tests passed");
//! delivery.acknowledge()?;
//!
//! let ended = second_turn.end(Outcome::completed("All tests passed."))?;
//! assert_eq!(ended.children, Children::Accounted);
//! # Ok(())
//! # }
//! ```
//!
//! A [`Turn`] holds a kernel lock, which is the proof that it is alive. If the process dies, or the
//! value is dropped before [`Turn::end`], `agentctl inbox` reports a lost owner.
//!
//! The crate never prints, reads the environment, starts a process or exits. Its calls block: a
//! [`Wait`] or a hold until the work ends, and the others for at most the journal's busy budget. Compile with
//! `panic = "unwind"`: that is how an unreadable page becomes an error.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod adopted;
mod budget;
mod cancel;
mod children;
mod close_policy;
mod continuation;
mod control;
mod coverage;
mod delivery;
mod disposition;
#[deny(missing_docs)]
mod embed;
#[deny(missing_docs)]
mod error;
mod exit;
mod fate;
mod filter;
mod go_now;
mod hold;
mod hook;
mod inbox;
mod inert;
mod inheritance;
mod interrupt;
mod membership;
#[deny(missing_docs)]
mod parent;
mod postponed;
mod reminder;
mod remote;
mod responsibility;
mod restore;
mod resumption;
mod settle;
mod subscription;
mod transition;
mod tree;
mod unattended;
mod verification;
mod wait;

pub use agentctl_journal::{Damage, Error as JournalError, ExecutionId, IdError, Journal, State};
pub use cancel::cancel;
pub use children::children;
pub use coverage::Child;
pub use delivery::{Delivery, Finished};
pub use embed::{Children, Claim, Ended, Held, Launch, Outcome, Receipt, Turn, Uncommitted};
pub use error::Error;
pub use inbox::{Cursor, Inbox, InboxItem, InboxQuery, Reason, inbox};
pub use parent::Parent;
pub use wait::Wait;

/// What the CLI builds on. Not public API: it changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::admission::{Admission, DEFAULT_MAX_DEPTH, Refusal, Request, later_turns};
    pub use crate::budget::{Bound, Budget, Limits, QueryError};
    pub use crate::cancel::cancel_with_parent;
    pub use crate::cancel::{
        CancelRequest, Cancellation, cancel, cancel_targets, cancel_together, request_cancel,
    };
    pub use crate::children::{
        ChildQuery, MAX_LISTED_CHILDREN, children, liveness, observe_chosen, unless_expired,
        with_liveness,
    };
    pub use crate::close_policy::ancestors;
    pub use crate::continuation::{
        MAX_AUTOMATIC_TURN, Offer, deadline_from, decide, is_live_held_turn, mark_held,
        mark_started, successor,
    };
    pub use crate::control::record_control;
    pub use crate::coverage::{Child, judge, ready};
    pub use crate::delivery::acknowledge;
    pub use crate::disposition::{record_disposition, reopen_changes};
    pub use crate::embed::CALLER_VARIABLES;
    pub use crate::exit::{Committed, Exit, Successor, incomplete_alarm, successor_status};
    pub use crate::fate::Fate;
    pub use crate::filter::{
        Filter, Here, checkout_of, git_dir_of, git_directory, repository_of_worktree,
    };
    pub use crate::go_now::{request_go_now, waits_for_a_time};
    pub use crate::hold::{Release, skipped_turn};
    pub use crate::hook::{Block, Stop, reminded_since_change};
    pub use crate::inbox::{
        Inbox, InboxItem, InboxQuery, MAX_LISTED_CHANGES, PendingChange, PendingChanges, Reason,
        Tally, inbox,
    };
    pub use crate::inert::{inert_command, inert_name, shell_line};
    pub use crate::inheritance::inherit;
    pub use crate::interrupt::{Interrupt, Interruption, Waker};
    pub use crate::membership::{Open, members, open_members};
    pub use crate::postponed::Postponed;
    pub use crate::reminder::{
        COLLECT_ALL, ChildrenPrompt, WAKE_PROMISE, Written, await_tool_call, collect_args,
        offer_all, offer_tool, reminder, reminder_that,
    };
    pub use crate::remote::ResumedTurn;
    pub use crate::remote::{
        Bytes, End, Fence, ForgottenChild, HostNews, Report, admit_forwarded, fence_launch,
        is_confirmed_since, record_host_news, record_resend, record_undelivered,
    };
    pub use crate::responsibility::{Collector, MAX_SURVEYED};
    pub use crate::restore::restore_records;
    pub use crate::resumption::{lost_messages, resumed_turn, sweep_orders};
    pub use crate::settle::settle_lost_owners;
    pub use crate::settle::{Settled, settle_if_needed, settle_lost_owner, uncommitted};
    pub use crate::subscription::{cancel_subscription, record_send_attempts, subscribe};
    pub use crate::transition::{Deadline, TurnProgress, record_hold, record_progress};
    pub use crate::tree::{Relative, Roots};
    pub use crate::unattended::is_unattended;
    pub use crate::verification::children_if_any_is_outstanding;
    pub use crate::wait::{ChangeDetector, Monitor, wake_when_released};
}
