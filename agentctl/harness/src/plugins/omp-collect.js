// @ts-check
// Gives an automatic turn that has no shell one tool, which collects the turn's children.
import { execFile } from "node:child_process";

const PROGRAM = "agentctl";

/**
 * @param {string} _id
 * @param {{ready?: boolean}} input
 * @param {AbortSignal} [signal]
 * @returns {Promise<{content: {type: "text", text: string}[]}>}
 */
function collect(_id, { ready }, signal) {
  const args = ["await", "--children", "--output", "brief", ...(ready ? ["--ready"] : [])];
  return new Promise((resolve) => {
    // The exit status is not 0 if a child has failed, and the text says so itself.
    execFile(PROGRAM, args, { signal }, (error, stdout) =>
      resolve({ content: [{ type: "text", text: stdout || String(error) }] }),
    );
  });
}

/** @param {{registerTool(tool: object): void}} omp */
export default function (omp) {
  omp.registerTool({
    name: "agentctl_await",
    label: "Collect",
    description: "Wait for your background work, and show its results. ready: do not wait.",
    parameters: { type: "object", properties: { ready: { type: "boolean" } } },
    approval: "read",
    loadMode: "essential",
    execute: collect,
  });
}
