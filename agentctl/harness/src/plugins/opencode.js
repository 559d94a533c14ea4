// @ts-check
import { callHook, describeShell, isLaunch, WAKES } from "./call-hook.js";

/**
 * What the guard needs from OpenCode, in either of its versions.
 * @typedef {object} Host
 * @property {string} directory
 * @property {(session: string) => Promise<string | undefined>} parentOf
 * @property {(session: string, text: string) => Promise<unknown>} prompt
 * @property {(session: string, text: string) => Promise<unknown>} wake
 * @property {(message: string) => unknown} warn
 */

/** @param {Host} host */
function guardOn(host) {
  /** @type {Map<string, {text: string, namesChildren?: boolean}>} What the start hook has told each session. */
  const briefings = new Map();
  /** @type {Map<string, string>} What each session's present turn is told, in place of a lost wake. */
  const news = new Map();
  /** @type {Set<string>} The sessions whose present turn is the guard's doing. */
  const reminded = new Set();

  /**
   * @param {"stop" | "session-start" | "prompt" | "wake"} hook
   * @param {string} session_id
   * @param {{source?: "startup", stop_hook_active?: boolean}} details
   */
  async function ask(hook, session_id, details) {
    const answer = await callHook(hook, "opencode", { session_id, cwd: host.directory, ...details });
    if (answer.systemMessage) host.warn(answer.systemMessage);
    return answer;
  }

  /** @type {(session: string) => Promise<string>} The main conversation, above any subagents. */
  const rootOf = async (session) => {
    const parent = await host.parentOf(session);
    return parent ? rootOf(parent) : session;
  };

  /** @param {string} session */
  async function wakeLater(session) {
    const { wake } = await ask("wake", session, {});
    if (!wake) return;
    news.set(session, news.get(session) ?? "");
    await host.wake(session, wake);
  }

  return {
    rootOf,

    /**
     * Tells agentctl's MCP server whose call this is, and what its shell is like.
     * @param {string} tool
     * @param {string} session
     * @param {Record<string, unknown>} args
     * @param {() => Promise<Record<string, string | undefined>>} shellVariables
     */
    async nameCaller(tool, session, args, shellVariables) {
      if (!tool.startsWith("agentctl_")) return;
      Object.assign(args, { session: await rootOf(session), subagent: session });
      if (isLaunch(tool, args)) Object.assign(args, await describeShell("opencode", host.directory, await shellVariables()));
    },

    /** @param {string} session */
    async briefing(session) {
      const isBriefed = briefings.has(session);
      if (!isBriefed || (WAKES && !news.has(session))) {
        const isSubagent = await host.parentOf(session);
        const answer = await ask(isBriefed ? "prompt" : "session-start", session, isSubagent ? {} : { source: "startup" });
        const text = answer.hookSpecificOutput?.additionalContext ?? "";
        if (!isBriefed) briefings.set(session, { text, namesChildren: answer.namesChildren });
        news.set(session, isBriefed ? text : "");
      }
      return `${briefings.get(session)?.text ?? ""}${news.get(session) ?? ""}`;
    },

    /** @param {string} session */
    compacted(session) {
      briefings.delete(session);
    },

    /**
     * @param {string} session
     * @param {boolean} mayGoOn Not after a failure or an interruption.
     */
    async turnEnded(session, mayGoOn) {
      const wasReminded = reminded.delete(session);
      // A list of children goes out of date. Anything else stays, to keep the prompt cacheable.
      if (briefings.get(session)?.namesChildren) briefings.delete(session);
      news.delete(session);
      // Nobody would read what a subagent says after it has returned.
      if (!mayGoOn || (await host.parentOf(session))) return;
      if (WAKES) wakeLater(session).catch((error) => host.warn(`agentctl: ${error}`));
      const { reason, startAgain } = await ask("stop", session, { stop_hook_active: wasReminded });
      if (startAgain) briefings.delete(session);
      if (!reason) return;
      reminded.add(session);
      await host.prompt(session, reason);
    },
  };
}

