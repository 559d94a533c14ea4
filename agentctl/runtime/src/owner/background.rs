//! Finds the process tree of each background command of an agent's CLI.
//!
//! A CLI names its commands by their shell lines, and gives no process ids. What runs may be a shell
//! that has the line as an argument, a sandbox around that shell, or a program that the shell has
//! become by `exec`.

use agentctl_harness::{AgentCli, BackgroundCommand, listens_for_agent};
use agentctl_journal::internal::Name;

use super::machine::Sighting;
use crate::platform::Description;
use crate::platform::strays::{ProcessTrees, group_of, listens};

/// How often a line may have been quoted: for `eval`, for a shell, and for a sandbox's own shells.
const MAX_QUOTING_DEPTH: usize = 6;

pub(super) fn look(
    cli_pid: u32,
    harness: &Name,
    commands: Vec<BackgroundCommand>,
) -> Vec<Sighting> {
    let trees = ProcessTrees::read();
    let roots = command_roots(&trees, cli_pid, harness, &commands);
    let pids = assign(&commands, roots);
    let sighting = |(command, pid): (BackgroundCommand, Option<u32>)| Sighting {
        command,
        pid,
        listens: pid.is_some_and(|root| is_server(&trees.tree(root))),
    };
    commands.into_iter().zip(pids).map(sighting).collect()
}

/// Whether any of these processes listens on a socket, other than one of an agent CLI's own.
pub(super) fn is_server(tree: &[u32]) -> bool {
    let counts = |pid: &u32| Description::of(*pid).is_none_or(|it| !listens_for_agent(&it.argv));
    listens(&Vec::from_iter(tree.iter().copied().filter(counts)))
}

/// The topmost processes under the CLI that its shell tool has started, in the order of their ids.
///
/// Each leads a process group, which Claude Code's MCP servers do not. Codex's do, but it tells only
/// its commands the id of their session.
fn command_roots(
    trees: &ProcessTrees,
    cli_pid: u32,
    harness: &Name,
    commands: &[BackgroundCommand],
) -> Vec<Description> {
    let variable = AgentCli::named(harness.as_str()).and_then(|cli| cli.session_variable);
    let session_of = |process: &Description| process.variable(variable?);
    let inherited = Description::of(cli_pid).and_then(|cli| session_of(&cli));
    let is_command = |process: &Description| {
        session_of(process).is_some_and(|session| Some(session) != inherited)
            || commands.iter().any(|command| has_line(&process.argv, &command.line))
    };

    let mut roots = Vec::new();
    let mut visited = vec![cli_pid];
    let mut pending = trees.children(cli_pid).to_vec();
    while let Some(pid) = pending.pop() {
        // The table is not read at one instant, so a reused id could make a loop.
        if visited.contains(&pid) {
            continue;
        }
        visited.push(pid);
        match Description::of(pid) {
            Some(process) if group_of(pid) == Some(pid) && is_command(&process) => {
                roots.push(process);
            }
            _ => pending.extend(trees.children(pid)),
        }
    }
    roots.sort_by_key(|root| root.pid);
    roots
}

/// Gives each command the root that fits it best, the surest matches first.
fn assign(commands: &[BackgroundCommand], mut roots: Vec<Description>) -> Vec<Option<u32>> {
    let mut pids = vec![None; commands.len()];
    let unmatched = |pids: &[Option<u32>]| -> Vec<usize> {
        (0..commands.len()).filter(|&at| commands[at].is_process && pids[at].is_none()).collect()
    };
    for fits in [has_line, is_program_of] {
        for at in unmatched(&pids) {
            let place = roots.iter().position(|root| fits(&root.argv, &commands[at].line));
            pids[at] = place.map(|place| roots.remove(place).pid);
        }
    }
    // A script that ends in `exec` leaves no trace of its line. Both lists are oldest first.
    let rest = unmatched(&pids);
    if rest.len() == roots.len() {
        for (at, root) in rest.into_iter().zip(roots) {
            pids[at] = Some(root.pid);
        }
    }
    pids
}

/// Whether the line is one of the arguments, or is quoted inside one.
fn has_line(argv: &[String], line: &str) -> bool {
    argv.iter().any(|argument| is_or_quotes(argument, line.trim(), MAX_QUOTING_DEPTH))
}

fn is_or_quotes(text: &str, line: &str, depth: usize) -> bool {
    text.trim() == line
        || depth > 0
            && shlex::Shlex::new(text)
                .any(|word| word != text && is_or_quotes(&word, line, depth - 1))
}

/// Whether a shell that ran the line could have become this process. The first argument may be an
/// interpreter that the line does not name, as in `node /usr/bin/npm run dev`.
fn is_program_of(argv: &[String], line: &str) -> bool {
    let file_name = |word: &str| word.rsplit('/').next().unwrap_or(word).to_owned();
    let words: Vec<_> = shlex::Shlex::new(line).map(|word| file_name(&word)).collect();
    let telling = if argv.len() > 1 { &argv[1..] } else { argv };
    !telling.is_empty() && telling.iter().all(|argument| words.contains(&file_name(argument)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The roots get the ids 1, 2 and so on. A line in brackets stands for a subagent.
    fn matched(lines: &[&str], roots: &[&[&str]]) -> Vec<Option<u32>> {
        let command = |line: &&str| BackgroundCommand {
            id: String::new(),
            line: line.to_string(),
            is_process: !line.starts_with('['),
            wakes_model: true,
        };
        let root = |(argv, pid): (&&[&str], u32)| Description {
            pid,
            parent: 0,
            has_terminal: false,
            argv: argv.iter().map(|word| word.to_string()).collect(),
        };
        let commands: Vec<_> = lines.iter().map(command).collect();
        assign(&commands, roots.iter().zip(1..).map(root).collect())
    }

    #[test]
    fn a_line_is_found_inside_quotes_and_sandboxes_and_not_in_a_longer_line() {
        let longer = ["bash", "-c", "source rc && eval 'npm run dev:check' < /dev/null"];
        let script = r#"source rc && eval 'echo '"'"'a b'"'"'; make' < /dev/null"#;
        let sandboxed =
            ["bwrap", "--", "sh", "-c", &shlex::try_join(["bash", "-c", script]).unwrap()];
        let plain = ["bash", "-lc", "npm run dev"];
        assert_eq!(
            matched(&["npm run dev", "echo 'a b'; make"], &[&longer, &sandboxed, &plain]),
            [Some(3), Some(2)]
        );
    }

    #[test]
    fn a_shell_that_has_become_its_program_is_found() {
        let lines = ["./serve.sh", "cd web && PORT=1 npm run dev", "sleep 50"];
        let roots: [&[&str]; 3] =
            [&["sleep", "50"], &["node", "/usr/bin/npm", "run", "dev"], &["python3", "-m", "app"]];
        assert_eq!(matched(&lines, &roots), [Some(3), Some(2), Some(1)]);
    }

    #[test]
    fn nothing_is_guessed_for_a_subagent_or_if_the_numbers_differ() {
        let server: &[&str] = &["python3", "-m", "app"];
        assert_eq!(matched(&["[Review]"], &[server]), [None]);
        assert_eq!(matched(&["./a.sh", "./b.sh"], &[server]), [None, None]);
    }
}
