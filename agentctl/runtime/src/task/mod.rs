//! Turns what the user asked for into something to run, on the host that will run it.

pub(crate) mod access;
mod asking;
mod check;
pub mod handoff;
pub(crate) mod kept_order;
mod name;
pub mod open;
mod options;
pub(crate) mod program;
pub(crate) mod relocate;
mod shell_syntax;
pub mod values;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use agentctl_guard::internal::{Admission, Request};
use agentctl_harness::{self as harness, Unsupported};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Execution, Recipe, State, now};
use serde::{Deserialize, Serialize};

use self::check::CheckRequest;
pub(crate) use self::name::{command_name, default_name};
pub use self::options::{Delegation, GeneralOptions, LaunchOptions, ManyOptions, Overrides};
use crate::call::config::Settings;
use crate::call::error::{Error, NoNextTurn, PathError, Result};
use crate::call::{Call, lookup};
use crate::documents::Warning;
use crate::task::handoff::{CommandLine, Order};
use crate::workspace::{WorktreePlan, WorktreeRequest, plan_worktree, shared_with_others};

/// Work as it was asked for. No path in it has been looked up.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Command {
        argv: Vec<OsString>,
        cwd: Option<OsString>,
    },
    Agent(Delegation),
    Turn {
        after: ExecutionId,
        // A stored request key has a digest of this task, in which an empty value takes no part.
        #[serde(default, skip_serializing_if = "Overrides::is_empty")]
        overrides: Overrides,
    },
}

impl Task {
    /// The command of its check and the number of its repairs, if its own flags give them.
    pub(crate) fn check_as_given(&self) -> (Option<String>, Option<u32>) {
        let (verify, repairs) = match self {
            Self::Command { .. } => return (None, None),
            Self::Agent(delegation) => (&delegation.verify, delegation.repairs),
            Self::Turn { overrides, .. } => (&overrides.verify, overrides.repairs),
        };
        (verify.as_ref().map(ToString::to_string), repairs.map(|repairs| repairs.0))
    }

    /// Completes an order with this host's programs and directories. Returns the caveats.
    pub(crate) fn resolve(
        &self,
        call: &Call,
        settings: &Settings,
        order: &mut Order,
    ) -> Result<Vec<Warning>> {
        let recipe = match self {
            Self::Command { argv, cwd } => {
                let cwd = working_directory(call, cwd.as_deref())?;
                let program = call
                    .programs()
                    .locate(argv.first().map_or("".as_ref(), |name| name), &cwd)
                    .map_err(|error| shell_syntax::explain(call, error))?;
                let warning = shell_syntax::warning(argv);
                order.request.draft.cwd = Some(cwd.display().to_string());
                let program = program.into();
                let argv = argv.clone();
                let cwd = cwd.into();
                order.command = Some(CommandLine { program, argv, cwd });
                return Ok(Vec::from_iter(warning));
            }
            Self::Agent(delegation) => recipe(delegation, call, settings)?,
            Self::Turn { after, overrides } if overrides.is_empty() => {
                call.read(|snapshot| lookup::by_id(snapshot, *after))?;
                order.request.continues = Some(*after);
                return Ok(Vec::new());
            }
            Self::Turn { after, overrides } => {
                let source = call.read(|snapshot| lookup::by_id(snapshot, *after))?;
                let no_recipe = Error::CannotContinue { id: *after, why: NoNextTurn::NoRecipe };
                order.request.continues = Some(*after);
                overrides.apply(call, *source.recipe.ok_or(no_recipe)?)?
            }
        };
        let caveats = harness::vet(&recipe).map_err(Error::Unsupported)?;
        order.request.draft.cwd = Some(recipe.cwd.clone());
        order.request.draft.recipe = Some(Box::new(recipe));
        Ok(caveats.into_iter().map(|caveat| Warning::new(caveat.code, caveat.message)).collect())
    }
}

