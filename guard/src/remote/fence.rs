//! Makes sure that a forwarded launch which has not arrived never starts.
//!
//! A delayed copy of the request may still be on its way. The fence uses up the launch's request
//! key, so admission refuses that copy.

use agentctl_journal::internal::{Digest, Expiry, KeyedRequest, RequestKey, Scope, Tombstone, now};
use agentctl_journal::{Error, ExecutionId, Journal};

/// Hashed as the inputs of a tombstone that only blocks a launch, and stands for no real work.
const FENCE_INPUTS: &[u8] = b"agentctl.fence.v1";

/// What became of a launch that was to be fenced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fence {
    /// It had not arrived, and now it never starts.
    Placed,
    /// An earlier call fenced it.
    AlreadyPlaced,
    /// It came first, and has a record.
    Launched,
    /// It came first, and its record has expired since.
    Expired,
    /// Its ID belongs to other work in this journal.
    IdTaken,
}

/// Unless the launch with this ID and key has been recorded, makes sure that it never will be.
pub fn fence_launch(journal: &Journal, id: ExecutionId, key: &RequestKey) -> Result<Fence, Error> {
    let input_digest = Digest::of(FENCE_INPUTS);
    journal.create()?;
    journal.write(|transaction| {
        if let Some(execution) = transaction.find(id)? {
            let is_same_launch = execution.request_key.as_ref() == Some(key);
            return Ok(if is_same_launch { Fence::Launched } else { Fence::IdTaken });
        }
        match transaction.get::<Tombstone>(&id.key())? {
            Some(tombstone) if tombstone.key.as_ref() != Some(key) => Ok(Fence::IdTaken),
            Some(tombstone) if tombstone.input_digest != input_digest => Ok(Fence::Expired),
            Some(_) => Ok(Fence::AlreadyPlaced),
            None => {
                let scope = Scope::Unattributed;
                let tombstone = Tombstone {
                    execution_id: id,
                    input_digest,
                    expired_at: now(),
                    scope: Some(scope),
                    key: Some(key.clone()),
                };
                let spent =
                    KeyedRequest { key: key.clone(), execution_id: id, scope, input_digest };
                transaction.put(&spent)?;
                transaction.put(&tombstone)?;
                transaction.put(&Expiry::of(&tombstone, scope))?;
                Ok(Fence::Placed)
            }
        }
    })
}
