//! The one place where an error gets its stable code, its details and its next steps.

use std::io::ErrorKind;

use agentctl_guard::internal::{Bound, Interruption, MAX_LISTED_CHILDREN, QueryError, Refusal};
use agentctl_journal::Error as JournalError;
use agentctl_journal::internal::{MAX_LABELS, Stream, WaitingFor};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::call::Call;
use crate::call::error::{
    Error, JOURNAL_BUSY, MulticaFault, NoNextTurn, NoWorktree, NotAnswered, PathError, Stopped,
};
use crate::call::lookup::reference::Reference;
use crate::call::sandbox::unwritable_journal_remedy;
use crate::documents::{Action, Code, Problem};

impl Call {
    /// Adds what `id` asks by now, and the commands that answer it.
    fn with_requests(&self, problem: Problem, id: agentctl_journal::ExecutionId) -> Problem {
        let mut problem = problem.about(id);
        let requests =
            self.read(|snapshot| Ok(snapshot.execution(id)?.requests)).unwrap_or_default();
        problem.next_actions.extend(self.suggest().answers(id, &requests));
        if requests.is_empty() { problem } else { problem.detail("requests", requests) }
    }

    pub fn explain(&self, error: &Error) -> Problem {
        use Code::{CapabilityUnavailable, DependencyUnavailable, InvalidState, NotFound, Usage};
        let suggest = self.suggest();
        let journal = self.journal().path().display();
        let new = |code, diagnostic| Problem::new(code, diagnostic, error.to_string());
        let in_journal =
            |code, diagnostic| Problem::new(code, diagnostic, format!("{journal} {error}"));
        let inbox = || suggest.offer("List all open work", Action::Inbox);
        // If the journal has lost records, "there is no such work" may be untrue.
        if matches!(
            error,
            Error::NotFound(_) | Error::NoMatch { .. } | Error::NameAsId(_) | Error::NothingToAwait
        ) && let Err(lost @ JournalError::Unrecorded(_)) =
            self.journal().check_complete(self.read_deadline())
        {
            return self.explain_journal(&lost);
        }
        if let Error::NotEnded { id, .. } = error
            && let Some(why) = self.journal().side_files().uncommitted(*id)
        {
            return self.explain(&Error::Uncommitted(Box::new(why)));
        }
        match error {
            Error::Journal(error) => self.explain_journal(error),
            Error::Incomplete(QueryError::Journal(error)) => {
                self.explain_journal(error).incomplete()
            }
            Error::Incomplete(QueryError::Incomplete(bound @ Bound::Members(_))) => {
                let message = format!(
                    "the check for uncollected work did not finish: {bound}. Assume that work is \
                     outstanding. `inbox` and `await --children` have no such limit, and \
                     `data cleanup` removes the collected work that counts against it"
                );
                let cleanup = ["data", "cleanup", "--before", "0s", "--plan"];
                Problem::new(Code::Timeout, "children_query_incomplete", message)
                    .retryable()
                    .incomplete()
                    .action(inbox())
                    .action(suggest.read("Plan a cleanup", cleanup))
            }
            Error::Incomplete(_) => {
                new(Code::Timeout, "children_query_incomplete").retryable().incomplete()
            }
            Error::Path(error) => error.explain(),
            Error::ConfigUnreadable { path, .. } => {
                new(Usage, "config_unreadable").detail("config", path.to_string_lossy())
            }
            Error::ConfigInvalid { path, key, line, .. } => new(Usage, "config_invalid")
                .detail("config", path.to_string_lossy())
                .detail("key", key)
                .detail("line", line),
            Error::ProfileUnknown { .. } => new(Usage, "profile_unknown"),
            Error::ProgramNotFound { program, .. } => {
                new(DependencyUnavailable, "program_not_found")
                    .detail("program", program.to_string_lossy())
            }

            Error::CallerIncomplete(_) => new(Usage, "caller_incomplete"),
            Error::CallerUnknown => {
                new(InvalidState, "children_identity_unknown").incomplete().action(inbox())
            }
            Error::NotFound(_) | Error::NoMatch { .. } | Error::NameAsId(_) => {
                in_journal(NotFound, "execution_not_found")
                    .action(suggest.read("List recent executions", ["recent"]))
            }
            Error::Expired { .. } => new(NotFound, "execution_expired"),
            Error::Ambiguous { reference, candidates } => {
                let is_name = matches!(reference, Reference::Name(_));
                let problem = new(
                    Code::AmbiguousReference,
                    if is_name { "ambiguous_name" } else { "ambiguous_prefix" },
                )
                .detail("candidates", Vec::from_iter(candidates.iter().map(|work| work.id)));
                candidates.iter().fold(problem, |problem, work| {
                    let place = work.directory().map(|it| format!(" in {it}")).unwrap_or_default();
                    let label = format!("Show {:.40} ({}{place})", work.name, work.state);
                    problem.action(suggest.read(&label, ["status", &work.id.to_string()]))
                })
            }

            Error::Refused(refusal) => self.explain_refusal(refusal),
            Error::AdapterUnknown { .. } => new(Usage, "adapter_unknown"),
            Error::HarnessUnknown { .. } => new(Usage, "harness_unknown"),
            Error::Unsupported(refused) => new(CapabilityUnavailable, refused.diagnostic_code),
            Error::DirectoryMissing { .. } => new(Usage, "cwd_missing"),
            Error::CannotContinue { id, why } => {
                let diagnostic = match why {
                    NoNextTurn::NoRecipe => "continue_launch_plan_missing",
                    NoNextTurn::NoSession => "continue_session_unrecorded",
                    NoNextTurn::NoRoute(_) | NoNextTurn::Multica => "continue_route_unavailable",
                };
                new(CapabilityUnavailable, diagnostic).about(*id)
            }
            Error::AccessExceeded { caller, .. } => {
                new(Code::AuthorizationDenied, "access_exceeds_caller").about(*caller)
            }
            Error::NotDescendant(id) => {
                new(Code::AuthorizationDenied, "not_a_descendant").about(*id)
            }
            Error::HasMoreAccess { id, .. } => {
                new(Code::AuthorizationDenied, "access_exceeds_caller").about(*id)
            }
            Error::NotSteered(why) => why.explain(),
            Error::TextTooLong => new(Usage, "text_too_long"),
            Error::CannotOpen { id, .. } => {
                new(CapabilityUnavailable, "open_unavailable").about(*id)
            }
            Error::SessionBusy(id) => new(InvalidState, "session_in_use")
                .retryable()
                .about(*id)
                .action(suggest.offer(
                    "See what it is doing",
                    Action::Log { id: *id, stream: Stream::Activity, offset: None, follow: true },
                ))
                .action(suggest.collect("Wait for it", *id)),
            Error::SessionOpen(id) => new(InvalidState, "session_in_use").retryable().about(*id),
            Error::SessionDirectoryMissing(_) => new(InvalidState, "continue_cwd_missing"),
            Error::SandboxKillsDetachedWork { cli, .. } => {
                new(CapabilityUnavailable, "sandbox_kills_detached_work").detail("sandbox", cli)
            }
            Error::ScheduleInvalid(_) => new(Code::Usage, "invalid_arguments"),
            Error::PoolLimitConflict { .. } => new(Code::Conflict, "pool_limit_conflict"),
            Error::NoWorktree(why) => match why {
                NoWorktree::NoRepository(_) => new(Code::Usage, "not_a_repository"),
                NoWorktree::NoCommit(_) => new(Code::Usage, "repository_has_no_commit"),
                NoWorktree::BranchInvalid(_) | NoWorktree::HasOne(_) => {
                    new(Code::Usage, "branch_invalid")
                }
                NoWorktree::IncludesTooLarge { .. } => new(Usage, "worktreeinclude_too_large"),
                NoWorktree::IncludesUnreadable { .. } => new(Usage, "worktreeinclude_unreadable"),
                NoWorktree::BranchExists(_) => new(Code::Conflict, "branch_exists"),
                NoWorktree::WorkIsGone(_) => new(Code::Conflict, "worktree_gone"),
            },
            Error::GitFailed { .. } => new(DependencyUnavailable, "git_failed"),
            Error::NotApplied(why) => why.explain(),
            Error::NoDiff { id, .. } => new(CapabilityUnavailable, "diff_unavailable").about(*id),
            Error::OutsideSandbox(_) => new(Code::AuthorizationDenied, "access_exceeds_caller"),
            Error::OwnerSpawnFailed(_) => {
                new(DependencyUnavailable, "owner_spawn_failed").retryable()
            }
            Error::OwnerOfOtherVersion => new(Code::UnsupportedSchema, "owner_version_mismatch"),
            Error::OwnerSilent { id, .. } => new(DependencyUnavailable, "launch_receipt_lost")
                .retryable()
                .about(*id)
                .action(suggest.read("See whether it started", ["status", &id.to_string()])),

            Error::Stopped(stopped) => stopped.explain("the work"),
            Error::NeedsAttention { id, .. } => {
                let problem = new(Code::AttentionRequired, "attention_required");
                self.with_requests(problem.retryable(), *id)
            }
            Error::NotAnswered { id, why } => {
                let (code, diagnostic) = why.codes();
                match why {
                    NotAnswered::OwnerLost => new(code, diagnostic)
                        .about(*id)
                        .action(suggest.offer("Resume it", Action::resume(*id))),
                    NotAnswered::Ended | NotAnswered::Unconfirmed => {
                        new(code, diagnostic).about(*id).action(suggest.collect("Collect it", *id))
                    }
                    _ => self.with_requests(new(code, diagnostic), *id),
                }
            }
            Error::NotEnded { id, state } => new(InvalidState, "execution_not_terminal")
                .retryable()
                .about(*id)
                .detail("state", state)
                .action(suggest.collect("Wait for it", *id)),
            Error::Uncommitted(why) => new(DependencyUnavailable, "outcome_uncommitted")
                .retryable()
                .about(why.execution_id)
                .detail("cause", &why.diagnostic_code)
                .action(suggest.collect("Then collect it", why.execution_id)),
            Error::NothingToAwait => new(NotFound, "nothing_to_await").action(inbox()),

            Error::Ssh { host, fault, .. } => {
                let (code, diagnostic) = fault.classify();
                new(code, diagnostic).retryable_if(fault.is_transient()).detail("host", host)
            }
            Error::Multica { fault, .. } => {
                let (code, diagnostic, _) = fault.classify();
                new(code, diagnostic).retryable_if(fault.is_transient())
            }
            Error::MulticaIssueGone(_) => new(NotFound, MulticaFault::NotFound.classify().1),
            Error::MulticaHasTheLogs => new(CapabilityUnavailable, "logs_unavailable"),
            Error::NoLogsYet { id, .. } => {
                new(CapabilityUnavailable, "logs_unavailable").about(*id)
            }
            Error::LaunchInProgress(id) => {
                new(DependencyUnavailable, "launch_in_progress").retryable().about(*id)
            }
            Error::NotSent { id, stays_open, cause } => {
                let mut problem = cause.clone().about(*id);
                problem.message = error.to_string();
                let give_up = || suggest.collect("Give it up instead of repeating it", *id);
                problem.next_actions.extend(stays_open.then(give_up));
                problem
            }
            Error::RemoteReceiptLost { id, cause } => {
                new(DependencyUnavailable, "launch_receipt_lost")
                    .retryable()
                    .about(*id)
                    .detail("cause", &cause.details.diagnostic_code)
                    .action(suggest.collect("Find out, and collect it", *id))
            }
            Error::CancelPending { id, recursive, cause } => {
                let cancel = |abandon| Action::Cancel { id: *id, recursive: *recursive, abandon };
                new(cause.code, "remote_cancel_pending")
                    .retryable()
                    .about(*id)
                    .detail("cause", &cause.details.diagnostic_code)
                    .action(suggest.offer("Try again", cancel(false)))
                    .action(suggest.offer("Give it up, if its host is gone", cancel(true)))
            }
            Error::AcceptedRecordMissing(_) => {
                in_journal(Code::UnknownState, "remote_record_missing")
            }
            Error::RequestUnreadable(_) => {
                new(DependencyUnavailable, "remote_request_unreadable").retryable()
            }
            Error::ProtocolMismatch { .. } => {
                new(Code::UnsupportedSchema, "remote_protocol_mismatch")
            }

            Error::System { .. } => new(Code::Internal, "system_error").retryable(),
            Error::About(id, error) => self.explain(error).about(*id),
            Error::Reported(problem) => problem.clone(),
        }
    }