/**
 * The parts of OpenCode 1's plugin API that are used here.
 * @typedef {object} ClientV1
 * @property {{
 *   get(request: {path: {id: string}}): Promise<{data?: {parentID?: string}}>,
 *   promptAsync(request: {path: {id: string}, body: object}): Promise<unknown>,
 * }} session
 * @property {{create(request: {body: {command: string, cwd: string}}): Promise<unknown>}} pty
 * @property {{showToast(request: {body: object}): Promise<unknown>}} tui
 */

/** @param {{client: ClientV1, directory: string}} plugin */
async function server({ client, directory }) {
  /** @type {Map<string, {agent?: string, model?: object}>} Who answers each session's user. */
  const answerers = new Map();
  /** @type {Set<string>} */
  const failed = new Set();
  /** @type {Host} */
  const host = {
    directory,
    parentOf: async (id) => (await client.session.get({ path: { id } })).data?.parentID,
    // Without the agent, a session in plan mode would go on with the right to edit.
    prompt: (id, text) =>
      client.session.promptAsync({
        path: { id },
        body: { ...answerers.get(id), parts: [{ type: "text", text }] },
      }),
    wake: (id, text) => host.prompt(id, text),
    warn: (message) => client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {}),
  };
  const guard = guardOn(host);
  /** @type {Record<string, string>} What all plugins together added to the latest command's variables. */
  let addedVariables = {};

  /** OpenCode asks its plugins for variables only as it starts a process, so we have it start `true`. */
  async function shellVariables() {
    await client.pty.create({ body: { command: "true", cwd: directory } }).catch(() => {});
    return { ...process.env, ...addedVariables };
  }

  return {
    /** @type {(input: {sessionID?: string}, output: {env: Record<string, string>}) => Promise<void>} */
    "shell.env": async ({ sessionID }, { env }) => {
      addedVariables = env;
      if (!sessionID) return;
      env.OPENCODE_SESSION_ID = await guard.rootOf(sessionID);
      env.AGENTCTL_CALLER_SUBAGENT_ID = env.OPENCODE_SESSION_ID === sessionID ? "" : sessionID;
    },

    /** @type {(input: {tool: string, sessionID: string}, output: {args: Record<string, unknown>}) => Promise<void>} */
    "tool.execute.before": ({ tool, sessionID }, { args }) => guard.nameCaller(tool, sessionID, args, shellVariables),

    /** @type {(input: {sessionID: string}, output: {message: {agent?: string, model?: object}}) => Promise<void>} */
    "chat.message": async ({ sessionID }, { message: { agent, model } }) => {
      answerers.set(sessionID, { agent, model });
      failed.delete(sessionID);
    },

    /** @type {(input: {sessionID?: string}, output: {system: string[]}) => Promise<void>} */
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const briefing = sessionID && (await guard.briefing(sessionID));
      if (briefing) system.push(briefing);
    },

    /** @type {(input: {event: {type: string, properties: {sessionID: string}}}) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      if (type === "session.error") failed.add(properties.sessionID);
      if (type === "session.compacted") guard.compacted(properties.sessionID);
      if (type !== "session.idle") return;
      // `opencode run` exits now, which would waste the one reminder that each child has.
      const mayGoOn = !failed.has(properties.sessionID) && process.argv[2] !== "run";
      await guard.turnEnded(properties.sessionID, mayGoOn).catch((error) => host.warn(`agentctl: ${error}`));
    },
  };
}

/**
 * The parts of OpenCode 2's plugin API that are used here.
 * @typedef {object} ContextV2
 * @property {{directory: string}} location
 * @property {{subscribe(options: {signal: AbortSignal}): AsyncIterable<{type: string, data: {sessionID: string}}>}} event
 * @property {{
 *   get(request: {sessionID: string}): Promise<{parentID?: string}>,
 *   prompt(request: {sessionID: string, text: string}): Promise<unknown>,
 *   synthetic(request: {sessionID: string, text: string, description: string}): Promise<unknown>,
 *   hook(name: "context", change: (request: {sessionID: string, system: object[]}) => Promise<void>): Promise<unknown>,
 * }} session
 * @property {{hook(name: "create.before", change: (command: {command: string, env: Record<string, string>}) => void): Promise<unknown>}} shell
 * @property {{
 *   hook(name: "execute.before", change: (call: ToolCallV2) => Promise<void>): Promise<unknown>,
 *   list(): Promise<{name: string, execute(input: object, context: object): Promise<unknown>}[]>,
 * }} tool
 *
 * @typedef {{tool: string, sessionID: string, input: Record<string, unknown>}} ToolCallV2
 */