impl Overrides {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn apply(&self, call: &Call, recipe: Recipe) -> Result<Recipe> {
        let cwd = self.cwd.as_deref().map(|named| as_text(working_directory(call, Some(named))?));
        let cwd = cwd.transpose()?.unwrap_or_else(|| recipe.cwd.clone());
        if cwd != recipe.cwd && !harness::can_change_directory(&recipe) {
            let message = format!(
                "{} keeps a session in its first directory, {}. Leave out --cwd, or delegate a new task",
                recipe.harness, recipe.cwd
            );
            return Err(Error::Unsupported(Unsupported { diagnostic_code: "cwd_fixed", message }));
        }
        let model = self.model.clone().or(recipe.model);
        let access = self.access.or(recipe.access);
        let ask = (self.ask || recipe.ask) && !self.no_ask;
        let Self { verify, no_verify, repairs, .. } = self;
        let check =
            CheckRequest { verify: verify.as_ref(), no_verify: *no_verify, repairs: *repairs };
        check.apply(Recipe { model, access, ask, cwd, ..recipe })
    }
}

/// Returns what admission would decide now, after planning any worktree that new local work asks
/// for. Asking in advance means that a refused launch changes nothing.
pub(crate) fn vet(
    call: &Call,
    order: &mut Order,
    worktree: Option<&WorktreeRequest>,
) -> Result<(Admission, Vec<Warning>)> {
    let mut admission = vet_request(call, &order.request)?;
    if let Admission::New(Execution { remote: None, recipe: Some(recipe), .. }) = &admission {
        asking::require_two_way_route(call, recipe)?;
    }
    let mut warnings = Vec::new();
    if let (Admission::New(turn @ Execution { remote: None, .. }), Some(request)) =
        (&admission, worktree)
        && let Some(plan) = plan_worktree(call, turn, request)?
    {
        warnings.extend(plan.warning.clone());
        move_into_worktree(order, turn, plan);
        admission = vet_request(call, &order.request)?;
    }
    if let Admission::New(turn) = &admission {
        // A later turn has this if its session has, and its owner must know that before admission.
        order.request.draft.omit_result = turn.omit_result;
        warnings.extend(shared_with_others(call, turn));
    }
    Ok((admission, warnings))
}

fn move_into_worktree(order: &mut Order, turn: &Execution, plan: WorktreePlan) {
    let WorktreePlan { workspace, cwd, .. } = plan;
    if let Some(command) = &mut order.command {
        // `./build` means the worktree's own copy.
        if let Some(name) = command.argv.first().map(Path::new)
            && name.is_relative()
            && name.components().count() > 1
        {
            command.program = Path::new(&cwd).join(name).into();
        }
        command.cwd = cwd.clone().into();
    }
    let draft = &mut order.request.draft;
    draft.recipe = turn.recipe.clone().map(|it| Box::new(Recipe { cwd: cwd.clone(), ..*it }));
    draft.cwd = Some(cwd);
    draft.workspace = Some(Box::new(workspace));
}

fn vet_request(call: &Call, request: &Request) -> Result<Admission> {
    call.read(|snapshot| {
        let mut admission = request.vet(snapshot, now())?;
        // A running turn may not have reported its session yet. Admission is therefore checked
        // first, so that the error names the running turn rather than the missing session.
        if let (Admission::New(Execution { remote: None, recipe, workspace, .. }), Some(id)) =
            (&mut admission, request.continues)
        {
            let source = Execution {
                recipe: recipe.take(),
                workspace: workspace.clone(),
                ..snapshot.execution(id)?
            };
            open::require_closed(call, &source)?;
            // An automatic turn that was stopped before it started has not changed the session, so
            // the state of the turn before it counts.
            let before =
                if source.started_at.is_none() { source.automatic_predecessor() } else { None };
            let last =
                before.map_or(Ok(source.state), |id| snapshot.execution(id).map(|it| it.state));
            let next = next_recipe(call, &source, last?).map_err(|error| error.about(id))?;
            *recipe = Some(Box::new(next));
        }
        Ok(admission)
    })
}

