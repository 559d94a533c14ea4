//! Builds the command that runs a check, with no more rights than the caller who asked for it.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use agentctl_journal::internal::Check;

use super::Call;
use super::confinement::Confinement;

const SHELL: &str = "/bin/sh";
/// A sandbox's launcher may start the shell elsewhere, so the shell changes directory itself. Both
/// streams go to one pipe, which keeps the lines of the output in their order.
const ENTER_AND_CHECK: &str = r#"exec 2>&1; cd "$0" && exec /bin/sh -c -- "$1""#;
/// Takes the place of a check whose sandbox cannot be described, since that check must not run.
const WITHOUT_SANDBOX: [&str; 3] =
    [SHELL, "-c", "echo a path of the sandbox is not UTF-8; exit 126"];

impl Call {
    /// `check` as this caller may have it run. A caller in a sandbox puts it in that sandbox, and
    /// any other caller leaves it as it is.
    pub(crate) fn confine_check(&self, mut check: Check) -> Check {
        if let Some(sandbox) = self.confinement().map(Confinement::fit_to_store) {
            let words = sandbox.wrap(&sandbox.directory.clone().into(), &SHELL.into(), &[]);
            check.confined_shell = words.iter().map(|it| it.to_string_lossy().into()).collect();
        } else if let Some(sandbox) = self.bubblewrap() {
            check.confined_shell = match sandbox.wrap(&self.programs().own(), &SHELL.into(), &[]) {
                Ok(words) => words.iter().map(|it| it.to_string_lossy().into()).collect(),
                Err(_) => WITHOUT_SANDBOX.map(Into::into).into(),
            };
        }
        check
    }

    /// The command that runs `check` in the absolute `directory`, with this call's variables. The
    /// check prints to its stdout only.
    ///
    /// `make` builds a command for a program, and decides whose children the check's launches are.
    pub(crate) fn check_command(
        &self,
        check: &Check,
        directory: &Path,
        make: impl FnOnce(OsString) -> Command,
    ) -> Command {
        let Check { command: line, confined_shell, .. } = self.confine_check(check.clone());
        let mut shell = confined_shell.into_iter();
        let mut command = make(shell.next().map_or(SHELL.into(), OsString::from));
        command.args(shell).args(["-c", ENTER_AND_CHECK]).arg(directory).arg(line);
        command
    }
}