    /// What to do about an error of the journal.
    pub fn journal_remedy(&self, error: &JournalError) -> String {
        let (code, _, next_step) = classify(error);
        let is_unwritable = code == Code::CapabilityUnavailable;
        (is_unwritable.then(|| unwritable_journal_remedy(&self.environment)).flatten())
            .unwrap_or_else(|| next_step.into())
    }

    pub(crate) fn explain_journal(&self, error: &JournalError) -> Problem {
        let (code, diagnostic, _) = classify(error);
        let path = self.journal().path();
        let message =
            format!("journal {}: {error}. {}", path.display(), self.journal_remedy(error));
        let problem = Problem::new(code, diagnostic, message)
            .retryable_if(code == Code::DependencyUnavailable)
            .detail("journal", path);
        if let JournalError::Unrecorded(ids) = error {
            let restore = self.suggest().write("Record that work again", ["reconcile"]);
            let listed = &ids[..ids.len().min(MAX_LISTED_CHILDREN)];
            return problem.incomplete().detail("execution_ids", listed).action(restore);
        }
        if let JournalError::OlderOwners(work) = error {
            let listed: Vec<_> = work.iter().take(MAX_LISTED_CHILDREN).map(|(id, _)| id).collect();
            return problem.retryable().detail("execution_ids", listed);
        }
        let JournalError::Damaged(damage) = error else { return problem };
        problem
            .detail("table", damage.table().map(|table| table.as_str()))
            .action(self.suggest().read("List the damage", ["data", "verify"]))
            .action(self.suggest().salvage(path))
    }