/// The part of a request's recipe that must be the same for its request key to be reused.
///
/// The caller's environment is left out, so that a launch can be repeated from anywhere. The
/// program's directory must not matter either, because an upgrade changes it. Stored digests do
/// include that directory, so the path from the first launch is substituted.
pub(crate) fn recipe_as_input(call: &Call, draft: &Execution) -> Result<Option<Recipe>> {
    let Some(recipe) = draft.recipe.as_deref() else { return Ok(None) };
    let mut input = Recipe { store_variables: BTreeMap::new(), ..recipe.clone() };
    let Some(key) = &draft.request_key else { return Ok(Some(input)) };
    let first = call.read(|snapshot| {
        let keyed = snapshot.keyed_request(key)?;
        Ok(keyed.map(|it| snapshot.retained(it.scope, it.execution_id)).transpose()?.flatten())
    })?;
    if let Some(first) = first.and_then(|first| first.recipe)
        && Path::new(&first.executable).file_name() == Path::new(&input.executable).file_name()
    {
        input.executable = first.executable;
    }
    Ok(Some(input))
}

/// The absolute directory in which work is to run.
fn working_directory(call: &Call, named: Option<&OsStr>) -> Result<PathBuf> {
    let named = Path::new(named.unwrap_or(".".as_ref()));
    let refuse = |cause| Error::DirectoryMissing { path: named.into(), cause };
    let real = call.environment.directory.join(named).canonicalize().map_err(refuse)?;
    if !real.is_dir() {
        return Err(refuse(std::io::Error::other("it is not a directory")));
    }
    Ok(real)
}

fn recipe(args: &Delegation, call: &Call, settings: &Settings) -> Result<Recipe> {
    let harness = &args.harness;
    let configured = settings.profile.adapters.get(harness).cloned().unwrap_or_default();
    let Some(name) = configured.executable.as_deref().or(harness::default_program(harness)) else {
        let known = harness::names().collect::<Vec<_>>().join(", ");
        return Err(Error::HarnessUnknown { name: harness.clone(), known });
    };
    let cwd = working_directory(call, args.cwd.as_deref())?;
    let executable = call.locate_configured(name, &format!("adapters.{harness}.executable"))?;
    // A value that is not text cannot be stored, so each turn inherits that variable.
    let variable = |name: &str| {
        let value = call.environment.get(name).map(OsString::into_string).transpose().ok()?;
        Some((name.into(), value))
    };
    let check =
        CheckRequest { verify: args.verify.as_ref(), no_verify: false, repairs: args.repairs };
    check.apply(Recipe {
        harness: harness.clone(),
        store_variables: harness::store_variables(harness, &executable)
            .filter_map(variable)
            .collect(),
        executable: as_text(executable)?,
        model: args.model.clone(),
        access: args.access,
        ask: args.ask,
        args: args.native_args.clone(),
        cwd: as_text(cwd)?,
        launch_args: configured.args,
        resume_args: configured.resume_args,
        check: None,
    })
}

fn as_text(path: PathBuf) -> Result<String> {
    Ok(path.into_os_string().into_string().map_err(PathError::NotUtf8)?)
}

/// What a turn after `source` would run. `last` is how the last turn that ran in the session ended.
fn next_recipe(call: &Call, source: &Execution, last: State) -> Result<Recipe> {
    let refuse = |why| Error::CannotContinue { id: source.id, why };
    let recipe = source.recipe.as_ref().ok_or_else(|| refuse(NoNextTurn::NoRecipe))?;
    if !harness::has_resume_route(recipe) {
        let why = format!("{} has no way to resume a session", recipe.harness);
        return Err(refuse(NoNextTurn::NoRoute(why)));
    }
    let session = source.session.as_ref().ok_or_else(|| refuse(NoNextTurn::NoSession))?;
    harness::can_resume(recipe, session, last).map_err(NoNextTurn::NoRoute).map_err(refuse)?;
    // A worktree is made when the turn starts.
    if source.workspace.is_none() && !Path::new(&recipe.cwd).is_dir() {
        return Err(Error::SessionDirectoryMissing(recipe.cwd.clone()));
    }
    relocate::recipe(call, recipe)
}
