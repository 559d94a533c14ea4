//! Works out the changes that bring one CLI's files to a goal, and makes them in a safe order.

use std::path::{Path, PathBuf};

use agentctl_harness::{CallSession, Hooks, PLUGIN_PRELUDE};
use agentctl_runtime::{Call, Result};
use serde_json::json;

use super::change::{self, Action, Change, Kind};
use super::footprint::Footprint;
use super::hooks::{Hook, HookEntries};
use super::receipt::{Receipt, ReceiptChange};
use super::{Goal, Guardable, PLUGIN_WAKES, allow_list, lasting_path, rule, server, skill};

const SKILL: &str = "skills/agentctl/SKILL.md";

/// What it takes to reach a goal from one CLI's files as they are.
#[derive(Debug)]
pub struct Plan {
    /// The guard itself comes first.
    pub changes: Vec<Change>,
    pub receipt: ReceiptChange,
}

impl Plan {
    /// Whichever change fails, the receipts cover those that were made, and no permission that is
    /// to be removed is left behind.
    pub fn apply_all(plans: &[Self], goal: Goal) -> Result<()> {
        let changes = || plans.iter().flat_map(|plan| &plan.changes);
        let apply_receipts = || plans.iter().try_for_each(|plan| plan.receipt.apply());
        if goal == Goal::Removed {
            let (rules, rest): (Vec<_>, Vec<_>) = changes().partition(|it| it.kind == Kind::Rule);
            rules.into_iter().chain(rest).try_for_each(Change::apply)?;
            apply_receipts()
        } else {
            apply_receipts()?;
            changes().try_for_each(Change::apply)
        }
    }
}

impl Guardable {
    /// `chosen` holds all the CLIs that are to reach `goal` now, this one included.
    pub fn plan(self, call: &Call, goal: Goal, chosen: &[Self]) -> Result<Plan> {
        let directory = self.directory(call)?;
        let receipt_path = Receipt::path(&directory, self.name);
        let mut receipt = Receipt::read(&receipt_path)?;
        let guard_path = directory.join(self.integration.file);
        let mut changes = vec![
            self.guard_change(call, goal, &guard_path, receipt.footprint(&guard_path))?,
            skill_change(call, goal, directory.join(SKILL), chosen)?,
        ];
        if let Some(rule) = self.integration.allow_rule {
            changes.extend(rule::change(directory.join(rule), &lasting_path(call)?, goal)?);
        }
        changes.extend(self.server_change(call, goal, &changes[0], &mut receipt)?);
        if goal == Goal::Removed {
            changes.retain(|change| change.action != Action::Kept || change.leaves_unsandboxed());
        }
        Ok(Plan { receipt: receipt.change(receipt_path, goal, &changes)?, changes })
    }

    fn guard_change(
        self,
        call: &Call,
        goal: Goal,
        path: &Path,
        footprint: &mut Footprint,
    ) -> Result<Change> {
        let program = lasting_path(call)?;
        let (start, stop, blocks_on_failure) = match self.integration.hooks {
            Hooks::Settings { start, stop, blocks_on_failure } => (start, stop, blocks_on_failure),
            Hooks::Plugin(source) => {
                let wanted = (goal != Goal::Removed).then(|| plugin(source, &program, goal));
                return Change::own_file(Kind::Plugin, path.into(), wanted);
            }
        };
        if goal == Goal::Removed
            && footprint.added_rules.is_empty()
            && change::lacks(path, &format!("--provider {}", self.name))
        {
            return Ok(Change::nothing(Kind::Hooks, path.into()));
        }
        let serves = self.will_serve(call, goal)?;
        let hooks = self.hooks(start, stop, goal, serves);
        let entries =
            HookEntries { provider: self.name, program: &program, hooks, blocks_on_failure };
        Change::settings(path.into(), footprint, |text, footprint| {
            let text = entries.edit(text, goal, footprint)?;
            let Some(list) = &self.integration.allow_list else { return Ok(text) };
            let mut rules = Vec::new();
            if goal.wakes() {
                rules = allow_list::shell_rules(list, &program);
                if serves {
                    rules.extend(self.row.mcp_tool_prefix().map(|it| format!("{it}await")));
                }
            }
            allow_list::edit(list, &text, &rules, footprint)
        })
    }

