//! Finds the processes of an agent CLI that stand behind a session.

use std::path::Path;

use agentctl_harness::Processes;

use crate::call::Call;
use crate::call::environment::EXECUTION_VARIABLE;
use crate::call::program::OWN_NAME;
use crate::platform::{Description, ProcessIdentity};

/// A CLI that is a script is run by one of these.
const INTERPRETERS: [&str; 2] = ["node", "bun"];

/// The process that runs a session, and those through which it may be used.
#[derive(Debug)]
pub(super) struct HostProcess {
    pub(super) process: Option<Description>,
    /// The host itself, unless it is a server. A server does not say which client shows a session,
    /// so then these are all the clients in the session's directory.
    pub(super) clients: Vec<ProcessIdentity>,
    pub(super) is_server: bool,
    /// Whether there are clients, and each is a terminal UI.
    pub(super) is_on_terminal: bool,
}

impl HostProcess {
    pub(super) fn find(
        call: &Call,
        cli: &str,
        facts: &Processes,
        directory: &Path,
    ) -> Option<Self> {
        if let Some(variable) = facts.pid_variable {
            // An MCP server is not given the variable, but is the CLI's own child.
            let parent = call.client.as_ref().and_then(|_| mcp_client());
            let pid = parent.or_else(|| call.environment.variable(variable)?.parse().ok())?;
            let process = Description::of(pid);
            let clients = vec![ProcessIdentity::named(pid)];
            return Some(Self { process, clients, is_server: false, is_on_terminal: true });
        }
        let process = Description::of_ancestors().find(|process| runs(process, cli))?;
        let is_server = has_any(&process, facts.server);
        let mut clients = if is_server { clients(call, cli, facts) } else { vec![process.clone()] };
        clients.retain(|client| !is_server || client.directory().is_some_and(|it| it == directory));
        let is_terminal = |it: &Description| it.has_terminal && !has_any(it, facts.headless);
        Some(Self {
            is_on_terminal: !clients.is_empty() && clients.iter().all(is_terminal),
            clients: clients.iter().map(|client| ProcessIdentity::named(client.pid)).collect(),
            process: Some(process),
            is_server,
        })
    }

    /// For a session that is known not to be a terminal's: a server is then all that is known of it.
    pub(super) fn rule_out_terminals(&mut self) {
        if self.is_server {
            self.clients = self.process.iter().map(|it| ProcessIdentity::named(it.pid)).collect();
            self.is_on_terminal = false;
        }
    }
}

/// The process that has started this MCP server, perhaps through launchers such as `uvx agentctl mcp`.
pub(super) fn mcp_client() -> Option<u32> {
    let is_launcher = |process: &Description| {
        process.argv.windows(2).any(|it| Path::new(&it[0]).ends_with(OWN_NAME) && it[1] == "mcp")
    };
    Description::of_ancestors().find(|process| !is_launcher(process)).map(|client| client.pid)
}

/// The user's processes of a CLI that may be a server's clients, apart from agentctl's own work.
pub(super) fn clients(call: &Call, cli: &str, facts: &Processes) -> Vec<Description> {
    let home = call.environment.variable("HOME");
    let is_unrelated_run = |process: &Description| {
        has_any(process, facts.headless)
            && (!facts.headless_uses_server || process.variable(EXECUTION_VARIABLE).is_some())
    };
    let mut found = Description::of_all();
    found.retain(|process| {
        runs(process, cli)
            && !has_any(process, facts.server)
            && process.variable("HOME").is_none_or(|theirs| Some(theirs) == home)
            && !is_unrelated_run(process)
    });
    // A package's launcher script stays alive beside the program that it has started.
    let launchers: Vec<_> = found.iter().map(|process| process.parent).collect();
    found.retain(|process| !launchers.contains(&process.pid));
    found
}

/// The nearest ancestor of this process that is a process of `cli`.
pub(crate) fn nearest_process(cli: &str) -> Option<Description> {
    Description::of_ancestors().find(|process| runs(process, cli))
}

pub(crate) fn runs(process: &Description, cli: &str) -> bool {
    let words = process.argv.iter().filter(|word| !word.starts_with('-'));
    let stems = words.filter_map(|word| Path::new(word).file_stem()?.to_str());
    // Packages also install it as `.opencode` or `opencode2`.
    let mut names = stems.map(|stem| stem.trim_matches(|it: char| !it.is_alphabetic()));
    match names.next() {
        Some(name) if INTERPRETERS.contains(&name) => names.next() == Some(cli),
        name => name == Some(cli),
    }
}

pub(super) fn has_any(process: &Description, arguments: &[&str]) -> bool {
    process.argv.iter().skip(1).any(|word| arguments.contains(&word.as_str()))
}
