//! Recognises a command line that was written for a shell, which `run` does not start.

use std::ffi::OsStr;

use crate::call::Call;
use crate::call::error::Error;
use crate::documents::Warning;

const OPERATORS: [&str; 6] = ["&&", "||", "|", ">", ">>", "2>&1"];
const BUILTINS: [&str; 6] = [".", "cd", "exec", "export", "set", "source"];
const USE_A_SHELL: &str = "Run the whole line as sh -c '…'";

/// Gives better advice for a program that was not found, if only a shell would understand it.
pub(super) fn explain(call: &Call, mut error: Error) -> Error {
    let Error::ProgramNotFound { program, problem } = &mut error else { return error };
    let text = program.to_string_lossy();
    let first_word = text.split_once(char::is_whitespace).map(|(first, _)| first);
    let is_line = first_word.is_some_and(|first| {
        BUILTINS.contains(&first)
            || is_assignment(first)
            || call.programs().locate(first.as_ref(), ".".as_ref()).is_ok()
    });
    if is_line || text.contains(['&', '|', ';', '<', '>']) || BUILTINS.contains(&&*text) {
        *problem = format!("is for a shell, and none is started. {USE_A_SHELL}");
    } else if is_assignment(&text) {
        *problem = "sets a variable only in a shell, and none is started. Put env before it".into();
    }
    error
}

/// Some programs take an operator as an argument, as `ssh` and `expr` do, so this only warns.
pub(super) fn warning(argv: &[impl AsRef<OsStr>]) -> Option<Warning> {
    let operator =
        OPERATORS.iter().find(|&operator| argv.iter().any(|it| it.as_ref() == *operator))?;
    let message = format!(
        "no shell is started, so the program gets {operator} as an argument. {USE_A_SHELL}"
    );
    Some(Warning::new("shell_syntax_in_arguments", message))
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
    })
}
