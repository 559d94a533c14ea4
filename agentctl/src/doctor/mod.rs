//! Checks everything that the guard depends on. It changes nothing of agentctl's.

mod guards;
mod harnesses;
mod interrupted;
mod journal;
mod mcp;
mod switches;
mod trial;
mod wake;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentctl_runtime::call::config::Settings;
use agentctl_runtime::call::program::OWN_NAME;
use agentctl_runtime::call::sandbox::Sandbox;
use agentctl_runtime::{Call, notify};
use schemars::JsonSchema;
use serde::Serialize;

use crate::setup::shim;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Check {
    /// What was checked, such as `journal.permissions`, `harness.codex` or `hooks.codex`.
    pub name: String,
    pub status: Status,
    pub summary: String,
    /// Null only if the status is `ok`.
    pub fix: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// agentctl works, but guards less than it could.
    Warning,
    Problem,
}

/// What a check found, before it has a name.
#[derive(Debug)]
enum Finding {
    Ok(String),
    Warning { summary: String, fix: String },
    Problem { summary: String, fix: String },
}

impl Finding {
    fn warning(summary: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Warning { summary: summary.into(), fix: fix.into() }
    }

    fn problem(summary: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Problem { summary: summary.into(), fix: fix.into() }
    }

    fn named(self, name: impl Into<String>) -> Check {
        let (status, summary, fix) = match self {
            Self::Ok(summary) => (Status::Ok, summary, None),
            Self::Warning { summary, fix } => (Status::Warning, summary, Some(fix)),
            Self::Problem { summary, fix } => (Status::Problem, summary, Some(fix)),
        };
        Check { name: name.into(), status, summary, fix }
    }
}

pub fn examine(call: &Call, timeout: Duration) -> Vec<Check> {
    let (config, settings) = config(call);
    let mut checks = Vec::from(journal::examine(call));
    checks.extend([
        interrupted::examine(call).named("interrupted"),
        config.named("config"),
        on_path(call).named("path"),
        sandbox(call).named("sandbox"),
    ]);
    checks.extend(harnesses::examine(call, &settings.profile, Instant::now() + timeout));
    checks
}

/// Without a usable config, the other checks go on with the defaults.
fn config(call: &Call) -> (Finding, Settings) {
    let settings = match call.settings() {
        Ok(settings) => settings,
        Err(error) => {
            let fix = "correct the file; `agentctl schema config` lists its keys";
            return (Finding::problem(error.to_string(), fix), Settings::default());
        }
    };
    let unnotified = notify::configured::program_warning(call, &settings);
    let warnings = settings.warnings.iter().chain(&unnotified);
    let warnings: Vec<_> = warnings.map(|it| it.message.as_str()).collect();
    let finding = match call.runtime.config.path() {
        None => Finding::Ok("none, so the defaults apply".into()),
        Some(path) if warnings.is_empty() => Finding::Ok(path.display().to_string()),
        Some(path) => Finding::warning(warnings.join("; "), format!("edit {}", path.display())),
    };
    (finding, settings)
}

fn on_path(call: &Call) -> Finding {
    let fix = || format!("put the directory of {} first on PATH", call.programs().own_name());
    match call.programs().on_path(OWN_NAME) {
        Some(found) if call.programs().is_own(&found) || found == shim::lasting_program(call) => {
            Finding::Ok(found.display().to_string())
        }
        Some(other) => Finding::warning(format!("agents would run {}", other.display()), fix()),
        None => Finding::warning("agents will not find agentctl", fix()),
    }
}

/// The directory whose project settings a CLI would read if it were started now.
fn present_directory(call: &Call) -> PathBuf {
    call.environment.directory.join(".").canonicalize().unwrap_or_else(|_| "/".into())
}

fn sandbox(call: &Call) -> Finding {
    let Some(sandbox) = Sandbox::detect(&call.environment) else {
        return Finding::Ok("none detected".into());
    };
    let title = sandbox.signs.title;
    let fix = sandbox.signs.ways_out;
    if sandbox.kills_work() {
        Finding::problem(format!("inside {title}'s sandbox, which kills detached work"), fix)
    } else {
        Finding::warning(format!("inside {title}'s sandbox, and so is all work launched here"), fix)
    }
}
