//! Starts work: checks a request, has it recorded, and returns the receipt.

use std::ffi::OsString;

use agentctl_guard::Delivery;
use agentctl_guard::internal::{
    Admission, Collector, Request, later_turns, repository_of_worktree, with_liveness,
};
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Access, AcknowledgementSource, Digest, Execution, HostName, Name, Recipe, Remote, RequestKey,
    RunSettings, Scope, Waiter, WaiterLock, Watch, now,
};

use crate::call::caller::Caller;
use crate::call::config::Settings;
use crate::call::error::{Error, Result};
use crate::call::sandbox::Sandbox;
use crate::call::{Call, lookup};
use crate::control::slots::scheduling;
use crate::documents::{Action, Code, Plan, Problem, Warning, is_command_adapter};
use crate::remote::{NewIssue, RemoteTask};
use crate::task::handoff::{LaunchReceipt, Order};
use crate::task::{Delegation, LaunchOptions, Overrides, Task, access, handoff};
use crate::workspace::WorktreeRequest;
use crate::{collect, notify, remote, sessions, task};

/// What to run.
#[derive(Debug)]
pub enum Work {
    Command {
        argv: Vec<OsString>,
        /// How to read its output. By default, that is decided by the command line.
        adapter: Option<Name>,
        cwd: Option<OsString>,
        host: Option<HostName>,
    },
    Agent {
        delegation: Delegation,
        host: Option<HostName>,
    },
    NextTurn {
        after: ExecutionId,
        /// Go on from the newest turn in the session of `after`.
        latest: bool,
        overrides: Overrides,
    },
    Multica(NewIssue),
}

/// A request to start work, from any front end.
#[derive(Debug)]
pub struct Launch {
    pub work: Work,
    pub options: LaunchOptions,
    /// An agent's prompt, or a command's stdin.
    pub input: Vec<u8>,
    /// The caller will not wait for the work.
    pub detached: bool,
}

/// A launch that has passed every check, and has changed nothing yet.
#[derive(Debug)]
pub struct PreparedLaunch {
    order: Order,
    admission: Admission,
    remote: Option<RemoteTask>,
    options: LaunchOptions,
    collector: Collector,
    /// The turn or session to which a wait for this work would print.
    reader: Scope,
    /// The caller's sandbox will kill the work when the caller ends.
    pub dies_with_caller: bool,
    /// Once it has been started: why nothing runs, if its request key names interrupted work.
    pub interrupted: Option<Problem>,
    /// For the caller, whether or not the launch succeeds.
    pub warnings: Vec<Warning>,
}

enum Route {
    Local(Task),
    Remote(RemoteTask),
}

