// @ts-check
// Written by `agentctl setup`. Delete this line to keep your own edits.
import { execFile } from "node:child_process";

const PROGRAM = "agentctl";
/** Whether to wake an idle session when its work ends. */
export const WAKES = true;
const PATIENCE_MS = 20_000;

/**
 * @typedef {object} Answer
 * @property {"block"} [decision]
 * @property {string} [reason]
 * @property {{additionalContext: string}} [hookSpecificOutput]
 * @property {string} [systemMessage] A warning for the person.
 * @property {boolean} [exportSession]
 * @property {boolean} [namesChildren] The context will go out of date.
 * @property {boolean} [startAgain] Nobody would see a reminder now, so the next prompt needs the start hook.
 * @property {string} [wake] The message with which to wake the session.
 */

/** @typedef {"stop" | "session-start" | "prompt" | "wake"} Hook */

/**
 * @typedef {object} Payload
 * @property {string} session_id
 * @property {string} [cwd]
 * @property {"startup" | "clear" | "fork"} [source] Only if a person has turned to the session.
 * @property {boolean} [stop_hook_active]
 */

/**
 * Never rejects: a guard that cannot run must not break the session.
 *
 * `wake` answers only once there is something to collect. It exits by itself when the session ends.
 * @param {Hook} hook
 * @param {string} provider
 * @param {Payload} payload
 * @returns {Promise<Answer>}
 */
export async function callHook(hook, provider, payload) {
  try {
    /** @type {string} */
    const answer = await new Promise((resolve, reject) => {
      const args = ["hook", hook, "--provider", provider];
      const timeout = hook === "wake" ? 0 : PATIENCE_MS;
      const child = execFile(PROGRAM, args, { timeout }, (error, stdout) =>
        error ? reject(error) : resolve(stdout),
      );
      child.stdin?.on("error", () => {}).end(JSON.stringify(payload));
    });
    return JSON.parse(answer || "{}");
  } catch (error) {
    return { systemMessage: `agentctl's guard did not run (${error}). Run \`agentctl setup\` again` };
  }
}

/** The command that keeps its variables in memory for the MCP server, and prints a ticket for them. */
export const HOLD_VARIABLES = [PROGRAM, "__hold-variables"];

/**
 * Whether this call of an MCP tool launches work, or may run a check as `apply` does.
 * @param {string} tool
 * @param {object} args
 */
export function isLaunch(tool, args) {
  return "argv" in args || "prompt" in args || tool.endsWith("_apply");
}

/**
 * The arguments that tell the MCP server where a launch starts, and with which variables.
 * @param {string} directory
 * @param {string} printed The output of `HOLD_VARIABLES`. If it has no ticket, the server refuses the launch.
 */
export function shellArguments(directory, printed) {
  return { shell_directory: directory, shell_ticket: printed.match(/^\d+-[0-9a-f]+$/m)?.[0] ?? "none" };
}

/**
 * Never rejects.
 * @param {string} provider
 * @param {string} cwd
 * @param {Record<string, string | undefined>} env
 * @returns {Promise<object>} The `shellArguments` for this directory and these variables.
 */
export function describeShell(provider, cwd, env) {
  const [program, ...args] = HOLD_VARIABLES;
  return new Promise((resolve) => {
    execFile(program, [...args, provider], { cwd, env, timeout: PATIENCE_MS }, (_, printed) =>
      resolve(shellArguments(cwd, printed)),
    );
  }).catch(() => shellArguments(cwd, ""));
}