    fn explain_refusal(&self, refusal: &Refusal) -> Problem {
        use Code::{Conflict, InvalidState};
        let new = |code, diagnostic, next_step: &str| {
            Problem::new(code, diagnostic, format!("{refusal}: {next_step}"))
        };
        let (code, diagnostic, id, next_step) = match *refusal {
            Refusal::Journal(ref error) => return self.explain_journal(error),
            Refusal::TooDeep(_) => {
                return new(
                    InvalidState,
                    "max_depth_exceeded",
                    "do the work here, or raise limits.max_depth",
                );
            }
            Refusal::TooManyLabels(_) => {
                return new(
                    Code::Usage,
                    "too_many_labels",
                    &format!(
                        "give {MAX_LABELS} at most, counting those that a turn keeps from its session"
                    ),
                );
            }
            Refusal::UnknownParent(id) => {
                (Code::NotFound, "execution_not_found", id, "repeat the launch")
            }
            Refusal::UnknownSource(id) => {
                (Code::NotFound, "execution_not_found", id, "delegate a new task instead")
            }
            Refusal::KeyConflict(id) => (Conflict, "request_key_conflict", id, "use another key"),
            Refusal::KeyExpired(id) => {
                (Conflict, "execution_replay_expired", id, "use another key to run it again")
            }
            Refusal::IdInUse(id) => (
                Conflict,
                "execution_id_in_use",
                id,
                "make another with `agentctl id generate exec`",
            ),
            Refusal::ParentCancelled(id) => (InvalidState, "parent_cancelled", id, "let it end"),
            Refusal::SourceRunning(id) => {
                (InvalidState, "continue_source_running", id, "await it first")
            }
            Refusal::NotLatest(id) => {
                (InvalidState, "continue_not_latest", id, "continue that one, or pass --latest")
            }
            Refusal::InProgress(id) => {
                (InvalidState, "continue_in_progress", id, "await that one, then continue it")
            }
            Refusal::NotInterrupted(id) => (InvalidState, "not_interrupted", id, "see its status"),
            Refusal::Cycle(id) => {
                (InvalidState, "continue_cycle", id, "put the message in your answer instead")
            }
        };
        let is_held = || {
            let waits_for = self.read(|snapshot| Ok(snapshot.execution(id)?.waiting_for()));
            matches!(waits_for, Ok(Some(WaitingFor::Children)))
        };
        if matches!(refusal, Refusal::SourceRunning(_) | Refusal::InProgress(_)) && is_held() {
            let next_step = "it is held until the session's children end. Await it or cancel it, \
                             then continue it";
            let wait = self.suggest().collect("Wait for it", id);
            let cancel = self.suggest().cancel(id);
            return new(code, diagnostic, next_step).about(id).action(wait).action(cancel);
        }
        new(code, diagnostic, next_step).about(id)
    }
}

