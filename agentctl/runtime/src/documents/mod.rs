//! What operations answer with, as plain data. `schemas/` is generated from these types.

mod action;
mod changes;
mod children;
mod decision;
mod execution;
mod inbox;
mod interrupted;
mod message;
mod notification;
mod outage;
mod outcome;
mod overview;
mod plan;
mod problem;
mod requests;
mod resume;
mod shortfalls;
pub mod suggest;
pub mod tree;
mod usage;
mod verification;

pub use action::{Action, Awaited, Resumed, WaitFlags};
pub use changes::{ChangesRow, Overlap, repository_of};
pub use children::{ChildItem, ChildrenDocument, Coverage, StateConsistency, WaiterEvidence};
pub use decision::{ApplyOptions, Decided, DecidedTask, Decision, SetAside, TaskStatus};
pub use execution::{
    Advice, CheckError, Collected, ExecutionDocument, GuardDocument, Recent, is_command_adapter,
};
pub use inbox::{Domain, Health, InboxDocument, InboxRow, Mode, ReasonDocument};
pub use interrupted::{InterruptedRow, InterruptionDocument, ResumeOffer};
pub use message::{MessageDocument, MessageState};
pub use notification::{Notification, Undelivered};
pub use outage::Outage;
pub use outcome::{AnswerText, OutcomeDocument, notice_warning};
pub use overview::Overview;
pub use plan::Plan;
pub use problem::{Code, Details, Effect, NextAction, Problem, Warning};
pub use requests::{ANSWER_PLACEHOLDER, AnswerKind, Answered};
pub use resume::{HowResumed, ResumeDocument, ResumedWork, SkipReason, SkippedWork};
pub(crate) use shortfalls::abandoned_work_warning;
pub use shortfalls::shortfall_warnings;
pub use usage::{RecentUsage, UsageSum};
pub(crate) use verification::stale_check_warning;
pub use verification::{changed_during_check_warning, deferred_check_warning};

pub const SCHEMA_VERSION: u32 = 1;

/// A document as one line of JSON.
pub fn json_line(document: &impl serde::Serialize) -> Vec<u8> {
    // Serialising fails only for a map whose keys are not strings, and there is none.
    [serde_json::to_vec(document).unwrap_or_default(), b"\n".into()].concat()
}
