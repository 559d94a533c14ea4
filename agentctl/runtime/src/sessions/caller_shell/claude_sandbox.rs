//! A policy for launched commands that allows no more than Claude Code's sandbox does.
//!
//! Claude Code does not tell a server what its sandbox allows. So we keep every denial that it has
//! built in or that its settings make, and take up none of the settings that allow more.

use std::path::{Path, PathBuf};

use super::claude_settings::{Origin, Settings, Source};
use crate::call::bubblewrap::{Place, Policy};
use crate::call::environment::Environment;

/// What it keeps its shell from writing, because a program outside the sandbox would run or obey it.
const PROTECTED_NAMES: [&str; 14] = [
    ".bash_profile",
    ".bashrc",
    ".claude/agents",
    ".claude/commands",
    ".git",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
];
/// The entries of these directories are named too, so that a link among them protects its target.
const PROTECTED_AT_TOP: [&str; 4] = [".claude", ".claude/*", ".claude/*/*", ".git/*"];
const HIDDEN_IN_HOME: [&str; 5] = [".aws", ".azure", ".config/gcloud", ".gnupg", ".ssh"];
const HIDDEN_IN_TEMPORARY: [&str; 2] = ["cc-daemon-*", "claude-*/bash-edit-diff"];
/// The entries of `excludedCommands` that let every command of agentctl's out.
const EXEMPTIONS: [&str; 3] = ["agentctl", "agentctl *", "agentctl:*"];

pub(super) struct ClaudeSandbox<'a> {
    settings: Settings,
    own: &'a Environment,
    project: PathBuf,
}

impl<'a> ClaudeSandbox<'a> {
    /// `None` if the sandbox is off. `own` is Claude Code's environment.
    pub(super) fn find(own: &'a Environment, project: &Path) -> Option<Self> {
        let project = real(project);
        let sandbox = Self { settings: Settings::read(own, &project), own, project };
        let deciding = sandbox.sources().rev().find_map(|source| {
            let is_on = source.switch("/sandbox/enabled")?;
            (is_on || sandbox.may_loosen(source)).then_some(is_on)
        });
        deciding.unwrap_or(sandbox.filters_every_command()).then_some(sandbox)
    }

    /// Whether the user has let agentctl out of the sandbox.
    pub(super) fn exempts_agentctl(&self) -> bool {
        if self.filters_every_command() {
            return false;
        }
        let is_reserved = self.any_sets("/sandbox/allowManagedExcludedCommandsOnly");
        let counts = |source: &&Source| {
            if is_reserved {
                source.origin == Origin::Administrator
            } else {
                self.may_loosen(source)
            }
        };
        let sources = self.sources().filter(counts);
        sources
            .flat_map(|it| it.texts("/sandbox/excludedCommands"))
            .any(|it| EXEMPTIONS.contains(&it))
    }

