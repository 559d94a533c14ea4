//! Adapters turn a recipe into a command line, and a process's output into a verdict.
//!
//! They touch no journal, process or environment: the owner runs what [`start`] describes and
//! speaks to it through its [`Driver`]. To add a harness, write a module that defines a
//! `Harness`, and give it a row in [`CLIS`].

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

// Shared code.
mod activity;
mod adapter;
mod answer;
mod args;
mod clis;
mod document;
mod driver;
mod grant;
mod inline_config;
mod json;
mod json_rpc;
mod line_driver;
mod lines;
mod literal;
mod mcp;
mod mentions;
mod native_work;
mod outage;
mod plain_text;
mod protocol;
mod requests;
mod response;
mod settings;
mod transcript;
mod usage;
mod version;

// One module for each harness.
mod acp;
mod claude;
mod codex;
mod cursor;
mod declared;
mod devin;
mod gemini;
mod generic;
mod hermes;
mod omp;
mod openclaw;
mod opencode;
mod process;
mod zcode;

#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use activity::{Activity, ActivityKind, summary};
use adapter::{Harness, MakeDriver, ResumePolicy};
use agentctl_journal::internal::{
    Access, Ending, Failure, FailureCode, Name, Recipe, Session, State,
};
use args::Args;
pub use clis::{
    AgentCli, CLIS, Capacity, Hooks, Integration, PLUGIN_PRELUDE, Processes, SandboxSigns,
    ShellTool, SubagentHook, TRUST_IN_CODEX, Unloading, WakeRoute,
};
pub use driver::{
    BackgroundCommand, BackgroundEnd, Driver, Effect, Input, ProcessExit, RunningCommand,
    StdoutKind, Verdict,
};
pub use grant::Collector;
use mcp::ServerFlags;
pub use mcp::{
    CallSession, CodexEntry, DIRECTORY_ARGUMENT, InputKey, McpClient, RAISED_CALL_LIMIT, Registry,
    ShellSandbox, VARIABLES_ARGUMENT, codex_entry, server_arguments,
};
pub use mentions::{listens_for_agent, mentioned_agent};
pub use protocol::{
    Caveat, Grant, Invocation, Means, PreparedTurn, Probe, Probed, Program, TurnRequest,
    Unsupported, Variables,
};
pub use response::Response;
pub use settings::{AllowList, CLAUDE_LAYERS, SettingsLayers, Switch};
pub use version::{Version, find_version};

/// The adapters of `run` that belong to no CLI.
const GENERAL_ADAPTERS: [(&str, MakeDriver); 2] =
    [(process::NAME, |_| command_driver()), (generic::NAME, generic::driver)];

/// The built-in values of `--harness`.
pub fn names() -> impl Iterator<Item = &'static str> {
    CLIS.iter().map(AgentCli::name)
}

/// The program to look for on `PATH`. It is `None` if the config must name one.
pub fn default_program(harness: &Name) -> Option<&'static str> {
    built_in(harness)?.programs.first().copied()
}

/// The variables that say where a harness keeps its sessions. Under `acp` or a declared harness, a
/// known CLI is recognised by the name of its program.
pub fn store_variables(harness: &Name, program: &Path) -> impl Iterator<Item = &'static str> {
    let is_run = move |cli: &&AgentCli| {
        cli.name() == harness.as_str()
            || cli.adapter.programs.iter().any(|name| program.ends_with(name))
    };
    CLIS.iter().filter(is_run).flat_map(|cli| cli.store_variables).copied()
}

/// Refuses a recipe that its harness cannot honour, without running anything.
pub fn vet(recipe: &Recipe) -> Result<Vec<Caveat>, Unsupported> {
    let harness = harness_of(recipe);
    if recipe.ask && !can_ask(&recipe.harness) {
        let message = format!(
            "{} cannot wait for an answer. Leave out --ask, or use claude, codex or acp",
            recipe.harness
        );
        return Err(Unsupported { diagnostic_code: "ask_unsupported", message });
    }
    args::vet(recipe, harness.reserved)?;
    (harness.vet)(recipe)
}