impl PathError {
    pub fn explain(&self) -> Problem {
        let is_unknown = matches!(self, Self::NoJournal);
        Problem::usage(
            if is_unknown { "journal_path_unknown" } else { "invalid_path" },
            self.to_string(),
        )
    }
}

impl Stopped {
    /// The problem of a wait on `what`. An interrupted one exits as a process does on that signal.
    pub fn explain(self, what: &str) -> Problem {
        let Self::Interrupted(why) = self else {
            let message = format!("gave up waiting for {what}. The work goes on: wait again");
            return Problem::new(Code::Timeout, "wait_timeout", message).retryable();
        };
        let signal = if why == Interruption::Abort { SIGINT } else { SIGTERM };
        Problem::interrupted(signal, format!("stopped waiting for {what}. The work goes on"))
    }
}

/// The class, the diagnostic code and the next step.
fn classify(error: &JournalError) -> (Code, &'static str, &'static str) {
    use Code::{CapabilityUnavailable, DependencyUnavailable, Internal, UnsupportedSchema, Usage};
    match error {
        JournalError::Busy => (
            DependencyUnavailable,
            JOURNAL_BUSY,
            "Try again; if it lasts, look for an agentctl process that is stopped",
        ),
        JournalError::Damaged(_) => (
            Internal,
            "journal_corrupt",
            "The journal is damaged: `data verify` lists the damage, and `data salvage` copies \
                 what is sound to a new one",
        ),
        JournalError::Missing => {
            (Internal, "journal_missing", "Check what removed it, and put it back if it was moved")
        }
        JournalError::Unrecorded(_) => (
            Code::UnknownState,
            "journal_lost_records",
            "Put the journal back if it was only moved. Otherwise `agentctl reconcile` records \
             that work again, with its outcomes",
        ),
        JournalError::DanglingLink { .. } => (
            DependencyUnavailable,
            "journal_link_dangling",
            "Mount its volume, or correct the link. For a new journal, remove the link or name \
             its target with --journal",
        ),
        JournalError::NotAFile => {
            (Usage, "journal_not_a_file", "Name a file, such as journal.redb in a directory")
        }
        JournalError::Empty => {
            (Internal, "journal_empty", "Restore it from a copy, or remove it to start anew")
        }
        JournalError::Foreign => (
            UnsupportedSchema,
            "journal_foreign",
            "Pass --journal with another path, or move the file away. If it was a journal, \
                 `data salvage` copies what is sound to a new one",
        ),
        JournalError::Bbolt => (
            UnsupportedSchema,
            "journal_bbolt",
            "It belongs to the Go tool of the same name. Pass --journal with another path",
        ),
        JournalError::NewerFormat(_) => {
            (UnsupportedSchema, "journal_format_newer", "Upgrade agentctl")
        }
        JournalError::OlderOwners(_) => (
            Code::Conflict,
            "journal_upgrade_pending",
            "Try again when that work has ended. `agentctl await` and `agentctl cancel` still work",
        ),
        JournalError::TooLarge(_) => (Usage, "record_too_large", "Shorten the arguments"),
        JournalError::Io(error) => match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => (
                CapabilityUnavailable,
                "journal_unwritable",
                "Check its permissions and any sandbox, or pass --journal with another path",
            ),
            kind if agentctl_journal::internal::is_disk_full(kind) => {
                (DependencyUnavailable, "journal_full", "Free some space and try again")
            }
            ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
                (Usage, "journal_path_invalid", "Check the path")
            }
            _ => (Internal, "journal_io", "Check the disk and the path"),
        },
        _ => (Internal, "journal_refused", "This is a bug: please report it"),
    }
}
