// @ts-check
import { callHook, HOLD_VARIABLES, isLaunch, shellArguments, WAKES } from "./call-hook.js";
import { dirname } from "node:path";

/**
 * The parts of OMP's extension API that are used here.
 * @typedef {object} Context
 * @property {string} cwd
 * @property {boolean} hasUI False in a headless run, and in a subagent.
 * @property {{getSessionId(): string, getSessionFile(): string | undefined}} sessionManager
 * @property {{notify(message: string, level: "warning"): void}} ui
 *
 * @typedef {object} Events
 * @property {object} before_agent_start
 * @property {object} session_start
 * @property {object} session_compact
 * @property {object} session_branch
 * @property {{reason: "new" | "resume" | "fork"}} session_switch
 * @property {{toolName: string, input: {command?: string}}} tool_call
 * @property {{stop_hook_active: boolean, last_assistant_message?: {stopReason?: string}}} session_stop
 *
 * @typedef {object} Omp
 * @property {<E extends keyof Events>(event: E, handler: (event: Events[E], context: Context) => unknown) => void} on
 * @property {(message: object, how: {deliverAs: "aside", triggerTurn: true}) => void} sendMessage
 * @property {{settings: object, BashTool: new (session: object) => ShellTool}} pi
 *
 * @typedef {{execute(id: string, input: {command: string}): Promise<{content: {text?: string}[]}>}} ShellTool
 */

/** @type {Map<string, string>} The main conversation of each session file that this process has used. */
const roots = new Map();

/**
 * A subagent is a session of its own, whose file is in a directory named after its parent's file.
 * @param {Context} context
 */
function rootOf({ sessionManager }) {
  const [id, file] = [sessionManager.getSessionId(), sessionManager.getSessionFile()];
  if (!file) return id;
  const root = roots.get(`${dirname(file)}.jsonl`) ?? id;
  roots.set(file, root);
  return root;
}

/** @typedef {{session?: string, subagent?: string}} Caller */

