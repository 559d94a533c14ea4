//! Plays the lives of executions into a transaction.

use std::time::Duration;

use agentctl_guard::internal::{Exit, Request};
use agentctl_journal::internal::{
    Access, AcknowledgementSource, Answer, ContentSource, Destination, Digest, Ending, EventKind,
    Execution, Name, Recipe, Session, SessionIdentity, SideFiles, Subscription, SubscriptionId,
    Timestamp, Transaction, Usage,
};
use agentctl_journal::{ExecutionId, Journal};

use crate::{DAY, Result, session_id};

pub const ANSWER: [u8; 240] = [b'.'; _];

#[derive(Debug, Clone, Copy)]
pub enum Launcher {
    Unknown,
    /// See [`session_id`].
    Session(usize),
    Parent(ExecutionId),
}

/// Records every execution as a delegated turn, whose record is larger than a command's.
#[derive(Debug)]
pub struct Recorder<'a, 't> {
    transaction: &'a mut Transaction<'t>,
    files: &'a SideFiles,
    now: Timestamp,
}

impl Recorder<'_, '_> {
    /// Runs `play` in one transaction, on a clock that starts at `now`.
    pub fn write<T>(
        journal: &Journal,
        now: Timestamp,
        play: impl FnOnce(&mut Recorder<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let files = journal.side_files();
        journal.write(|transaction| play(&mut Recorder { transaction, files, now }))
    }

    fn tick(&mut self) -> Timestamp {
        self.now = self.now.after(Duration::from_millis(1));
        self.now
    }

    pub fn launch(&mut self, by: Launcher) -> Result<ExecutionId> {
        let (id, now, claude) = (ExecutionId::generate()?, self.tick(), Name::builtin("claude"));
        let name = "claude claude-sonnet".to_owned();
        let mut draft = Execution::new(id, name, claude.clone(), Digest::of(&id.key()), now);
        draft.labels = vec!["review".parse()?];
        draft.recipe = Some(Box::new(Recipe {
            harness: claude.clone(),
            executable: "/home/user/.local/bin/claude".into(),
            model: Some("claude-sonnet".into()),
            access: Some(Access::Coding),
            ask: false,
            args: Vec::new(),
            cwd: "/home/user/projects/service".into(),
            launch_args: Vec::new(),
            resume_args: None,
            check: None,
            store_variables: Default::default(),
        }));
        match by {
            Launcher::Unknown => {}
            Launcher::Session(n) => {
                draft.caller = Some(SessionIdentity::new(claude, &session_id(n)));
            }
            Launcher::Parent(parent) => draft.parent = Some(parent),
        }
        Request::new(draft).admit(self.transaction, now)?;
        Ok(id)
    }

    /// Commits an exit, with its check of the children.
    pub fn finish(&mut self, id: ExecutionId) -> Result<Execution> {
        let usage = Usage {
            input_tokens: Some(48_211),
            output_tokens: Some(1_874),
            cached_input_tokens: Some(40_960),
            cost_usd: Some(0.0621),
            context_tokens: Some(23_507),
            context_window: Some(200_000),
        };
        let ending = Ending {
            answer: Some(Answer::new(ANSWER, ContentSource::Result)),
            native_exit_code: Some(0),
            usage: Some(usage),
            ..Ending::default()
        };
        let session = Session::new(Name::builtin("claude"), session_id(0).parse()?);
        let mut exit = Exit::new(id, ending);
        exit.result.started_at = Some(self.tick());
        exit.result.session = Some(session);
        let now = self.tick();
        Ok(exit.apply(self.transaction, self.files, None, now)?)
    }

    /// Commits an exit, and acknowledges it.
    pub fn collect(&mut self, id: ExecutionId) -> Result<()> {
        let (execution, now) = (self.finish(id)?, self.tick());
        self.transaction.acknowledge(&execution, AcknowledgementSource::Await, now)?;
        Ok(())
    }

    /// A parent and its child, both collected. A subscription to the child has been served.
    pub fn history(&mut self, by: Launcher, subscribed: bool) -> Result<()> {
        let parent = self.launch(by)?;
        let child = self.launch(Launcher::Parent(parent))?;
        if subscribed {
            self.subscribe(child)?;
        }
        self.collect(child)?;
        for delivery in self.transaction.deliveries(Some(child))? {
            self.transaction.record_attempt(&delivery, None)?;
        }
        self.collect(parent)
    }

    fn subscribe(&mut self, to: ExecutionId) -> Result<()> {
        let subscription = Subscription {
            id: SubscriptionId::generate()?,
            execution_id: to,
            destination: Destination::File,
            target: "/dev/null".into(),
            args: Vec::new(),
            kinds: vec![EventKind::Terminal],
            created_at: self.now,
            expires_at: self.now.after(30 * DAY),
            cancelled_at: None,
            configured: false,
            inherited: false,
        };
        let mut execution = self.transaction.execution(to)?;
        Ok(self.transaction.subscribe(&mut execution, &subscription)?)
    }
}