impl PreparedLaunch {
    pub fn new(call: &Call, launch: Launch) -> Result<Self> {
        let Launch { mut work, options, input, detached } = launch;
        let general = &options.general;
        let settings = call.settings()?;
        if let Work::NextTurn { after, latest: true, .. } = &mut work {
            *after = turn_to_continue(call, *after, general.request_key.as_ref())?;
        }
        inherit_sandbox_level(call, &mut work)?;
        check_access(call, &work)?;
        if has_check(call, &work)? {
            access::check_unconfined_tool(call)?;
        }
        scheduling::check(&options.schedule(), general.service)?;
        let is_agent_turn = matches!(work, Work::Agent { .. } | Work::NextTurn { .. });
        let continues = if let Work::NextTurn { after, .. } = work { Some(after) } else { None };
        let (adapter, default_name, route) = route(call, &settings, work)?;
        let id = general.execution_id.map_or_else(ExecutionId::generate, Ok);
        let id = id.map_err(|error| Error::system("make an ID", error))?;
        let caller = call.read(|snapshot| Caller::identify(call, snapshot))?;
        let name = general.name.clone().map_or(default_name, |name| name.0);
        let request = options.request(caller.as_parent().attribute(Execution {
            request_key: general.request_key.clone(),
            sandbox: Sandbox::detect(&call.environment).map(|sandbox| Name::builtin(sandbox.cli)),
            ..Execution::new(id, name, adapter, Digest::of(b""), now())
        }))?;
        let max_depth = settings.config.limits.max_depth();
        let mut order = Order::new(Request { continues, max_depth, ..request }, input);
        let (caveats, remote) = match route {
            Route::Local(task) => (task.resolve(call, &settings, &mut order)?, None),
            Route::Remote(task) => {
                // The other host is outside any sandbox here.
                order.request.draft.sandbox = None;
                order.request.draft.remote = Some(Box::new(Remote::new(task.place())));
                let here = call.environment.directory.join(".").canonicalize();
                order.request.draft.cwd = here.ok().map(|here| here.display().to_string());
                (Vec::new(), Some(task))
            }
        };
        let draft = &mut order.request.draft;
        let repository = draft.directory().and_then(|it| repository_of_worktree(it.as_ref()));
        draft.repository = repository.map(|it| it.display().to_string());
        let recipe = task::recipe_as_input(call, &order.request.draft)?;
        let worktree = options.worktree();
        order.request.draft.input_digest =
            digest_inputs(&order, recipe, remote.as_ref(), worktree.as_ref())
                .map_err(|error| Error::system("encode the inputs", error))?;

        // The digest is computed before the limits are resolved. The config and the pool's members
        // may change, and that must not stop a request key from matching.
        if remote.is_none() {
            scheduling::resolve(call, &settings, &mut order.request.draft, is_agent_turn)?;
        }
        let unfollowed = follow_session(call, &mut order);
        let unnotified = notify::configured::add_to(call, &settings, &mut order.request);

        let (admission, about_checkout) = task::vet(call, &mut order, worktree.as_ref())?;
        let (Admission::New(turn) | Admission::Reused(turn)) = &admission;
        access::confine(call, &mut order, turn)?;
        let is_new_here = matches!(&admission, Admission::New(new) if new.remote.is_none());
        let killer = Sandbox::detect(&call.environment).filter(|it| is_new_here && it.kills_work());
        if detached && let Some(Sandbox { cli, signs }) = killer {
            return Err(Error::SandboxKillsDetachedWork { cli, signs });
        }
        let mut warnings: Vec<_> = settings
            .warnings
            .into_iter()
            .chain(caller.warning())
            .chain(call.confinement().and_then(|sandbox| sandbox.warning()))
            .chain(call.bubblewrap().map(|sandbox| sandbox.warning()))
            .chain(caveats)
            .chain(unfollowed)
            .chain(unnotified)
            .chain(about_checkout)
            .collect();
        if matches!(remote, Some(RemoteTask::Multica(..))) && detached && general.timeout.is_some()
        {
            let message = "Multica knows no deadline, so the run is stopped only by a collector";
            warnings.push(Warning::new("deadline_needs_waiter", message));
        }
        Ok(Self {
            order,
            admission,
            remote,
            options,
            collector: caller.collector(),
            reader: caller.as_parent().as_reader(),
            dies_with_caller: killer.is_some(),
            interrupted: None,
            warnings,
        })
    }

    /// The ID that new work will have.
    pub fn id(&self) -> ExecutionId {
        self.order.request.draft.id
    }

    /// For a caller that will wait: registers its waiter before the work exists. Otherwise quick work
    /// would end with no waiter, and `notify.command` would be told of it.
    pub fn register_waiter(&self, call: &Call) -> Option<WaiterLock> {
        self.order.request.notify_config.as_ref()?;
        let waiter = Waiter { watch: Watch::Follow(self.id()), started_by: self.reader };
        call.journal().side_files().register_waiter(waiter).ok()
    }

