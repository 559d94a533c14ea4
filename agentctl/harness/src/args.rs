//! Checks the user's arguments, and builds a harness's command line.

use agentctl_journal::internal::{Access, Failure, FailureCode, Recipe};

use crate::protocol::{Invocation, TurnRequest, Unsupported};

/// Linux limits one argument to 128 KiB, its terminator included.
pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;

/// Arguments that the user wrote.
#[derive(Debug, Clone, Copy)]
pub struct Args<'a>(pub &'a [String]);

impl<'a> Args<'a> {
    /// Whether one of `words` comes before any `--`.
    pub fn has(self, words: &[&str]) -> bool {
        self.options().any(|arg| words.contains(&arg))
    }

    /// Whether one of `flags` is given `value`, in the same argument or the next.
    pub fn sets(self, flags: &[&str], value: &str) -> bool {
        let mut pairs = self.options().zip(self.options().skip(1));
        let mut joined = self.options().filter_map(|arg| arg.split_once('='));
        let matches = |(flag, given)| flags.contains(&flag) && given == value;
        pairs.any(matches) || joined.any(matches)
    }

    /// The first of `flags` that is present, with or without a value attached.
    pub fn find(self, flags: &'static str) -> Option<&'static str> {
        let is_flag = |arg: &str, flag: &str| {
            let is_short = flag.len() == 2 && flag != "--";
            arg.strip_prefix(flag)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('=') || is_short)
        };
        flags.split_whitespace().find(|flag| self.0.iter().any(|arg| is_flag(arg, flag)))
    }

    fn options(self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(String::as_str).take_while(|&arg| arg != "--")
    }
}

/// A CLI's flags that conflict with those that agentctl passes. Each list is separated by spaces.
#[derive(Debug, Clone, Copy)]
pub struct Reserved {
    /// Flags that change how the prompt is read or the answer is printed.
    pub protocol: &'static str,
    /// Flags that choose the session, or move it to another directory.
    pub session: &'static str,
    /// Flags that conflict with `--model`.
    pub model: &'static str,
    /// Flags that could widen `--access`.
    pub access: &'static str,
}

/// Checks the parts of a recipe that the user puts on the harness's command line.
pub fn vet(recipe: &Recipe, reserved: Reserved) -> Result<(), Unsupported> {
    let is_invalid = |model: &str| {
        model.is_empty() || model.starts_with('-') || model.contains(char::is_control)
    };
    if let Some(model) = recipe.model.as_deref().filter(|model| is_invalid(model)) {
        return Err(Unsupported {
            diagnostic_code: "model_invalid",
            message: format!("{model:?} is not a model's name. Check the value of --model"),
        });
    }
    let rules = [
        (!reserved.protocol.is_empty(), "--", "it would turn agentctl's own flags into text"),
        (true, reserved.protocol, "agentctl sends the prompt and reads the output its own way"),
        (true, reserved.session, "agentctl chooses the session and its directory"),
        (recipe.model.is_some(), reserved.model, "--model has chosen the model"),
        (recipe.access.is_some(), reserved.access, "it could widen --access"),
    ];
    for (applies, flags, reason) in rules {
        if applies && let Some(flag) = Args(&recipe.args).find(flags) {
            return Err(Unsupported {
                diagnostic_code: "native_argument_reserved",
                message: format!(
                    "`{flag}` cannot be passed to {}: {reason}. Leave it out, or write the whole \
                     command line for `agentctl run`",
                    recipe.harness
                ),
            });
        }
    }
    Ok(())
}

/// Builds one turn's command line. Arguments appear in the order of the calls.
pub struct CommandLine<'a> {
    turn: TurnRequest<'a>,
    invocation: Invocation,
}

impl<'a> CommandLine<'a> {
    /// Begins with the config's arguments, since the executable may be a wrapper that needs them.
    pub fn new(turn: &TurnRequest<'a>) -> Self {
        let args = turn.recipe.launch_args.clone();
        Self { turn: *turn, invocation: Invocation { args, ..Invocation::default() } }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.invocation.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: Option<&str>) -> Self {
        self.invocation.env.extend(value.map(|value| (name.to_owned(), value.to_owned())));
        self
    }

    /// Adds `flag` and the model, if the recipe names one.
    pub fn model(self, flag: &str) -> Self {
        match &self.turn.recipe.model {
            Some(model) => self.args(&[flag, model]),
            None => self,
        }
    }

    /// Adds `flag` and the session's id, if the turn resumes one.
    pub fn session(self, flag: &str) -> Self {
        match self.turn.resume {
            Some(session) => self.args(&[flag, session.id.as_str()]),
            None => self,
        }
    }

    /// Adds the flags for the recipe's access level. With none, the harness's own settings apply.
    pub fn access(self, flags: fn(Access) -> &'static [&'static str]) -> Self {
        let flags = self.turn.recipe.access.map(flags);
        self.args(flags.unwrap_or_default())
    }

    /// Adds the user's extra arguments.
    pub fn extras(mut self) -> Self {
        self.invocation.args.extend_from_slice(&self.turn.recipe.args);
        self
    }

    pub fn without_prompt(self) -> Invocation {
        self.invocation
    }

    pub fn prompt_on_stdin(self) -> Invocation {
        Invocation { stdin: self.turn.prompt.into(), ..self.invocation }
    }

    /// Ends with the prompt as the value of `flag`, as `flag=prompt` if it starts with a dash.
    pub fn prompt_as_value(self, flag: &str) -> Result<Invocation, Failure> {
        match self.turn.prompt {
            prompt if prompt.starts_with('-') => self.end_with(&format!("{flag}={prompt}")),
            prompt => self.args(&[flag]).end_with(prompt),
        }
    }

    /// Ends with `--` and the prompt, so that it cannot be read as a flag or a subcommand.
    pub fn prompt_as_operand(self) -> Result<Invocation, Failure> {
        let prompt = self.turn.prompt;
        self.args(&["--"]).end_with(prompt)
    }

    fn end_with(self, prompt: &str) -> Result<Invocation, Failure> {
        let fault = if prompt.len() > MAX_ARGUMENT_BYTES {
            "be 128 KiB or longer"
        } else if prompt.contains('\0') {
            "hold a NUL byte"
        } else {
            return Ok(self.args(&[prompt]).invocation);
        };
        let message = format!(
            "{} takes its prompt as an argument, which cannot {fault}. Put the text in a file and \
             name that file in the prompt",
            self.turn.recipe.harness
        );
        Err(Failure::new(FailureCode::SpawnFailed, message))
    }
}
