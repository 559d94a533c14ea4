mod create;

use std::cmp::Reverse;
use std::collections::HashSet;

use agentctl_guard::internal::{cancel_subscription, shell_line};
use agentctl_journal::ExecutionId;
use agentctl_journal::internal::{
    Destination, EventKind, Snapshot, Subscription, SubscriptionId, Timestamp, now,
};
use agentctl_runtime::call::lookup;
use agentctl_runtime::call::lookup::Reference;
use agentctl_runtime::documents::{Code, Effect, Problem, Undelivered};
use agentctl_runtime::{Call, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::output::Reply;
use crate::text::words::relative;
use crate::text::{Mark, Page, Text};

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Args {
    /// Ask to be told when an execution ends or needs attention
    Create(create::Args),
    /// List subscriptions, newest first
    List {
        /// Only those of this execution
        #[arg(long, value_name = "ID")]
        execution: Option<Reference>,
        /// How many to list
        #[arg(long, value_name = "N", default_value = "100")]
        limit: std::num::NonZeroUsize,
    },
    /// Show one subscription, and what it is still owed
    Show {
        /// The subscription's ID
        #[arg(value_name = "SUB")]
        id: SubscriptionId,
    },
    /// End a subscription, and drop what it is still owed
    Cancel {
        /// The subscription's ID
        #[arg(value_name = "SUB")]
        id: SubscriptionId,
    },
}

/// A subscription: the result of `subscribe create`, `show` and `cancel`.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Subscription")]
pub struct SubscriptionDocument {
    id: SubscriptionId,
    execution_id: ExecutionId,
    /// The automatic or resumed turn to which it has gone on.
    #[serde(skip_serializing_if = "Option::is_none")]
    follows: Option<ExecutionId>,
    /// It stands for `notify.command`, and its target is the config file.
    #[serde(skip_serializing_if = "std::ops::Not::not", default)]
    configured: bool,
    state: SubscriptionState,
    destination: Destination,
    /// An absolute path.
    target: String,
    args: Vec<String>,
    kinds: Vec<EventKind>,
    created_at: Timestamp,
    expires_at: Timestamp,
    cancelled_at: Option<Timestamp>,
    undelivered: Vec<Undelivered>,
}

/// Whether a subscription waits for more events. What it is owed already is `undelivered`.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SubscriptionState {
    Active,
    /// Its last turn ended within its time to live.
    Finished,
    Expired,
    Cancelled,
}

/// The result of `subscribe list`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Subscriptions {
    /// Newest first.
    subscriptions: Vec<SubscriptionDocument>,
    count: usize,
    total: usize,
    has_more: bool,
}

pub fn run(args: &Args, call: &Call) -> Result<Reply> {
    match *args {
        Args::Create(ref args) => create::run(args, call),
        Args::List { ref execution, limit } => {
            list(call, execution.as_ref().map(|it| it.id(call)).transpose()?, limit.get())
        }
        Args::Show { id } => show(call, id),
        Args::Cancel { id } => {
            // Read first, so that a journal which does not exist is not an error of its own.
            call.read(|snapshot| find(call, snapshot, id))?;
            cancel_subscription(call.journal(), id)?;
            show(call, id)
        }
    }
}

fn find(call: &Call, snapshot: &Snapshot<'_>, id: SubscriptionId) -> Result<Subscription> {
    snapshot.find_subscription(id)?.ok_or_else(|| {
        let message = format!("{} has no {id}: check the ID", call.journal().path().display());
        Problem::new(Code::NotFound, "subscription_not_found", message)
            .action(call.suggest().read("List subscriptions", ["subscribe", "list"]))
            .into()
    })
}

fn show(call: &Call, id: SubscriptionId) -> Result<Reply> {
    let document = call.read(|now| SubscriptionDocument::read(now, find(call, now, id)?))?;
    let failed = document.undelivered.iter().any(|owed| owed.attempts > 0);
    let retry = failed.then(|| call.suggest().action("Try again", Effect::External, ["reconcile"]));
    Ok(Reply::new(document).suggest(retry))
}