    /// Records the work and starts it, unless its request key has done so before.
    pub fn start(&mut self, call: &Call) -> Result<LaunchReceipt> {
        let mut receipt = match (&self.remote, &self.admission) {
            (Some(task), vetted) => {
                task.send(call, &self.order, &self.options, vetted, &mut self.warnings)?
            }
            (None, Admission::New(_)) => handoff::hand_off(call, &self.order)?,
            (None, reused) => {
                LaunchReceipt::new(reused.clone(), call.read(|snapshot| Ok(snapshot.host()?))?)
            }
        };
        if receipt.reused {
            self.follow_resumption(call, &mut receipt)?;
        }
        if let Some(session) = &self.order.request.draft.caller {
            sessions::note_launch(call, session);
        }
        let is_anothers_share =
            self.collector.subagent.is_some_and(|own| receipt.execution.subagent != Some(own));
        if !self.collector.is_launcher_of(&receipt.execution) || is_anothers_share {
            let id = receipt.execution.id;
            let message = format!("another caller launched {id}, so it is not among your children");
            let warning = Warning::new("request_key_other_scope", message);
            self.warnings.push(warning.detail("execution_id", id));
        }
        Ok(receipt)
    }

    /// A request key stands for whichever turn has resumed its work. Notes if that is interrupted.
    fn follow_resumption(&mut self, call: &Call, receipt: &mut LaunchReceipt) -> Result<()> {
        let id = receipt.execution.id;
        let turns = call.read(|now| Ok(now.turns_to_deliver(lookup::by_id(now, id)?)?))?;
        let (Some(first), Some(last)) = (turns.first(), turns.last()) else { return Ok(()) };
        receipt.execution = first.clone();
        let entry = call.read(|now| Ok(now.entry(now.execution(last.id)?)?))?;
        let (entry, liveness) = with_liveness(call.journal(), entry, call.read_deadline())?;
        let last = entry.execution;
        if last.interruption(liveness).is_some() {
            let (advice, resume) = match last.can_be_resumed(liveness) {
                true => {
                    ("Resume it", Some(call.suggest().offer("Resume it", Action::resume(last.id))))
                }
                false => ("It cannot be resumed, so use another key", None),
            };
            let message = format!(
                "the request key has already started {}, which was interrupted. {advice}",
                last.id
            );
            let problem = Problem::new(Code::InvalidState, "request_key_interrupted", message);
            self.interrupted =
                Some(resume.into_iter().fold(problem.about(last.id), Problem::action));
        }
        Ok(())
    }

    /// What would be started.
    pub fn plan(&self) -> Plan {
        let order = &self.order;
        let (execution, reuses) = match self.admission.clone() {
            Admission::New(execution) => (execution, None),
            Admission::Reused(execution) => (execution.clone(), Some(execution.id)),
        };
        let recipe = execution.recipe.as_deref();
        let shown = |text: &OsString| text.display().to_string();
        let sent =
            if let Some(RemoteTask::Ssh(_, task)) = &self.remote { Some(task) } else { None };
        let (mut model, mut access) =
            recipe.map(|r| (r.model.clone(), r.access)).unwrap_or_default();
        let RunSettings { verify, repairs, .. } = execution.settings();
        let (verify, repairs) = sent.map_or((verify, repairs), Task::check_as_given);
        let mut ask = execution.settings().ask;
        let (executable, args, cwd) = match (&order.command, recipe, sent) {
            (Some(command), ..) => {
                let args = command.argv.iter().skip(1).map(shown).collect();
                (Some(shown(&command.program)), args, Some(shown(&command.cwd)))
            }
            (_, Some(recipe), _) => {
                (Some(recipe.executable.clone()), recipe.args.clone(), Some(recipe.cwd.clone()))
            }
            // A plan contacts no host, so these are as they were given.
            (.., Some(Task::Command { argv, cwd })) => {
                let mut words = argv.iter().map(shown);
                (words.next(), words.collect(), cwd.as_ref().map(shown))
            }
            (.., Some(Task::Agent(agent))) => {
                model = agent.model.clone();
                access = agent.access;
                ask = agent.ask;
                (None, agent.native_args.clone(), agent.cwd.as_ref().map(shown))
            }
            (.., Some(Task::Turn { overrides, .. })) => {
                model = overrides.model.clone();
                access = overrides.access;
                ask = overrides.ask;
                (None, Vec::new(), overrides.cwd.as_ref().map(shown))
            }
            _ => Default::default(),
        };
        Plan {
            reuses,
            executable,
            args,
            model,
            access,
            ask,
            cwd,
            verify,
            repairs,
            prompt_bytes: order.prompt.len(),
            supersedes: execution.continues.iter().map(|turn| turn.previous_turn).collect(),
            parent_execution_id: execution.parent,
            deadline_at: execution.deadline_at,
            service: execution.service,
            schedule: execution.schedule().clone(),
            workspace: execution.workspace,
            name: execution.name,
            labels: execution.labels,
            adapter: execution.adapter,
            caller_identity: execution.caller,
            remote: execution.remote,
        }
    }
}

