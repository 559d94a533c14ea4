//! Whether anybody would see a turn that a plugin starts after the session's own turn has ended.

use agentctl_harness::{AgentCli, Processes};

use super::Session;
use super::host::{clients, has_any};
use crate::call::Call;
use crate::call::session_note::SessionNote;
use crate::platform::Description;

impl Session {
    /// Whether a reminder or a wake would run unseen, and so collect results for nobody. A headless
    /// run has exited by then, and an editor shows only what comes before its prompt has returned.
    pub fn hides_further_turns(&self, call: &Call) -> bool {
        let cli = self.identity.provider.as_str();
        let integration = AgentCli::named(cli).and_then(|cli| cli.integration.as_ref());
        let Some(integration) = integration.filter(|it| it.reminds_in_new_turn) else {
            return false;
        };
        let Some(process) = self.host.as_ref().and_then(|host| host.process.as_ref()) else {
            return false;
        };
        let facts = &integration.processes;
        if has_any(process, facts.private_server) {
            let client = Description::of(process.parent);
            has_any(client.as_ref().unwrap_or(process), facts.headless) || self.was_closed(call)
        } else if has_any(process, facts.background_server) {
            self.may_have_headless_client(call, facts)
        } else {
            has_any(process, facts.headless)
        }
    }

    /// A server does not say which client a session belongs to, so any in its directory may be it.
    fn may_have_headless_client(&self, call: &Call, facts: &Processes) -> bool {
        let mut clients = clients(call, self.identity.provider.as_str(), facts);
        clients.retain(|client| client.directory().is_some_and(|it| it == self.directory));
        if !clients.is_empty() {
            return clients.iter().any(|client| has_any(client, facts.headless));
        }
        // A headless run exits as this hook starts, and for a moment it is neither a client nor gone.
        // So it is enough that the session had a client here, and has none now.
        SessionNote::read(call, self.identity.digest).is_some_and(|note| note.had_clients())
    }

    /// Whether it had a client when it launched its work, and has none now. A client that is just
    /// exiting no longer shows as one, although it has not ended.
    fn was_closed(&self, call: &Call) -> bool {
        self.host.as_ref().is_some_and(|host| host.clients.is_empty())
            && SessionNote::read(call, self.identity.digest).is_some_and(|note| note.had_clients())
    }
}