    /// The variables that a sandboxed shell lacks or sees masked.
    pub(super) fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        let entries = self.sources().flat_map(|it| it.items("/sandbox/credentials/envVars"));
        entries.filter_map(|entry| entry["name"].as_str())
    }

    /// The policy for a shell that is now in `directory`. The error says why there is none.
    pub(super) fn policy(&self, directory: &Path) -> Result<Policy, String> {
        if self.filters_every_command() {
            return Err("sandbox.network.covers holds even excluded commands".into());
        }
        if self.any_sets("/permissions/blockReadsOutsideWorkingDirectories") {
            return Err("permissions.blockReadsOutsideWorkingDirectories is set".into());
        }
        let home = real(&self.own.path("HOME").ok_or("HOME is not set")?);
        let directory = real(directory);
        // After `EnterWorktree` the shell works in that worktree, and no longer in the project.
        let worktrees = self.project.join(".claude/worktrees");
        let worktree = directory.ancestors().find(|it| it.parent() == Some(&worktrees));
        let top = worktree.unwrap_or(&self.project);

        let mut policy = Policy {
            project: top.into(),
            protected: PROTECTED_AT_TOP.map(|it| Place::new(top, it)).into(),
            protected_names: PROTECTED_NAMES.map(String::from).into(),
            hidden: HIDDEN_IN_HOME.map(|it| Place::new(&home, it)).into(),
        };
        // We do not know what a shell may write once it has left the project, or which of a home's
        // many settings it may.
        if !directory.starts_with(top) || home.starts_with(top) {
            policy.protected.push(Place::new(top, ""));
        }
        self.add_own_files(&mut policy);
        self.add_denials(&mut policy, &home);
        Ok(policy)
    }

    /// Keeps work from Claude Code's credentials and state, and from what it loads.
    fn add_own_files(&self, policy: &mut Policy) {
        policy.hidden.push(Place::new(&self.settings.home, ""));
        policy.hidden.push(Place::new("/etc/ssh/ssh_config.d", ""));
        let named = ["CLAUDE_CODE_TMPDIR", "TMPDIR"].into_iter().filter_map(|it| self.own.path(it));
        for temporary in named.chain(["/tmp".into()]) {
            policy.hidden.extend(HIDDEN_IN_TEMPORARY.map(|it| Place::new(&temporary, it)));
        }
        policy.protected.push(Place::new(&self.settings.home, "*"));
        let given = ["--plugin-dir", "--mcp-config"].map(|flag| self.settings.flag(flag)).concat();
        let given = given.into_iter().map(|path| self.own.directory.join(path));
        let files = self.sources().filter_map(|source| source.file.clone());
        let existing = files.chain(given).filter(|path| path.exists());
        policy.protected.extend(existing.map(|path| Place::new(path, "")));
    }

    fn add_denials(&self, policy: &mut Policy, home: &Path) {
        let top = policy.project.clone();
        for source in self.sources() {
            let mut bases = Bases { home, relative: vec![&self.project, &top] };
            bases.relative.extend(source.file.as_deref().and_then(Path::parent));
            let credentials = source.items("/sandbox/credentials/files");
            let credentials = credentials.filter_map(|entry| entry["path"].as_str());
            for path in source.texts("/sandbox/filesystem/denyRead").chain(credentials) {
                policy.hidden.extend(bases.places(path));
            }
            for path in source.texts("/sandbox/filesystem/denyWrite") {
                policy.protected.extend(bases.places(path));
            }
            source.texts("/permissions/deny").for_each(|rule| bases.add_rule(policy, rule));
        }
    }

    /// An administrator or the command line can keep a project from loosening the sandbox.
    fn may_loosen(&self, source: &Source) -> bool {
        let locks = |it: &Source| {
            it.switch("/sandbox/allowUnsandboxedCommands") == Some(false)
                || it.switch("/sandbox/network/allowManagedDomainsOnly") == Some(true)
        };
        let is_locked = self.sources().any(|it| it.origin >= Origin::CommandLine && locks(it));
        let weakest = if is_locked { Origin::User } else { Origin::Project };
        source.origin >= weakest && !source.is_malformed()
    }

    /// This turns the sandbox on by itself, and keeps even an excluded command from the network.
    fn filters_every_command(&self) -> bool {
        let covers_all = |it: &Source| it.values["sandbox"]["network"]["covers"] == "everything";
        cfg!(target_os = "macos") && self.sources().any(covers_all)
    }

    fn any_sets(&self, switch: &str) -> bool {
        self.sources().any(|source| source.switch(switch) == Some(true))
    }

    fn sources(&self) -> std::slice::Iter<'_, Source> {
        self.settings.sources.iter()
    }
}

/// Where the paths of one source of settings start.
struct Bases<'a> {
    home: &'a Path,
    /// Which of these a relative path starts in depends on its source. A denial holds in them all.
    relative: Vec<&'a Path>,
}

impl Bases<'_> {
    fn places(&self, path: &str) -> Vec<Place> {
        if path == "~" || path.starts_with("~/") {
            vec![Place::new(self.home, &path[1..])]
        } else if path.starts_with('/') {
            vec![Place::new("/", path)]
        } else {
            self.relative.iter().map(|base| Place::new(base, path)).collect()
        }
    }

    /// Denied `Read(PATH)` and `Edit(PATH)` rules bind the shell too. In a rule, an absolute path
    /// starts with two slashes.
    fn add_rule(&self, policy: &mut Policy, rule: &str) {
        let Some((tool, rest)) = rule.split_once('(') else { return };
        let path = rest.strip_suffix(')').unwrap_or(rest);
        let places = self.places(path.strip_prefix('/').unwrap_or(path));
        match tool {
            "Read" => policy.hidden.extend(places),
            "Edit" | "Write" => policy.protected.extend(places),
            _ => {}
        }
    }
}

/// An empty path is the directory of this process.
fn real(path: &Path) -> PathBuf {
    path.join(".").canonicalize().unwrap_or_else(|_| path.into())
}