/// If a remote launch failed in a way that ended its record, the error is that record's whole
/// result. Whoever shows the error can then acknowledge this delivery.
pub fn delivery_of_failure(call: &Call, error: &Error) -> Option<Delivery> {
    let Error::NotSent { id, stays_open: false, .. } = error else { return None };
    collect::stored(call, *id, AcknowledgementSource::Await).ok()
}

/// The newest turn of a session. If `key` has already added a turn, it is the one before that, so
/// that repeating the launch finds its first record.
fn turn_to_continue(call: &Call, id: ExecutionId, key: Option<&RequestKey>) -> Result<ExecutionId> {
    let later = call.read(|now| Ok(later_turns(now, &lookup::by_id(now, id)?)?))?;
    let before_keyed =
        later.iter().take_while(|turn| key.is_none() || turn.request_key.as_ref() != key);
    Ok(before_keyed.last().map_or(id, |turn| turn.id))
}

/// Nothing is recorded when a calling session ends, so work that must end with the session watches
/// its process instead. Returns a warning if that process cannot be watched.
fn follow_session(call: &Call, order: &mut Order) -> Option<Warning> {
    let draft = &order.request.draft;
    if !draft.schedule().ends_with_parent() {
        return None;
    }
    let lifeline = match &draft.caller {
        Some(session) if draft.remote.is_none() => sessions::lifeline(call, session),
        _ => None,
    };
    let message = match &lifeline {
        Some(lifeline) if lifeline.is_server => Some(
            "this session runs in a server that does not say when it is closed, so the work will be \
             cancelled only when that server ends",
        ),
        Some(_) => None,
        None => Some(
            "agentctl cannot tell when this caller ends, so the work will not be cancelled with it",
        ),
    };
    order.ends_with = Vec::from_iter(lifeline.map(|it| it.process));
    if draft.parent.is_some() {
        return None;
    }
    Some(Warning::new("parent_not_followed", message?))
}

/// An agent's own settings may allow more than a sandboxed caller has, so a turn that states no
/// level gets the caller's.
fn inherit_sandbox_level(call: &Call, work: &mut Work) -> Result<()> {
    let Some(sandbox) = call.confinement() else { return Ok(()) };
    let level = match work {
        Work::Agent { delegation, .. } => &mut delegation.access,
        Work::NextTurn { after, overrides, .. } => {
            let source = call.read(|snapshot| lookup::by_id(snapshot, *after))?;
            if source.settings().access.is_some() {
                return Ok(());
            }
            &mut overrides.access
        }
        Work::Command { .. } | Work::Multica(_) => return Ok(()),
    };
    level.get_or_insert(sandbox.access());
    Ok(())
}

/// An agent with no stated level runs under its user's own settings. It may delegate at any level,
/// but it may not raise a session to `full`. Those settings may let an agent write, so a turn that
/// states no level counts as `coding`.
fn check_access(call: &Call, work: &Work) -> Result<()> {
    match *work {
        Work::Agent { delegation: Delegation { access: wanted, .. }, .. } => {
            access::check(call, wanted.unwrap_or(Access::Coding), Access::Full)
        }
        Work::NextTurn { overrides: Overrides { access: Some(wanted), .. }, .. } => {
            access::check(call, wanted, Access::Coding)
        }
        Work::NextTurn { after, .. } => {
            let source = call.read(|snapshot| lookup::by_id(snapshot, after))?;
            let inherited = source.settings().access;
            access::check(call, inherited.unwrap_or(Access::Coding), Access::Full)
        }
        _ => access::check_unconfined_tool(call),
    }
}

