//! The agent CLIs: which are there, in which version, and whether their sessions are guarded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use agentctl_harness::{self as harness, AgentCli, Version};
use agentctl_journal::internal::{Name, spawn_thread};
use agentctl_runtime::call::config::Profile;
use agentctl_runtime::{Call, Result};

use super::{Check, Finding, guards};
use crate::probe;
use crate::setup::Guardable;

/// Some CLIs take seconds to start, so all are asked at once.
pub(super) fn examine(call: &Call, profile: &Profile, deadline: Instant) -> Vec<Check> {
    let declared = profile.adapters.keys().cloned();
    let names: BTreeSet<_> = harness::names().map(Name::builtin).chain(declared).collect();
    let examining: Vec<_> = (names.into_iter())
        .map(|name| {
            let harness = name.clone();
            let program = locate(call, profile, &name);
            let call = call.clone();
            (name, spawn_thread(move || examine_one(&call, &harness, program, deadline)))
        })
        .collect();
    let mut checks = Vec::new();
    for (name, thread) in examining {
        checks.extend(thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| {
            let finding = Finding::problem("the check did not finish", "run doctor again");
            vec![finding.named(format!("harness.{name}"))]
        }));
    }
    if checks.is_empty() {
        let fix = "to delegate, install an agent CLI, or name its executable in the config";
        checks.push(Finding::warning("no agent CLI is on PATH", fix).named("harness"));
    }
    checks
}

/// `None` for a harness that is neither configured nor installed.
fn locate(call: &Call, profile: &Profile, name: &Name) -> Option<Result<PathBuf>> {
    let Some(configured) = profile.adapters.get(name).and_then(|it| it.executable.as_ref()) else {
        let found = call.programs().on_path(harness::default_program(name)?)?;
        return std::path::absolute(found).ok().map(Ok);
    };
    Some(call.programs().locate(configured.as_ref(), call.runtime.config.path()?.parent()?))
}

fn examine_one(
    call: &Call,
    name: &Name,
    program: Option<Result<PathBuf>>,
    deadline: Instant,
) -> Vec<Check> {
    let finding = program.as_ref().map(|program| match program {
        Ok(program) => version(name, program, deadline),
        Err(error) => Finding::problem(
            error.to_string(),
            format!("correct profiles.<name>.adapters.{name}.executable in the config"),
        ),
    });
    let program = program.and_then(Result::ok);
    let cli = Guardable::all().iter().find(|cli| cli.name == name.as_str());
    let guard = cli.and_then(|cli| guards::examine(call, *cli, program.as_deref(), deadline));
    let check = finding.map(|finding| finding.named(format!("harness.{name}")));
    check.into_iter().chain(guard.into_iter().flatten()).collect()
}

fn version(name: &Name, program: &Path, deadline: Instant) -> Finding {
    let path = program.display();
    // An unknown program might take `--version` for a prompt.
    if harness::default_program(name).is_none() {
        return Finding::Ok(format!("{path}, from the config"));
    }
    match probe::ask(program, &["--version"], "", deadline, harness::find_version) {
        Ok(numbers) => compare_with_tested(name, program, numbers),
        Err(error) => {
            let fix = format!("see what `{path} --version` says");
            Finding::warning(format!("{path}, of unknown version: {error}"), fix)
        }
    }
}

fn compare_with_tested(name: &Name, program: &Path, [major, minor, patch]: Version) -> Finding {
    let path = program.display();
    let version = format!("{major}.{minor}.{patch}");
    let tested = AgentCli::named(name.as_str()).map_or(&[][..], |cli| cli.tested);
    if tested.contains(&version.as_str()) {
        return Finding::Ok(format!("{path} {version}, a tested version"));
    }
    let fix = if tested.is_empty() {
        "try one small task before you rely on it: the tests run no version of it".into()
    } else {
        format!("if it misbehaves, install {}, which the tests run", tested.join(" or "))
    };
    Finding::warning(format!("{path} {version}, which was not tested"), fix)
}

#[cfg(test)]
mod tests {
    use agentctl_testkit::{ExtraCli, RealCli};

    #[test]
    fn the_tested_versions_are_those_that_the_tests_install() {
        let rows = agentctl_harness::CLIS.iter();
        let tested = rows.flat_map(|cli| cli.tested.iter().map(|&version| (cli.name(), version)));
        let main = RealCli::ALL.map(|cli| (cli.harness(), cli.version()));
        let extra =
            [ExtraCli::Hermes, ExtraCli::OpenClaw].map(|cli| (cli.harness(), cli.version()));
        assert_eq!(Vec::from_iter(tested), [&main[..], &extra].concat());
    }
}
