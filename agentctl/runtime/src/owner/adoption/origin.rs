//! The turn that strays come from, and what they inherit from it as children.

use std::path::{Path, PathBuf};

use agentctl_guard::internal::{Admission, Request, checkout_of, deadline_from};
use agentctl_harness as harness;
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{Digest, Execution, OwnerLock, Timestamp, now};

use super::reports::Reports;
use super::{Adopted, Stray};
use crate::call::Call;
use crate::call::caller::is_plain_command;
use crate::control::owner_note;
use crate::notify;
use crate::task::command_name;

/// This much of a prompt is enough to recognise it in a command line.
const PROMPT_OPENING_CHARACTERS: usize = 32;

#[derive(Debug, Clone)]
pub(in crate::owner) struct Origin {
    /// The parent of all that is adopted, also of what an adopted child leaves in its turn.
    pub turn: ExecutionId,
    /// The process that was spawned for it.
    pub(super) leader: u32,
    /// The identities of that process's pipes to the owner.
    pub(super) own_pipes: Vec<String>,
    pub(super) is_agent: bool,
    pub reports: Reports,
    directory: Option<String>,
    repository: Option<String>,
    omit_result: bool,
    service: bool,
    deadline: Option<Timestamp>,
    /// The file name of the agent's program. One that the config declares is in no table of CLIs.
    program: Option<String>,
    prompt_opening: Option<String>,
}

impl Origin {
    pub(in crate::owner) fn new(turn: &Execution, leader: u32, own_pipes: Vec<String>) -> Self {
        let program = turn.recipe.as_ref().and_then(|it| it.executable.rsplit('/').next());
        Self {
            turn: turn.id,
            leader,
            own_pipes,
            reports: Reports::default(),
            is_agent: !is_plain_command(turn),
            directory: turn.directory().map(Into::into),
            repository: turn.repository.clone().or_else(|| turn.worktree()?.worktree_of.clone()),
            omit_result: turn.omit_result,
            service: turn.service,
            deadline: deadline_from(turn, now()),
            program: program.map(Into::into),
            prompt_opening: None,
        }
    }

    /// A wrapper's forked shell has the wrapper's arguments, and so the prompt if that was one.
    pub(in crate::owner) fn keep_out_of_names(&mut self, prompt: &str) {
        let opening: String = prompt.trim().chars().take(PROMPT_OPENING_CHARACTERS).collect();
        if self.is_agent && !opening.is_empty() {
            self.prompt_opening = Some(opening);
        }
    }

    /// What is stored of a command line.
    pub(in crate::owner) fn name(&self, argv: &[String]) -> String {
        let line = argv.join(" ");
        let is_the_agent = |word: &str| word.rsplit('/').next() == self.program.as_deref();
        let is_private = (self.is_agent && self.omit_result)
            || line.split_whitespace().any(is_the_agent)
            || argv.iter().any(|argument| self.holds_prompt(argument));
        match line.split_whitespace().next() {
            None => "a process with no name".into(),
            Some(program) if is_private => command_name(&[program, "…"]),
            Some(_) => command_name(argv),
        }
    }

    /// A prompt of one word, such as "test", is in many a command line by chance.
    fn holds_prompt(&self, argument: &str) -> bool {
        match &self.prompt_opening {
            Some(opening) if opening.contains(char::is_whitespace) => argument.contains(opening),
            Some(word) => argument
                .split(['=', ' '])
                .any(|it| it.chars().take(PROMPT_OPENING_CHARACTERS).eq(word.chars())),
            None => false,
        }
    }

    /// Whether the end of this file may become a child's answer. A file elsewhere may be a log that
    /// the whole machine shares.
    pub(super) fn may_read(&self, call: &Call, file: &Path) -> bool {
        let directory = self.directory.as_deref().map(Path::new);
        let project = directory.map(|it| checkout_of(it).unwrap_or(it).to_owned());
        let temporary = call.environment.get("TMPDIR").map(PathBuf::from);
        let places = project.into_iter().chain(temporary).chain(["/tmp".into(), "/var/tmp".into()]);
        places.filter_map(|place| place.canonicalize().ok()).any(|place| file.starts_with(place))
    }

    /// Records `stray` as a running child of the turn. `None` if the journal does not take it.
    pub(super) fn adopt(&self, call: &Call, name: &str, stray: Stray) -> Option<Adopted> {
        let id = ExecutionId::generate().ok()?;
        let draft = Execution {
            parent: Some(self.turn),
            adopted: true,
            cwd: self.directory.clone(),
            repository: self.repository.clone(),
            omit_result: self.omit_result,
            service: self.service,
            deadline_at: self.deadline,
            ..Execution::new(id, name.into(), harness::detect(&[]), Digest::of(b""), now())
        };
        // The limit on depth stops launches. This work is running already.
        let mut request = Request { max_depth: u32::MAX, ..Request::new(draft) };
        if let Ok(settings) = call.settings() {
            notify::configured::add_to(call, &settings, &mut request);
        }
        let leave_note = |lock: &OwnerLock| owner_note::write_adopted(lock, stray.roots());
        match request.admit_as_owner(call.journal(), leave_note) {
            Ok((Admission::New(execution), _, Some(lock))) => {
                Some(Adopted { execution, lock, origin: self.clone(), stray })
            }
            Ok(_) | Err(_) => None,
        }
    }
}