/// What an automatic turn of this recipe needs in order to collect.
pub fn grant(recipe: &Recipe, collector: &Collector) -> Grant {
    // Every such turn has the server.
    if server_flags_for(recipe).is_some() {
        return Grant { means: Means::ToolInSandbox, ..Grant::default() };
    }
    (harness_of(recipe).grant)(recipe, collector)
}

/// The recipe of a turn that is given agentctl's MCP server, which `program` runs, if its shell is in
/// a sandbox. `variables` are those of the process that starts the turn.
pub fn with_mcp_server(mut recipe: Recipe, program: &str, variables: Variables<'_>) -> Recipe {
    let Some((_, server_flags)) = server_flags_for(&recipe) else { return recipe };
    let settings = settings_directory(&recipe, variables);
    let passed_on = AgentCli::server_variables().into_iter().collect();
    // The user's own arguments come later, and so take precedence.
    recipe.args.splice(..0, server_flags(settings.as_deref(), program, passed_on));
    recipe
}

/// Where the CLI will look for the user's settings in a turn of this recipe.
pub fn settings_directory(recipe: &Recipe, variables: Variables<'_>) -> Option<PathBuf> {
    let of_turn = |name: &str| match recipe.store_variables.get(name) {
        Some(stored) => stored.as_ref().map(Into::into),
        None => variables(name),
    };
    (AgentCli::named(recipe.harness.as_str())?.integration.as_ref()?.directory)(&of_turn)
}

fn server_flags_for(recipe: &Recipe) -> Option<(&'static AgentCli, ServerFlags)> {
    // Full access lifts the sandbox.
    if recipe.access == Some(Access::Full) {
        return None;
    }
    let cli = AgentCli::named(recipe.harness.as_str())?;
    Some((cli, cli.mcp.as_ref()?.sandboxed_turn_flags?))
}

/// Works out how to run a turn.
pub fn start(turn: &TurnRequest, probe: &mut Probe) -> Result<PreparedTurn, Failure> {
    // A stored recipe may come from another version of agentctl that supported more, so it is
    // checked again.
    let refusal = match vet(turn.recipe) {
        Err(unsupported) => Some(unsupported.message),
        Ok(_) => turn.resume.and_then(|session| resume_policy(turn.recipe, session).err()),
    };
    if let Some(reason) = refusal {
        return Err(Failure::new(FailureCode::SpawnFailed, reason));
    }
    let mut prepared = (harness_of(turn.recipe).start)(turn, probe)?;
    if turn.recipe.ask && !prepared.invocation.converses {
        let message = format!(
            "{} cannot wait for an answer here, because it has to run one-way: it is too old, is \
             started by a wrapper, or has an argument or a key that only that route takes. Mend \
             that, or do without --ask",
            turn.recipe.harness
        );
        return Err(Failure::new(FailureCode::SpawnFailed, message));
    }
    if let Some(grant) = turn.grant {
        grant.add_to(&mut prepared.invocation)?;
    }
    Ok(prepared)
}

/// The adapter for a command line that was given to `run`.
pub fn detect(argv: &[OsString]) -> Name {
    let known = argv.split_first().and_then(|(program, args)| {
        let program = Path::new(program).file_name()?.to_str()?;
        let args = as_text(args);
        CLIS.iter().map(|cli| cli.adapter).find(|harness| {
            harness.programs.contains(&program) && (harness.recognises)(Args(&args))
        })
    });
    Name::builtin(known.map_or(process::NAME, |harness| harness.name))
}

/// The values of `run --adapter`.
pub fn run_adapters() -> impl Iterator<Item = &'static str> {
    drivers_for_run().map(|(name, _)| name)
}

fn drivers_for_run() -> impl Iterator<Item = (&'static str, MakeDriver)> {
    let agents = CLIS.iter().filter_map(|cli| Some((cli.name(), cli.adapter.driver?)));
    GENERAL_ADAPTERS.into_iter().chain(agents)
}

/// The driver of an adapter that `run` can use.
pub fn driver(adapter: &Name) -> Option<Box<dyn Driver>> {
    driver_for_command(adapter, &[])
}

