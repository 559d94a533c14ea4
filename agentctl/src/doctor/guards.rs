//! Whether what `setup` installs is there, is current, and will be run.

use std::path::{Path, PathBuf};
use std::time::Instant;

use agentctl_harness::TRUST_IN_CODEX;
use agentctl_runtime::Call;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Check, Finding, mcp, present_directory, switches, trial, wake};
use crate::probe;
use crate::setup::{Action, Change, Goal, Guardable, Kind};

/// `None` for a CLI that is neither installed nor set up.
pub(super) fn examine(
    call: &Call,
    cli: Guardable,
    program: Option<&Path>,
    deadline: Instant,
) -> Option<Vec<Check>> {
    let name = cli.name;
    let hooks = |finding: Finding| finding.named(format!("hooks.{name}"));
    let failed_trial = || trial::failure(&settings(call, cli)?.1.ok()?, name);
    let serves = cli.mcp_server(call).is_some();
    let changes = |goal| cli.plan(call, goal, &[cli]).map(|plan| plan.changes);
    let goal =
        Goal::Installed { allow_unsandboxed: false, wake: cli.wakes(call), mcp: Some(serves) };
    let plans = changes(goal).and_then(|to_install| Ok((to_install, changes(Goal::Removed)?)));
    let (to_install, to_remove) = match plans {
        Ok(plans) => plans,
        Err(error) => {
            let fix = "make it a plain JSON file of your own, or keep its hooks current by hand";
            let finding = syntax(call, cli)
                .or_else(|| switches::hooks_turned_off(call, cli))
                .or_else(failed_trial)
                .unwrap_or_else(|| Finding::warning(error.to_string(), fix));
            return program.map(|_| vec![hooks(finding)]);
        }
    };
    let is_guard = |change: &&Change| matches!(change.kind, Kind::Hooks | Kind::Plugin);
    let is_installed = to_remove.iter().filter(is_guard).any(|it| it.action != Action::Unchanged);
    if !is_installed && !serves && program.is_none() {
        return None;
    }
    let guard = to_install.iter().find(is_guard)?;
    let finding = syntax(call, cli).unwrap_or_else(|| {
        match installation(call, cli, guard, &to_install, is_installed) {
            problem @ Finding::Problem { .. } => problem,
            finding => failed_trial().unwrap_or(finding),
        }
    });
    let mut checks = vec![hooks(finding)];
    let route = || wake::examine(call, cli, program, deadline).named(format!("wake.{name}"));
    checks.extend(is_installed.then(route));
    checks.extend(mcp::examine(call, cli, deadline).map(|it| it.named(format!("mcp.{name}"))));
    if cli.integration.trusts_hooks_by_position
        && let Some(program) = program
    {
        checks.extend(
            is_installed.then(|| trust(call, program, deadline).named("hooks.codex.trust")),
        );
        checks.push(sandbox(&to_install, serves).named("sandbox.codex"));
    }
    Some(checks)
}

fn settings(call: &Call, cli: Guardable) -> Option<(PathBuf, serde_json::Result<Value>)> {
    let path = cli.settings_path(call)?;
    cli.parse_settings(&path).map(|parsed| (path, parsed))
}

/// What is wrong with a settings file that the CLI cannot parse, even if `setup` can edit it.
fn syntax(call: &Call, cli: Guardable) -> Option<Finding> {
    let (path, parsed) = settings(call, cli)?;
    let path = path.display();
    let error = parsed.err()?;
    let name = cli.name;
    let refused = if cli.integration.reads_comments {
        "trailing commas"
    } else {
        "comments or trailing commas"
    };
    Some(Finding::problem(
        format!("{path} is not JSON ({error}), so no hook in it runs"),
        format!("correct it ({name} accepts no {refused}); agentctl setup {name}"),
    ))
}

fn installation(
    call: &Call,
    cli: Guardable,
    guard: &Change,
    all: &[Change],
    is_installed: bool,
) -> Finding {
    let path = guard.path.display();
    let setup = format!("agentctl setup {}", cli.name);
    if guard.action == Action::Kept {
        return Finding::warning(format!("{path} is not setup's"), format!("remove it; {setup}"));
    }
    if !is_installed {
        return Finding::warning("not installed, so sessions that you start are unguarded", setup);
    }
    if guard.action != Action::Unchanged && !cli.is_guarded_by_this_binary(call) {
        return Finding::problem(format!("{path} is incomplete, or is for another binary"), setup);
    }
    if let Some(problem) = switches::hooks_turned_off(call, cli) {
        return problem;
    }
    match all.iter().find(|change| matches!(change.action, Action::Create | Action::Update)) {
        Some(stale) => Finding::warning(format!("{} is not current", stale.path.display()), setup),
        None => Finding::Ok(format!("installed in {path}")),
    }
}

fn sandbox(changes: &[Change], serves: bool) -> Finding {
    match changes.iter().find(|change| change.leaves_unsandboxed()) {
        Some(rule) => Finding::Ok(format!(
            "{} lets anything launched through agentctl run outside Codex's sandbox",
            rule.path.display()
        )),
        None if serves => Finding::Ok(
            "Codex launches through the MCP server, and its commands stay in its sandbox".into(),
        ),
        None => Finding::warning(
            "inside its sandbox, Codex cannot launch detached work",
            "agentctl setup codex --mcp, which keeps that work in the sandbox; or --allow-unsandboxed, which lets it out",
        ),
    }
}

/// A hook, as Codex lists it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    #[serde(default)]
    command: Option<String>,
    enabled: bool,
    trust_status: String,
}

/// Codex alone knows how it hashes a hook, so it is asked. It also applies the project's config.
fn trust(call: &Call, codex: &Path, deadline: Instant) -> Finding {
    let client = json!({"name": "agentctl", "version": env!("CARGO_PKG_VERSION")});
    let here = present_directory(call).display().to_string();
    let requests = [
        json!({"id": 1, "method": "initialize", "params": {"clientInfo": client}}),
        json!({"method": "initialized"}),
        json!({"id": 2, "method": "hooks/list", "params": {"cwds": [here]}}),
    ];
    let input = requests.map(|request| format!("{request}\n")).concat();
    let response = |line: &str| serde_json::from_str(line).ok().filter(|it: &Value| it["id"] == 2);
    let listed =
        probe::ask(codex, &["app-server"], &input, deadline, response).and_then(|response| {
            Ok(Vec::<Listed>::deserialize(&response["result"]["data"][0]["hooks"])?)
        });
    let mut ours = match listed {
        Ok(listed) => listed,
        Err(error) => {
            return Finding::warning(format!("Codex did not say: {error}"), TRUST_IN_CODEX);
        }
    };
    ours.retain(|hook| hook.command.as_ref().is_some_and(|it| it.contains(" --provider codex")));
    let will_run =
        |hook: &Listed| hook.enabled && matches!(&*hook.trust_status, "trusted" | "managed");
    if ours.is_empty() {
        let fix = "enable hooks in Codex's config.toml, and in this project's";
        Finding::problem("Codex does not load the hooks in this directory", fix)
    } else if ours.iter().all(will_run) {
        Finding::Ok("trusted".into())
    } else {
        Finding::problem("not trusted, or disabled", TRUST_IN_CODEX)
    }
}