/** @param {ContextV2} context */
async function setup({ event, location, session, shell, tool }) {
  /** @type {Host} */
  const host = {
    directory: location.directory,
    parentOf: async (sessionID) => (await session.get({ sessionID })).parentID,
    prompt: (sessionID, text) => session.prompt({ sessionID, text }),
    wake: (sessionID, text) => session.synthetic({ sessionID, text, description: "agentctl: work is ready to collect" }),
    // A plugin runs in OpenCode's server, which has no screen.
    warn: (message) => console.error(message),
  };
  const guard = guardOn(host);
  /** @type {Set<string>} Each directory has its own copy of the plugin, and all hear all events. */
  const ours = new Set();
  /** @type {Map<string, string>} The subagents that are at work, each with its main conversation. */
  const subagents = new Map();

  /** @type {Map<string, Record<string, string>>} The variables of each command that `shellVariables` is running. */
  const probes = new Map();

  // This hook is not told whose command it is. agentctl looks the command's own session up.
  await shell.hook("create.before", ({ command, env }) => {
    env.AGENTCTL_SUBAGENT_SESSIONS = [...subagents].map((pair) => pair.join("=")).join(" ");
    if (probes.has(command)) probes.set(command, env);
  });

  /**
   * Each session has the variables of the client that opened it, and a plugin sees them only as a
   * command starts. So we give the session's shell a command that is only a comment.
   * @param {ToolCallV2} call
   */
  async function shellVariables(call) {
    const command = `# agentctl ${crypto.randomUUID()}`;
    probes.set(command, /** @type {Record<string, string>} */ (process.env));
    try {
      const shellTool = (await tool.list()).find(({ name }) => name === "shell");
      await shellTool?.execute({ command }, { ...call, progress: async () => {} });
    } catch (error) {
      host.warn(`agentctl could not see the session's variables: ${error}`);
    }
    const variables = probes.get(command) ?? process.env;
    probes.delete(command);
    return variables;
  }

  await tool.hook("execute.before", (call) =>
    guard.nameCaller(call.tool, call.sessionID, call.input, () => shellVariables(call)),
  );

  await session.hook("context", async ({ sessionID, system }) => {
    ours.add(sessionID);
    const root = await guard.rootOf(sessionID).catch(() => sessionID);
    if (root !== sessionID) subagents.set(sessionID, root);
    const text = await guard.briefing(sessionID);
    if (text) system.push({ type: "text", text });
  });

  const unloaded = new AbortController();
  async function listen() {
    for await (const { type, data } of event.subscribe({ signal: unloaded.signal })) {
      if (unloaded.signal.aborted) return;
      if (!type.startsWith("session.") || !ours.has(data.sessionID)) continue;
      if (type === "session.compaction.ended") guard.compacted(data.sessionID);
      const [, ending] = type.match(/^session\.execution\.(succeeded|failed|interrupted)$/) ?? [];
      if (!ending) continue;
      subagents.delete(data.sessionID);
      await guard.turnEnded(data.sessionID, ending === "succeeded").catch(host.warn);
    }
  }
  listen().catch(host.warn);
  return () => unloaded.abort();
}

export default { id: "agentctl", server, setup };