    fn hooks(self, start: &'static str, stop: &'static str, goal: Goal, serves: bool) -> Vec<Hook> {
        let mut hooks = vec![Hook::new(start, "session-start"), Hook::new(stop, "stop")];
        hooks.extend(self.integration.subagent_hook.as_ref().map(|hook| Hook {
            matcher: Some(hook.tool),
            options: vec![("if", json!(hook.condition))],
            ..Hook::new(hook.event, "pre-tool-use")
        }));
        let route = self.integration.wake;
        let waking = route.into_iter().flat_map(|it| Hook::for_waking(it, start, stop));
        hooks.extend(waking.map(|hook| Hook { is_wanted: goal.wakes(), ..hook }));
        if let Some(CallSession::Hook { event, matcher, .. }) =
            self.row.mcp.as_ref().map(|it| it.session)
        {
            let matcher = Some(matcher);
            hooks.push(Hook { matcher, is_wanted: serves, ..Hook::new(event, "mcp-call") });
        }
        hooks
    }

    /// The change to its MCP servers, if agentctl's is or should be among them. `guard` may be a
    /// change to the same file.
    fn server_change(
        self,
        call: &Call,
        goal: Goal,
        guard: &Change,
        receipt: &mut Receipt,
    ) -> Result<Option<Change>> {
        let wanted = self.wants_server(call, goal);
        let program = lasting_path(call)?;
        // A file that does not parse may still hold the entry, which must not be left unnoticed.
        let may_be_listed = || {
            self.mcp_server(call).is_some()
                || self.servers(call).is_some_and(|(client, text)| {
                    text.contains(&program) && server::find(client, &text).is_err()
                })
        };
        let Some((client, path)) = self.registry(call) else { return Ok(None) };
        if !wanted && !may_be_listed() {
            return Ok(None);
        }
        let edit = |text: &str, footprint: &mut Footprint| {
            server::edit(client, text, &program, wanted, footprint)
        };
        match guard.then_edit(Kind::Mcp, path.clone(), receipt.footprint(&path), edit) {
            // Nobody asked for the server by name, so it must not keep the guard from being installed.
            Err(error) if matches!(goal, Goal::Installed { mcp: None, .. }) => {
                Ok(Some(Change::refused(Kind::Mcp, path, error.to_string())))
            }
            change => change.map(Some),
        }
    }

    fn wants_server(self, call: &Call, goal: Goal) -> bool {
        let Goal::Installed { mcp, .. } = goal else { return false };
        let by_default = self.row.mcp.as_ref().is_some_and(|client| client.sends_sandbox_policy);
        mcp.unwrap_or_else(|| by_default || self.mcp_server(call).is_some())
    }

    /// The hooks and the skill speak of the server only if it is wanted and can be registered.
    fn will_serve(self, call: &Call, goal: Goal) -> Result<bool> {
        let no_guard = Change::nothing(Kind::Hooks, PathBuf::new());
        let trial = self.server_change(call, goal, &no_guard, &mut Receipt::default())?;
        Ok(self.wants_server(call, goal) && trial.is_some_and(|it| it.refusal.is_none()))
    }
}

/// Through a symlink several CLIs may read the same skill. It is then written for all of them that
/// will be set up, and stays as long as there is one.
fn skill_change(call: &Call, goal: Goal, path: PathBuf, chosen: &[Guardable]) -> Result<Change> {
    let file = change::real_path(&path);
    let reads_it = |cli: &&Guardable| {
        cli.directory(call).is_ok_and(|it| change::real_path(&it.join(SKILL)) == file)
    };
    let mut readers = Vec::new();
    for cli in Guardable::all().iter().filter(reads_it) {
        let is_chosen = chosen.iter().any(|other| other.name == cli.name);
        if is_chosen && goal != Goal::Removed {
            let serves = cli.will_serve(call, goal)?;
            readers.push(skill::Reader { cli: cli.row, wakes: goal.wakes(), serves });
        } else if !is_chosen && cli.is_set_up(call) {
            let serves = cli.mcp_server(call).is_some();
            readers.push(skill::Reader { cli: cli.row, wakes: cli.wakes(call), serves });
        }
    }
    let wanted = (!readers.is_empty()).then(|| skill::text(&readers));
    Change::own_file(Kind::Skill, path, wanted)
}

/// A plugin is written as one file, because a CLI loads each file that it finds.
fn plugin(source: &str, program: &str, goal: Goal) -> String {
    let start = PLUGIN_PRELUDE.replacen(r#""agentctl""#, &json!(program).to_string(), 1);
    let start = start.replacen(PLUGIN_WAKES, &format!("const WAKES = {};", goal.wakes()), 1);
    let rest = source.split_once("\"./call-hook.js\";\n").map_or(source, |(_, rest)| rest);
    // OpenCode takes every export for a plugin.
    start.replace("\nexport ", "\n") + rest
}
