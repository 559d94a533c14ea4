//! The server that puts each request to a script, and remembers it.

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::http::{Request, Response};
use crate::wire::{self, Message, Stop, shell, subagent};
use crate::{Conversation, Outage, Reply};

/// A model on a loopback port, played by a script. It stops when dropped.
pub struct ModelServer {
    address: SocketAddr,
    shared: Arc<Shared>,
}

/// A request that was put to the script.
#[derive(Clone, Debug)]
pub struct ModelRequest {
    /// When the server had read it.
    pub arrived: Instant,
    /// What it told the model.
    pub conversation: Conversation,
}

struct Shared {
    script: Box<dyn Fn(&Conversation) -> Reply + Send + Sync>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    requests: Vec<ModelRequest>,
    script_panicked: bool,
    stopped: bool,
}

impl State {
    fn conversations(&self) -> impl Iterator<Item = &Conversation> {
        self.requests.iter().map(|request| &request.conversation)
    }
}

impl ModelServer {
    /// Starts a server on a free port.
    ///
    /// CLIs retry, so the script should decide from the conversation and not count its calls.
    /// Each request has its own thread, so the script may block. If it panics, the request fails
    /// and so does the test, when it drops the server.
    ///
    /// A request that offers no tools is taken for housekeeping, such as naming the session. It
    /// gets a stock answer, and is neither shown to the script nor recorded.
    pub fn start(script: impl Fn(&Conversation) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind a loopback port");
        let address = listener.local_addr().expect("read the bound address");
        let shared = Arc::new(Shared {
            script: Box::new(script),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let server = Self { address, shared: Arc::clone(&shared) };
        thread::spawn(move || accept(&listener, &shared));
        server
    }

    /// `http://127.0.0.1:PORT`, without a final slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every conversation put to the script so far, in order of arrival.
    pub fn conversations(&self) -> Vec<Conversation> {
        self.shared.state().conversations().cloned().collect()
    }

    /// The same conversations, each with its time of arrival.
    pub fn requests(&self) -> Vec<ModelRequest> {
        self.shared.state().requests.clone()
    }

    /// How many requests have been put to the script. Housekeeping is not counted.
    pub fn request_count(&self) -> usize {
        self.shared.state().requests.len()
    }

    /// Returns the first conversation, past or future, that meets `condition`.
    ///
    /// # Panics
    ///
    /// If none has arrived within `timeout`.
    #[track_caller]
    pub fn wait_for(
        &self,
        timeout: Duration,
        condition: impl Fn(&Conversation) -> bool,
    ) -> Conversation {
        let find = |state: &State| state.conversations().find(|it| condition(it)).cloned();
        let (state, _) = (self.shared.changed)
            .wait_timeout_while(self.shared.state(), timeout, |state| find(state).is_none())
            .unwrap_or_else(PoisonError::into_inner);
        let Some(found) = find(&state) else {
            let endings: Vec<_> = state.conversations().map(|it| it.entries.last()).collect();
            panic!("no conversation met the condition in {timeout:?}; they ended with {endings:#?}")
        };
        found
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        self.shared.update(|state| state.stopped = true);
        // Only a connection wakes the thread that is blocked in `accept`.
        let _ = TcpStream::connect(self.address);
        if !thread::panicking() {
            assert!(!self.shared.state().script_panicked, "the model's script panicked");
        }
    }
}

impl fmt::Debug for ModelServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelServer").field("address", &self.address).finish_non_exhaustive()
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for stream in listener.incoming().flatten() {
        if shared.state().stopped {
            return;
        }
        let shared = Arc::clone(shared);
        // Tests kill CLIs in mid-request, so a broken connection is not a failure.
        thread::spawn(move || shared.serve(stream).ok());
    }
}

impl Shared {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = Request::read(&mut BufReader::new(&stream))?;
        self.respond(&request).write(&mut stream)
    }

    fn respond(&self, request: &Request) -> Response {
        let Some(wire) = wire::for_path(&request.path) else {
            return Response::error(404, "not a model endpoint");
        };
        let body = match serde_json::from_slice(&request.body) {
            Ok(body) => body,
            Err(error) => return Response::error(400, &format!("the body is not JSON: {error}")),
        };
        let conversation = wire.parse(&body);
        let tools = &conversation.tools;
        let reply = self.choose_reply(&conversation);
        let needs_call = !matches!(reply, Reply::Say(_) | Reply::Cut(_) | Reply::Filtered(_));
        let stop = match reply {
            Reply::Cut(_) => Stop::OutputLimit,
            Reply::Filtered(_) => Stop::Filter,
            _ => Stop::Done,
        };
        let (text, call) = match reply {
            Reply::Say(text) => match subagent::answer(tools, &text) {
                None => (Some(text), None),
                call => (None, call),
            },
            Reply::Cut(text) | Reply::Filtered(text) => (Some(text), None),
            Reply::Tool(name, arguments) => {
                (None, Some(wire::ToolCall { name, namespace: None, arguments }))
            }
            Reply::Background(command) => (None, shell::call_in_background(tools, &command)),
            Reply::Shell { preamble, command } => (preamble, shell::call(tools, &command)),
            Reply::Mcp { tool, arguments } => (None, wire::mcp::call(tools, &tool, arguments)),
            Reply::Subagent { prompt, background } => {
                (None, subagent::start(tools, &prompt, background))
            }
            Reply::Structured(answer) => (None, wire::structured_output(tools, answer)),
            Reply::WaitForSubagent => (None, subagent::wait(&conversation)),
            Reply::Fail(status) => return Response::error(status, "scripted failure"),
            Reply::Outage(Outage::DroppedInStream) if body["stream"] != false => {
                let text = Some("Half an".into());
                let message =
                    Message { serial: 0, model: conversation.model, text, call: None, stop };
                return wire.render(&message).cut_short();
            }
            Reply::Outage(outage) => return wire.error(outage, &body),
            Reply::Hang => {
                drop(self.changed.wait_while(self.state(), |state| !state.stopped));
                return Response::error(400, "the model server has stopped");
            }
        };
        if needs_call && call.is_none() {
            return Response::error(400, "the script needs a tool that is not offered");
        }
        // Entries only accumulate, so their count gives ids that are unique within a session.
        let serial = conversation.entries.len();
        wire.render(&Message { serial, model: conversation.model, text, call, stop })
    }

    fn choose_reply(&self, conversation: &Conversation) -> Reply {
        if conversation.tools.is_empty() {
            return Reply::say("Scripted session");
        }
        self.update(|state| {
            let conversation = conversation.clone();
            state.requests.push(ModelRequest { arrived: Instant::now(), conversation });
        });
        panic::catch_unwind(AssertUnwindSafe(|| (self.script)(conversation))).unwrap_or_else(|_| {
            self.update(|state| state.script_panicked = true);
            Reply::Fail(400)
        })
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// A failed `wait_for` poisons the lock but leaves the state whole.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