/// Whether the work is a turn that ends with a check, which is a command of the caller's.
fn has_check(call: &Call, work: &Work) -> Result<bool> {
    Ok(match work {
        Work::Agent { delegation, .. } => delegation.verify.is_some(),
        Work::NextTurn { after, overrides, .. } => {
            let source = call.read(|snapshot| lookup::by_id(snapshot, *after))?;
            let inherits = source.settings().verify.is_some() && !overrides.no_verify;
            inherits || overrides.verify.is_some()
        }
        Work::Command { .. } | Work::Multica(_) => false,
    })
}

/// The adapter, the default name, and where the work is to run.
fn route(call: &Call, settings: &Settings, work: Work) -> Result<(Name, String, Route)> {
    let on = |host: Option<HostName>, task| match host {
        Some(host) => Route::Remote(RemoteTask::Ssh(remote::host(settings, &host), task)),
        None => Route::Local(task),
    };
    Ok(match work {
        Work::Command { argv, adapter, cwd, host } => {
            let adapter = adapter.unwrap_or_else(|| harness::detect(&argv));
            if harness::driver(&adapter).is_none() {
                let known = harness::run_adapters().collect::<Vec<_>>().join(", ");
                return Err(Error::AdapterUnknown { name: adapter, known });
            }
            let name = if is_command_adapter(&adapter) {
                task::command_name(&argv)
            } else {
                adapter.to_string()
            };
            (adapter, name, on(host, Task::Command { argv, cwd }))
        }
        Work::Agent { delegation, host } => {
            delegation.require_check_for_repairs()?;
            let harness = delegation.harness.clone();
            let model = delegation.model.iter().map(|model| format!(" {model:.80}"));
            let name = harness.to_string() + &model.collect::<String>();
            (harness, name, on(host, Task::Agent(delegation)))
        }
        Work::NextTurn { after, overrides, .. } => {
            let source = call.read(|snapshot| lookup::by_id(snapshot, after))?;
            let route = remote::next_turn(call, &source, overrides.clone())?.map(Route::Remote);
            (
                source.adapter,
                source.name,
                route.unwrap_or(Route::Local(Task::Turn { after, overrides })),
            )
        }
        Work::Multica(new_issue) => {
            let name = task::default_name(&new_issue.title);
            let fleet = remote::fleet(call, settings)?;
            (Name::builtin("multica"), name, Route::Remote(RemoteTask::Multica(fleet, new_issue)))
        }
    })
}

/// A hash of everything that must be the same for a request key to be reused.
fn digest_inputs(
    order: &Order,
    recipe: Option<Recipe>,
    remote: Option<&RemoteTask>,
    worktree: Option<&WorktreeRequest>,
) -> serde_json::Result<Digest> {
    let Request { draft, timeout, continues, .. } = &order.request;
    let command = order.command.as_ref().map(|command| (&command.argv, &command.cwd));
    let remote = remote.map(RemoteTask::inputs).transpose()?;
    let work = (&draft.adapter, command, recipe, continues, remote);
    let inputs = (work, Digest::of(&order.prompt), timeout, &draft.labels);
    let mut bytes = serde_json::to_vec(&inputs)?;
    // Each of these options adds to the digest only when it is used, so that request keys which
    // were stored before the option existed still match.
    if draft.service {
        bytes.extend(b"service");
    }
    if let Some(schedule) = &draft.schedule {
        serde_json::to_writer(&mut bytes, schedule)?;
    }
    if let Some(worktree) = worktree {
        serde_json::to_writer(&mut bytes, worktree)?;
    }
    Ok(Digest::of(&bytes))
}
