use agentctl_journal::internal::{Compaction, ExportLine};
use agentctl_runtime::Result;
use agentctl_runtime::call::config::Config;
use agentctl_runtime::documents::tree::TreeDocument;
use agentctl_runtime::documents::{
    ChildrenDocument, Code, Collected, Decided, ExecutionDocument, InboxDocument, Notification,
    OutcomeDocument, Plan, Problem, Recent,
};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    cancel, data, diff, dismiss, doctor, events, id, identity, logs, man, reconcile, setup,
    subscribe, version,
};
use crate::output::{ErrorEnvelope, Reply, SuccessEnvelope};
use crate::text::{Page, Text};

type Generate = fn() -> Schema;

/// Every document. A name that ends in `-result` is the `result` of the command that it names.
const SCHEMAS: &[(&str, Generate)] = &[
    ("answer-result", written::<agentctl_runtime::documents::Answered>),
    ("apply-result", written::<Decided>),
    ("await-children-result", written::<Collected>),
    ("cancel-many-result", written::<cancel::CancelledMany>),
    ("cancel-result", written::<cancel::Cancelled>),
    ("children-result", written::<ChildrenDocument>),
    ("config", || schemars::schema_for!(Config)),
    ("data-cleanup-result", written::<data::cleanup::Cleanup>),
    ("data-compact-result", written::<Compaction>),
    ("data-export-result", written::<data::transfer::Transferred>),
    ("data-import-result", written::<data::transfer::Transferred>),
    ("data-inventory-result", written::<data::inventory::Inventory>),
    ("data-restore-result", written::<Decided>),
    ("data-salvage-result", written::<data::salvage::Salvaged>),
    ("data-verify-result", written::<data::verify::Verified>),
    ("diff-result", written::<diff::Diff>),
    ("discard-result", written::<Decided>),
    ("dismiss-result", written::<dismiss::Dismissed>),
    ("doctor-result", written::<doctor::Diagnosis>),
    ("error", written::<ErrorEnvelope>),
    ("events-result", written::<events::Events>),
    ("execution", written::<ExecutionDocument>),
    ("export-line", written::<ExportLine>),
    ("hook-answer", written::<crate::hook::Answer>),
    ("id-result", written::<id::Generated>),
    ("identity-result", written::<identity::Identity>),
    ("inbox-result", written::<InboxDocument>),
    ("launch-plan", written::<Plan>),
    ("logs-result", written::<logs::LogPage>),
    ("notification", written::<Notification>),
    ("man-result", written::<man::Written>),
    ("outcome", written::<OutcomeDocument>),
    ("recent-result", written::<Recent>),
    ("reconcile-result", written::<reconcile::Reconciled>),
    ("resume-result", written::<agentctl_runtime::documents::ResumeDocument>),
    ("schema-result", written::<Schemas>),
    ("setup-result", written::<setup::Setup>),
    ("subscribe-list-result", written::<subscribe::Subscriptions>),
    ("subscribe-result", written::<subscribe::SubscriptionDocument>),
    ("success", written::<SuccessEnvelope<Map<String, Value>>>),
    ("tree-result", written::<TreeDocument>),
    ("version-result", written::<version::Version>),
];

/// The schema of what agentctl writes, in which a field that is always there is required.
fn written<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>()
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The document [default: list them]
    name: Option<String>,
}

/// The result of `schema`.
#[derive(Debug, Serialize, JsonSchema)]
struct Schemas {
    names: Vec<&'static str>,
    /// The schema that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<Schema>,
}

pub fn run(args: &Args) -> Result<Reply> {
    let mut names: Vec<_> = SCHEMAS.iter().map(|(name, _)| *name).collect();
    // `list` is the Go tool's spelling.
    let Some(wanted) = args.name.as_ref().filter(|name| *name != "list") else {
        return Ok(Reply::new(Schemas { names, schema: None }));
    };
    let Some((_, generate)) = SCHEMAS.iter().find(|(name, _)| name == wanted) else {
        let message = format!("there is no schema {wanted:?}: choose one of {}", names.join(", "));
        return Err(Problem::new(Code::NotFound, "schema_unknown", message).into());
    };
    names.retain(|name| name == wanted);
    Ok(Reply::new(Schemas { names, schema: Some(generate()) }))
}

impl Text for Schemas {
    fn text(&self, page: &mut Page) {
        match &self.schema {
            Some(schema) => page.paragraph(&format!("{:#}", schema.as_value())),
            None => self.names.iter().for_each(|name| page.line(name)),
        }
    }
}