/** @param {string} word */
function quote(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/**
 * Has the session's own shell hand its variables over. Unlike OMP itself, that shell has what direnv
 * and earlier commands have exported, and lacks what is in the project's `.env`.
 * @param {Omp} omp
 * @param {Context} context
 */
async function describeSessionShell({ pi }, { cwd, sessionManager, ui }) {
  const session = {
    cwd,
    settings: pi.settings,
    getSessionId: () => sessionManager.getSessionId(),
    getSessionFile: () => sessionManager.getSessionFile(),
  };
  // The substitution waits for the ticket, which is printed after the command has detached.
  const command = `echo "$(${[...HOLD_VARIABLES, "omp"].map(quote).join(" ")})"`;
  try {
    const { content } = await new pi.BashTool(session).execute("agentctl", { command });
    return shellArguments(cwd, content.map(({ text }) => text).join("\n"));
  } catch (error) {
    ui.notify(`agentctl could not ask the session's shell for its variables: ${error}`, "warning");
    return shellArguments(cwd, "");
  }
}

/** What `withCaller` puts first. A model sees it in its earlier commands, and may copy it. */
const CALLER_EXPORTS = /^(export( AGENTCTL_CALLER_\w+='[^']*')+; *)+/;

/**
 * Names the caller in the command's own text, because OMP's shell tool takes no variables from
 * 18.2.7 on. The command stays a statement of its own, so that the user's deny rules still match it.
 * @param {string} command
 * @param {Caller} caller
 */
function withCaller(command, { session, subagent }) {
  const variables = { PROVIDER: session && "omp", NATIVE_SESSION_ID: session, SUBAGENT_ID: subagent };
  const assignments = Object.entries(variables).flatMap(([name, value]) =>
    value ? [`AGENTCTL_CALLER_${name}=${quote(value)}`] : [],
  );
  return `export ${assignments.join(" ")}; ${command.replace(CALLER_EXPORTS, "")}`;
}

/** @param {Omp} omp */
export default function guard(omp) {
  /** The session that has been told about its children since it was last compacted. */
  let briefed = "";
  let exportSession = false;
  /** Whether the present turn began with a wake, which has said all that a prompt's hook would. */
  let isWoken = false;

  /**
   * @param {"stop" | "session-start" | "prompt" | "wake"} hook
   * @param {Context} context
   * @param {{source?: "startup" | "clear" | "fork", stop_hook_active?: boolean}} details
   */
  async function ask(hook, context, details) {
    const session_id = context.sessionManager.getSessionId();
    const answer = await callHook(hook, "omp", { session_id, cwd: context.cwd, ...details });
    if (answer.systemMessage) context.ui.notify(answer.systemMessage, "warning");
    return answer;
  }

  /**
   * Returns at once, because OMP gives a handler 30 s.
   * @param {Context} context
   * @param {{source?: "startup"}} details
   */
  function wakeLater(context, details) {
    if (!WAKES || !context.hasUI) return;
    const session = context.sessionManager.getSessionId();
    const send = (/** @type {{wake?: string}} */ { wake: content }) => {
      // A message goes to whichever session is open now.
      if (!content || session !== context.sessionManager.getSessionId()) return;
      isWoken = true;
      omp.sendMessage({ customType: "agentctl", content, display: true }, { deliverAs: "aside", triggerTurn: true });
    };
    // A wake is a hint, so one that fails must not break the session.
    ask("wake", context, details).then(send).catch(() => {});
  }

  omp.on("before_agent_start", async (_, context) => {
    const isBriefed = briefed === context.sessionManager.getSessionId();
    if (isBriefed && (!WAKES || isWoken)) return;
    briefed = context.sessionManager.getSessionId();
    const answer = await ask(isBriefed ? "prompt" : "session-start", context, context.hasUI ? { source: "startup" } : {});
    if (!isBriefed) exportSession = answer.exportSession ?? false;
    const content = answer.hookSpecificOutput?.additionalContext;
    return content ? { message: { customType: "agentctl", content, display: false } } : undefined;
  });

  /**
   * Hands the children over now. The model hears of them with the next prompt.
   * @param {Context} context
   * @param {"startup" | "clear" | "fork"} source
   */
  async function switched(context, source) {
    if (!context.hasUI) return;
    await ask("session-start", context, { source });
    wakeLater(context, { source: "startup" });
  }

  omp.on("session_start", (_, context) => wakeLater(context, { source: "startup" }));
  omp.on("session_branch", (_, context) => switched(context, "fork"));
  omp.on("session_switch", ({ reason }, context) =>
    switched(context, reason === "new" ? "clear" : reason === "fork" ? "fork" : "startup"),
  );

  omp.on("session_compact", () => {
    briefed = "";
  });

  omp.on("tool_call", async ({ toolName, input }, context) => {
    // This comes first, because the call may be the one that starts a subagent.
    const [root, own] = [rootOf(context), context.sessionManager.getSessionId()];
    /** @type {Caller} */
    const caller = { ...(exportSession && { session: root }), ...(root !== own && { subagent: own }) };
    if (toolName.startsWith("mcp__agentctl_")) {
      const shell = isLaunch(toolName, input) ? await describeSessionShell(omp, context) : {};
      return { input: { ...input, ...caller, ...shell } };
    }
    if (!caller.session && !caller.subagent) return;
    // OMP shows and stores the changed command, so only commands that need it are changed.
    if (toolName !== "bash" || !input.command?.includes("agentctl")) return;
    return { input: { ...input, command: withCaller(input.command, caller) } };
  });

  omp.on("session_stop", async (event, context) => {
    isWoken = false;
    wakeLater(context, {});
    // After a failed turn the model would not get the one reminder that each child has.
    if (["error", "aborted"].includes(event.last_assistant_message?.stopReason ?? "")) return;
    const { decision, reason } = await ask("stop", context, { stop_hook_active: event.stop_hook_active });
    return decision ? { decision, reason } : undefined;
  });
}
