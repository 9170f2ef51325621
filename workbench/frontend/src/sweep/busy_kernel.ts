/** A way to a kernel that is running a cell: a widget's own messages wait until that cell has ended. */

/** The part of JupyterLab's kernel connection that we use. */
interface Kernel {
  readonly clientId: string;
  readonly username: string;
  readonly supportsSubshells?: boolean;
  requestCreateSubshell(content: object): { done: Promise<{ content: { subshell_id: string } }> };
  requestDeleteSubshell(content: { subshell_id: string }): unknown;
  sendShellMessage(message: object, expectReply: boolean): { done: Promise<unknown> };
  interrupt(): Promise<void>;
}

/**
 * Open and close a comm to `target` on a subshell, which runs beside the cell. The widget's own comm will not do, since
 * ipykernel routes its messages to the shell that last wrote to it. A kernel without subshells is interrupted instead.
 * That comes second, since it also reaches child processes such as a local cluster's workers.
 */
export async function knockOrInterrupt(model: object, target: string): Promise<void> {
  const kernel = (model as { widget_manager?: { kernel?: Kernel | null } }).widget_manager?.kernel;
  if (!kernel) throw new Error("this host does not share its kernel");
  if (!kernel.supportsSubshells) return kernel.interrupt();
  const { subshell_id } = (await kernel.requestCreateSubshell({}).done).content;
  const send = (msg_type: string, more: object) => {
    const header = {
      msg_id: `${subshell_id}-${msg_type}`,
      msg_type,
      session: kernel.clientId,
      username: kernel.username,
      date: new Date().toISOString(),
      version: "5.3",
      subshell_id,
    };
    const content = { comm_id: subshell_id, data: {}, ...more };
    const message = { channel: "shell", header, parent_header: {}, metadata: {}, content, buffers: [] };
    return kernel.sendShellMessage(message, false).done;
  };
  await send("comm_open", { target_name: target });
  await send("comm_close", {});
  kernel.requestDeleteSubshell({ subshell_id });
}
