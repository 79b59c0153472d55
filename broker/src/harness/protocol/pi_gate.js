// pi has no permission prompts. Scout loads this extension, which asks before any tool that can
// change something. The marker in the title tells these requests from other extensions' dialogs.
const READING_TOOLS = new Set(["read", "grep", "find", "ls"]);

export default function gate(pi) {
  pi.on("tool_call", async ({ toolName, input }, { ui }) => {
    if (READING_TOOLS.has(toolName)) return undefined;
    if (await ui.confirm(`scout-gate:${toolName}`, JSON.stringify(input))) return undefined;
    return { block: true, reason: "The user did not allow this. Do not try it another way." };
  });
}
