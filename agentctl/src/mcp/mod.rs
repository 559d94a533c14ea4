//! `agentctl mcp`: the runtime's operations as tools, on stdio.
//!
//! `rmcp` speaks the protocol. Each call runs on a thread of its own with a [`Call`] of its own, and
//! its results are acknowledged by the transport, which alone knows when an answer has been read.

mod answer;
mod arguments;
mod caller;
mod calls;
mod operations;
mod policy;
mod stdio;
mod tools;
mod wording;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use agentctl_journal::internal::spawn_thread;
use agentctl_runtime::{Call, Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::caller::{Callers, Request};
use self::calls::Calls;
use self::stdio::Stdio;
use self::tools::Tool;
use crate::output::Reply;

/// Asks Codex to send its sandbox policy with each call.
const SANDBOX_CAPABILITY: &str = "codex/sandbox-state-meta";
const VERSION_WITH_BATCHES: ProtocolVersion = ProtocolVersion::V_2025_03_26;

struct Server {
    callers: Arc<Callers>,
    calls: Arc<Calls>,
    tools: Vec<&'static Tool>,
}

/// Serves until the client goes. `call_limit` is how long the client listens to one call.
pub fn serve(call: &Call, call_limit: Option<Duration>, collect_only: bool) -> Result<Reply> {
    let failed = |error| Error::system("serve MCP", error);
    let calls = Arc::new(Calls::default());
    exit_on_signal(Arc::clone(&calls)).map_err(failed)?;
    let transport = Stdio::open(Arc::clone(&calls)).map_err(failed)?;
    let callers = Arc::new(Callers::new(call, call_limit));
    let server = Server { callers, calls: Arc::clone(&calls), tools: tools::offered(collect_only) };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().build().map_err(failed)?;
    // Either step fails only once the client has gone, and then there is nobody to tell.
    runtime.block_on(async { server.serve(transport).await.ok()?.waiting().await.ok() });
    calls.close();
    runtime.shutdown_background();
    Ok(Reply::default())
}

/// A CLI may end its servers the moment it has an answer, which still has to be acknowledged.
fn exit_on_signal(calls: Arc<Calls>) -> std::io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    spawn_thread(move || {
        if let Some(signal) = signals.forever().next() {
            calls.close();
            signal_hook::low_level::exit(128 + signal);
        }
    })?;
    Ok(())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.experimental = Some([(SANDBOX_CAPABILITY.into(), Map::new())].into());
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("agentctl", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    /// One version obliges a server to take batches, which this one does not. A client that asks
    /// for it is offered the version before, which is the only other one that it can know.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        let known = ProtocolVersion::KNOWN_VERSIONS.iter().cloned();
        known.filter(|version| *version != VERSION_WITH_BATCHES).collect()
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        if request.protocol_version == VERSION_WITH_BATCHES {
            request.protocol_version = ProtocolVersion::V_2024_11_05;
        }
        context.peer.set_peer_info(request.clone());
        self.negotiate_initialize(&request)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(|tool| tool.listing()).collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = Tool::named(&params.name, &self.tools);
        let tool = tool.map_err(|why| ErrorData::invalid_params(why, None))?;
        let client = context.meta.client_info().map(|client| client.name);
        let client = client.or_else(|| Some(context.peer.peer_info()?.client_info.name.clone()));
        let request = Request {
            client: client.unwrap_or_default(),
            meta: serde_json::to_value(&context.meta).unwrap_or(Value::Null),
            arguments: params.arguments.unwrap_or_default(),
            interrupt: self.calls.interrupt(&context.id),
        };
        let callers = Arc::clone(&self.callers);
        let calls = Arc::clone(&self.calls);
        let answer = tokio::task::spawn_blocking(move || {
            // Otherwise this call could show again what the one before it has just delivered.
            calls.wait_for_acknowledgements();
            let answer = answer::answer(&callers, tool, request);
            calls.hold(&context.id, answer.handover);
            (answer.text, answer.is_error)
        });
        let failed = |error| {
            ErrorData::internal_error(format!("{error}. This is a bug: please report it"), None)
        };
        let (text, is_error) = answer.await.map_err(failed)?;
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into())
    }
}
