//! Tells what kind of program a recipe runs, from its files alone.
//!
//! An adapter chooses its route by this, before anything has run. Asking for `--version` would not
//! do by itself: a wrapper that ignores its arguments would do its work twice, and a CLI that starts
//! through Node.js takes long enough to answer for the delay to be felt.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use agentctl_harness::{Program, default_program, find_version};
use agentctl_journal::internal::Recipe;
use serde::Deserialize;

/// The npm packages of the CLIs that have two routes.
const PACKAGES: [&str; 2] = ["@anthropic-ai/claude-code", "@openai/codex"];
/// No package's manifest, and no script that only starts another program, is longer.
const MAX_FILE_BYTES: u64 = 64 << 10;
/// A script with one of these may read its stdin, change its arguments, or set a key that only the
/// one-way route reads.
const MEDDLING: [&str; 7] =
    ["$(cat)", "`cat`", "cat >", "read ", "set --", "shift", "CODEX_API_KEY"];
/// How executables begin: ELF, Mach-O, and Mach-O for several architectures.
const MAGIC_NUMBERS: [&[u8]; 3] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: String,
}

pub(crate) fn inspect(recipe: &Recipe) -> Program {
    let executable = Path::new(&recipe.executable);
    if let Some(packaged) = from_package(executable) {
        return packaged;
    }
    // With arguments from the config, a program such as `sh` or `docker` may run anything.
    let cli = default_program(&recipe.harness).unwrap_or_default();
    if !executable.ends_with(cli) && !recipe.launch_args.is_empty() {
        return Program::Wrapper;
    }
    let start = start_of(executable).unwrap_or_default();
    let is_binary = MAGIC_NUMBERS.iter().any(|magic| start.starts_with(magic));
    if is_binary || hands_over(&String::from_utf8_lossy(&start), cli) {
        Program::Direct
    } else {
        Program::Wrapper
    }
}

/// Both packages keep their program in `bin/`, or beside the manifest.
fn from_package(executable: &Path) -> Option<Program> {
    let file = executable.canonicalize().ok()?;
    let mut directories = file.ancestors().skip(1).take(2);
    let manifest = directories.find_map(|directory| start_of(&directory.join("package.json")))?;
    let Manifest { name, version } = serde_json::from_slice(&manifest).ok()?;
    if !PACKAGES.contains(&name.as_str()) {
        return None;
    }
    find_version(&version).map(Program::Packaged)
}

fn start_of(path: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe would block.
    if !path.is_file() {
        return None;
    }
    let mut start = Vec::new();
    File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut start).ok()?;
    Some(start)
}

/// Whether a script ends in `exec CLI "$@"`, as those of version managers, Nix and pnpm do.
fn hands_over(script: &str, cli: &str) -> bool {
    let is_command = |line: &&str| !line.is_empty() && !line.starts_with('#') && *line != "fi";
    let last = script.lines().map(str::trim).rfind(is_command).unwrap_or_default();
    let words = shlex::split(last).unwrap_or_default();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let ["exec", command @ .., "$@"] = &words[..] else { return false };
    let redirects_stdin =
        last.contains(['<', '|']) || script.contains("exec <") || script.contains("exec 0<");
    let meddles = MEDDLING.iter().any(|sign| script.contains(sign));
    // A flag or an operand of the script's own might mean something else on the other route.
    let runs_cli = match command {
        [variable] if variable.starts_with('$') && !variable.contains('/') => true,
        [.., program] => names_cli(program, cli),
        [] => false,
    };
    runs_cli && !redirects_stdin && !meddles
}

fn names_cli(path: &str, cli: &str) -> bool {
    let nix_name = format!(".{cli}-wrapped");
    let path_has = |part: &str| path.contains(&format!("/{part}/"));
    [cli, &nix_name].iter().any(|name| Path::new(path).ends_with(name))
        || PACKAGES.into_iter().any(path_has)
}

#[cfg(test)]
mod tests {
    use super::hands_over;

    #[test]
    fn only_a_script_that_passes_on_its_arguments_and_its_stdin_hands_over() {
        for script in [
            "#!/bin/sh\nexec asdf exec \"claude\" \"$@\"\n",
            "export A=1\r\nexec -a \"$0\" /nix/store/x/.claude-wrapped  \"$@\" \r\n\r\n# The end.\r\n",
            "if [ -x a ]; then\n  exec a $dir/@anthropic-ai/claude-code/cli.js \"$@\"\nelse\n  exec node $dir/@anthropic-ai/claude-code/cli.js \"$@\"\nfi\n",
        ] {
            assert!(hands_over(script, "claude"), "{script}");
        }
        for script in [
            "",
            "exec claude -p",
            "exec claude --model mine \"$@\"",
            "exec claude \"$(cat)\" \"$@\"",
            "set -- --model mine \"$@\"\nexec claude \"$@\"",
            "prompt=$(cat)\nexec claude \"$@\"",
            "exec python3 claude.py \"$@\"",
            "cat > prompt\nexec < prompt\nexec claude \"$@\"",
            "cat > prompt\nexec claude \"$@\" < prompt",
            "cat > prompt\nexec < prompt claude \"$@\"",
            "[ \"$1\" = --version ] &&\n  exec claude \"$@\"\ntee log | claude \"$@\"",
        ] {
            assert!(!hands_over(script, "claude"), "{script}");
        }
    }
}
