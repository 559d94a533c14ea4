//! Shares many lookups in one snapshot between two threads.

use std::thread;

use super::Snapshot;
use super::rows::Rows;
use super::signals::StopsBlocked;

/// Fewer take a few milliseconds, and on a busy machine a thread can wait longer than that to run.
const WORTH_A_THREAD: usize = 1_000;

impl Snapshot<'_> {
    /// What `look` finds for each of `items`, in their order, or the first error in that order.
    pub fn filter_map<I: Sync, T: Send, E: Send>(
        &self,
        items: &[I],
        look: impl Fn(&Snapshot<'_>, &I) -> Result<Option<T>, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let each = |view: &Snapshot<'_>, items: &[I]| -> Result<Vec<T>, E> {
            items.iter().filter_map(|item| look(view, item).transpose()).collect()
        };
        // A write's tables can be open only once.
        let (&Rows::Read(read, _), WORTH_A_THREAD..) = (&self.rows, items.len()) else {
            return each(self, items);
        };
        let (first, second) = items.split_at(items.len() / 2);
        thread::scope(|scope| {
            let helper = {
                let _inherited = StopsBlocked::new();
                thread::Builder::new().spawn_scoped(scope, || {
                    let view = Snapshot::new(Rows::reading(read));
                    (each(&view, second), view.cost())
                })
            };
            let mut found = each(self, first)?;
            // If there was no thread to be had, this one does it all.
            let rest = match helper.ok().and_then(|helper| helper.join().ok()) {
                Some((rest, cost)) => rest.inspect(|_| self.spend(cost)),
                None => each(self, second),
            };
            found.extend(rest?);
            Ok(found)
        })
    }
}
