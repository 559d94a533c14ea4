use std::fmt::Write as _;
use std::path::Path;
use std::{env, fs};

use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Digest, SubscriptionId};
use clap::{Arg, CommandFactory, Parser};

use super::*;
use crate::cli::Cli;

const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --workspace --bin agentctl help::";

/// The words of an example as agentctl would get them, up to any pipe or redirection.
fn argv(line: &str) -> Vec<String> {
    let line = (line.replace("$ID", &ExecutionId::generate().unwrap().to_string()))
        .replace("$OTHER_ID", &ExecutionId::generate().unwrap().to_string())
        .replace("$SUB", &SubscriptionId::generate().unwrap().to_string())
        .replace("$DIGEST", &Digest::of(b"").to_string());
    let words = shlex::split(&line).unwrap().into_iter();
    words.take_while(|word| !["|", ">", "<"].contains(&word.as_str())).collect()
}

#[test]
fn every_command_has_an_example_of_itself() {
    let topics = commands(Cli::command());
    let is_shown = |words: &str| examples::of(words).any(|line| line.contains(words));
    let missing: Vec<_> = topics.iter().map(|t| &t.words).filter(|w| !is_shown(w)).collect();
    assert!(missing.is_empty(), "add examples of {missing:?} to examples.txt");
    assert_eq!(examples::all().count(), topics.len(), "examples of a command that does not exist");
}

#[test]
fn every_command_is_in_one_group() {
    let mut parser = Cli::command();
    parser.build();
    let visible = parser.get_subcommands().filter(|command| !command.is_hide_set());
    let mut commands = Vec::from_iter(visible.map(Command::get_name));
    let mut grouped = groups::GROUPS.map(|(_, names)| names).concat();
    commands.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(commands, grouped, "put each command into a group in help/groups.rs");
}

#[test]
fn every_example_parses_and_fits_a_terminal() {
    for line in examples::all().flat_map(|(_, lines)| lines.lines()) {
        assert!(line.len() <= 80, "too long: {line}");
        if !line.starts_with('#') {
            assert!(line.starts_with("agentctl "), "{line}");
            Cli::try_parse_from(argv(line)).unwrap_or_else(|error| panic!("{line}\n{error}"));
        }
    }
}

fn describe(argument: &Arg) -> String {
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| value.get_name()).collect();
        if !values.is_empty() {
            write!(help, " [one of: {}]", values.join(", ")).unwrap();
        }
        for default in argument.get_default_values() {
            write!(help, " [default: {}]", default.display()).unwrap();
        }
    }
    format!("| `{}` | {} |\n", argument.to_string().replace('|', "\\|"), help.replace('|', "\\|"))
}

fn commands_page() -> String {
    let mut page = format!(
        "# Commands\n\nGenerated from the parser by `{REGENERATE}`.\n`--help` and `agentctl man` \
         say the same. In the examples, `$ID` stands for an execution's ID.\n"
    );
    for Topic { words, mut command } in commands(Cli::command()) {
        let (about, is_root) = (command.get_about().unwrap().to_string(), words.is_empty());
        let usage =
            command.render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
        let title = if is_root { "agentctl" } else { &words };
        write!(page, "\n## {title}\n\n{about}.\n\n```\n{usage}\n```\n\n").unwrap();
        let own = command.get_arguments().filter(|argument| {
            let is_builtin = ["help", "version"].contains(&argument.get_id().as_str());
            !argument.is_hide_set() && !is_builtin && (is_root || !argument.is_global_set())
        });
        let rows: String = own.map(describe).collect();
        if !rows.is_empty() {
            let heading = if is_root { "Option of every command" } else { "Argument" };
            writeln!(page, "| {heading} | Meaning |\n|---|---|\n{rows}").unwrap();
        }
        let examples: Vec<_> = examples::of(&words).collect();
        writeln!(page, "```sh\n{}\n```", examples.join("\n")).unwrap();
    }
    page
}

#[test]
fn the_commands_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/commands.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, commands_page()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == commands_page(), "run {REGENERATE}");
}