/// The driver for the output of a command that was given to `run`.
pub fn driver_for_command(adapter: &Name, argv: &[OsString]) -> Option<Box<dyn Driver>> {
    let mut transcript = transcript::Transcript::new(adapter.clone(), None);
    if built_in(adapter).is_some_and(|it| Args(&as_text(argv)).find(it.schema_flag).is_some()) {
        transcript.expect_structured_output();
    }
    let (_, make_driver) = drivers_for_run().find(|(name, _)| *name == adapter.as_str())?;
    Some(make_driver(transcript))
}

/// The driver of any command: its exit status decides, and its stdout is the answer.
pub fn command_driver() -> Box<dyn Driver> {
    Box::<process::Process>::default()
}

/// How to start the CLI's own terminal UI on a session. `None` if it has none that can be told to.
pub fn open(recipe: &Recipe, session: &Session) -> Option<Invocation> {
    let turn = TurnRequest::new(recipe, "", Some(session));
    Some(harness_of(recipe).opens?(args::CommandLine::new(&turn)).without_prompt())
}

/// Whether a resumed turn of this recipe works in the directory in which it is started.
pub fn can_change_directory(recipe: &Recipe) -> bool {
    harness_of(recipe).changes_directory
}

/// Whether this adapter's CLI exits without writing what its stdout had no room for.
pub fn drops_unsent_output(adapter: &Name) -> bool {
    built_in(adapter).is_some_and(|harness| harness.drops_unsent_output)
}

/// Whether this harness takes `--ask`.
pub fn can_ask(harness: &Name) -> bool {
    built_in(harness).is_some_and(|harness| harness.can_ask)
}

/// Whether this adapter sees every tool call, so that a turn without one has had no effect.
pub fn reports_tool_calls(adapter: &Name) -> bool {
    built_in(adapter).is_some_and(|harness| harness.reports_tool_calls)
}

/// Whether any session of this recipe could be resumed.
pub fn has_resume_route(recipe: &Recipe) -> bool {
    (harness_of(recipe).resumes)(recipe).is_ok()
}

/// Whether a session of this recipe could be resumed after its turn was stopped.
pub fn can_be_interrupted(recipe: &Recipe) -> bool {
    (harness_of(recipe).resumes)(recipe).is_ok_and(|policy| policy != ResumePolicy::OnlyCompleted)
}

/// `text`, spelled so that this recipe's CLI expands none of it when it stands at the end of a prompt.
pub fn as_literal(recipe: &Recipe, text: &str) -> String {
    literal::escape(text, harness_of(recipe).attaches)
}

/// Whether `continue` can resume the session after a turn that ended in `last`, and if not, why.
pub fn can_resume(recipe: &Recipe, session: &Session, last: State) -> Result<(), String> {
    match resume_policy(recipe, session)? {
        ResumePolicy::OnlyCompleted if last != State::Completed => {
            Err(format!("{} can resume a session only after a completed turn", recipe.harness))
        }
        _ => Ok(()),
    }
}

/// Whether a turn that left children behind may be continued automatically, and if not, why.
pub fn resumes_automatically(
    recipe: &Recipe,
    session: &Session,
    ending: &Ending,
) -> Result<(), String> {
    let harness = &recipe.harness;
    match (resume_policy(recipe, session)?, ending.failure.as_ref().map(|failure| failure.code)) {
        (_, None) | (ResumePolicy::AfterReportedFailure, Some(FailureCode::NativeTurnFailed)) => {
            Ok(())
        }
        (ResumePolicy::AfterReportedFailure, Some(_)) => {
            Err(format!("{harness} did not report this failure itself, so its session may be torn"))
        }
        (_, Some(_)) => {
            Err(format!("{harness} is continued automatically only after a completed turn"))
        }
    }
}

fn resume_policy(recipe: &Recipe, session: &Session) -> Result<ResumePolicy, String> {
    let resumes = (harness_of(recipe).resumes)(recipe)?;
    session.unresumable.clone().map_or(Ok(resumes), Err)
}

fn as_text(args: &[OsString]) -> Vec<String> {
    args.iter().map(|arg| arg.to_string_lossy().into()).collect()
}

fn built_in(name: &Name) -> Option<&'static Harness> {
    Some(AgentCli::named(name.as_str())?.adapter)
}

fn harness_of(recipe: &Recipe) -> &'static Harness {
    built_in(&recipe.harness).unwrap_or(&declared::HARNESS)
}