fn list(call: &Call, of: Option<ExecutionId>, limit: usize) -> Result<Reply> {
    call.read(|snapshot| {
        let mut all = match of {
            Some(id) => snapshot.subscriptions(&lookup::by_id(snapshot, id)?)?,
            None => snapshot.list_all()?,
        };
        // Work has one for `notify.command` whether or not anything is sent, which would be noise.
        let owed: HashSet<_> =
            snapshot.deliveries(None)?.into_iter().map(|owed| owed.subscription_id).collect();
        all.retain(|it| {
            (of.is_some() || !it.inherited) && (!it.configured || owed.contains(&it.id))
        });
        all.sort_by_key(|subscription| Reverse(subscription.created_at));
        let total = all.len();
        let listed =
            all.into_iter().take(limit).map(|one| SubscriptionDocument::read(snapshot, one));
        let subscriptions = listed.collect::<Result<Vec<_>>>()?;
        let count = subscriptions.len();
        Ok(Reply::new(Subscriptions { subscriptions, count, total, has_more: count < total }))
    })
}

impl SubscriptionDocument {
    fn read(snapshot: &Snapshot<'_>, subscription: Subscription) -> Result<Self> {
        let Subscription { id, execution_id, expires_at, cancelled_at, .. } = subscription;
        let rows = snapshot.subscription_rows(&subscription)?;
        let last = snapshot.execution(rows.last().map_or(execution_id, |row| row.execution_id))?;
        let state = match last.terminal_at {
            _ if cancelled_at.is_some() => SubscriptionState::Cancelled,
            Some(ended) if ended < expires_at => SubscriptionState::Finished,
            _ if now() < expires_at => SubscriptionState::Active,
            _ => SubscriptionState::Expired,
        };
        let mut owed = Vec::new();
        for row in &rows {
            owed.extend(snapshot.deliveries(Some(row.execution_id))?);
        }
        owed.retain(|owed| owed.subscription_id == id);
        Ok(Self {
            id,
            execution_id,
            follows: (last.id != execution_id).then_some(last.id),
            configured: subscription.configured,
            state,
            destination: subscription.destination,
            target: subscription.target,
            args: subscription.args,
            kinds: subscription.kinds,
            created_at: subscription.created_at,
            expires_at,
            cancelled_at,
            undelivered: owed.into_iter().map(Into::into).collect(),
        })
    }

    fn mark(&self) -> Mark {
        match self.state {
            _ if !self.undelivered.is_empty() => Mark::NeedsYou,
            SubscriptionState::Active => Mark::Running,
            SubscriptionState::Finished => Mark::Done,
            SubscriptionState::Expired | SubscriptionState::Cancelled => Mark::Idle,
        }
    }

    fn standing(&self) -> String {
        let state = format!("{:?}", self.state).to_lowercase();
        match self.undelivered.len() {
            0 => state,
            owed => format!("{state}, {owed} undelivered"),
        }
    }

    fn route(&self) -> String {
        if self.configured {
            return format!("notify.command of {}", self.target);
        }
        let words = [&self.target].into_iter().chain(&self.args).map(String::as_str);
        format!("{} {}", self.destination, shell_line(words))
    }
}

impl Text for SubscriptionDocument {
    fn text(&self, page: &mut Page) {
        let kinds: Vec<_> = self.kinds.iter().map(|kind| kind.as_str()).collect();
        page.headline(self.mark(), format_args!("{}: {}", self.standing(), self.id));
        page.fields([
            ("execution", Some(self.execution_id.to_string())),
            ("follows", self.follows.map(|turn| turn.to_string())),
            ("to", Some(self.route())),
            ("kinds", Some(kinds.join(", "))),
            ("expires", (!self.configured).then(|| relative(self.expires_at))),
        ]);
        if !self.undelivered.is_empty() {
            page.heading("Undelivered");
            page.table(self.undelivered.iter().map(Undelivered::row));
        }
    }
}

impl Text for Subscriptions {
    fn text(&self, page: &mut Page) {
        let mark = self.subscriptions.iter().map(SubscriptionDocument::mark).min();
        page.headline(
            mark.unwrap_or(Mark::Idle),
            format_args!("{} of {} subscriptions", self.count, self.total),
        );
        let row = |one: &SubscriptionDocument| [one.id.to_string(), one.standing(), one.route()];
        page.table(self.subscriptions.iter().map(row));
    }
}
