//! Many children at once, without the cost of a process for each.

use agentctl_guard::internal::Request;
use agentctl_journal::internal::{Digest, Execution, Name, now};
use agentctl_journal::{ExecutionId, Journal};

use super::Sandbox;

impl Sandbox {
    /// Records a child of each name beside `sibling`, under the same caller. They have no owner, so
    /// they are outstanding. Returns their IDs.
    pub fn record_siblings(
        journal: &Journal,
        sibling: &str,
        names: impl IntoIterator<Item = String>,
    ) -> Vec<String> {
        let recorded = journal.write(|transaction| {
            let Execution { parent, caller, .. } =
                transaction.execution(sibling.parse().unwrap())?;
            let record = |name| {
                let (id, adapter) = (ExecutionId::generate().unwrap(), Name::builtin("process"));
                let draft = Execution::new(id, name, adapter, Digest::of(b""), now());
                let request = Request::new(Execution { parent, caller: caller.clone(), ..draft });
                request.admit(transaction, now()).map(|_| id.to_string())
            };
            names.into_iter().map(record).collect::<Result<Vec<_>, _>>()
        });
        recorded.unwrap()
    }
}
