//! The commands, in the groups and the order in which `agentctl --help` lists them.

use std::fmt::Write as _;

use clap::Command;

/// The everyday commands come first, and those that mostly other programs call come last.
pub(super) const GROUPS: [(&str, &[&str]); 6] = [
    ("Every day", &["run", "delegate", "await", "inbox", "status", "logs", "cancel", "resume"]),
    ("Work with an agent", &["steer", "answer", "continue", "open", "diff", "apply", "discard"]),
    ("Keep track", &["watch", "recent", "tree", "children", "result", "dismiss"]),
    ("Set up and repair", &["setup", "doctor", "reconcile", "data", "completions", "man"]),
    ("For scripts and fleets", &["await-any", "subscribe", "events", "dispatch"]),
    ("Plumbing", &["hook", "mcp", "identity", "schema", "id", "help"]),
];

/// Each group under its heading. clap itself can list commands only under a single one.
pub(super) fn listing(root: &Command) -> String {
    let header = root.get_styles().get_header();
    let literal = root.get_styles().get_literal();
    let names = GROUPS.iter().flat_map(|(_, names)| *names);
    let width = names.map(|name| name.len()).max().unwrap_or(0);
    let mut text = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(text, "{header}{heading}:{header:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            let _ = writeln!(text, "  {literal}{name:width$}{literal:#}  {about}");
        }
        text.push('\n');
    }
    text
}
