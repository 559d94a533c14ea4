//! Tells whether this process is inside an agent CLI's sandbox, and what can be done about that.

use std::path::Path;

use agentctl_harness::{CLIS, SandboxSigns};

use crate::call::environment::Environment;
use crate::platform;

#[derive(Debug, Clone, Copy)]
pub struct Sandbox {
    /// The CLI whose sandbox it is, as `--harness` names it.
    pub cli: &'static str,
    pub signs: &'static SandboxSigns,
}

impl Sandbox {
    pub fn detect(environment: &Environment) -> Option<Self> {
        let init = cfg!(target_os = "linux").then(platform::init_command_line);
        let is_inside = |Self { signs, .. }: &Self| {
            let has_variable = environment.variable(signs.variable).is_some();
            let Some(command_line) = &init else { return has_variable };
            let program = command_line.as_deref().and_then(|line| line.split('\0').next());
            let is_init = |name: &&str| program.is_some_and(|it| Path::new(it).ends_with(name));
            signs.init_programs.iter().any(is_init) && (has_variable || !signs.shares_init_programs)
        };
        let mut known = CLIS
            .iter()
            .filter_map(|cli| Some(Self { cli: cli.name(), signs: cli.sandbox.as_ref()? }));
        known.find(is_inside)
    }

    /// On Linux each command has its own pid namespace, so all that it starts dies with it. On
    /// macOS only files and the network are restricted.
    pub fn kills_work(self) -> bool {
        cfg!(target_os = "linux")
    }
}

/// The next step for a journal that cannot be written, if a sandbox is the likely cause.
pub fn unwritable_journal_remedy(environment: &Environment) -> Option<String> {
    let SandboxSigns { title, ways_out, .. } = Sandbox::detect(environment)?.signs;
    Some(format!("{title}'s sandbox forbids writing there. {ways_out}"))
}
