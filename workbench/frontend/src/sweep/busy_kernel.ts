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
 * Hand `content` to the widget through a subshell, which runs beside the cell. A kernel without subshells is
 * interrupted instead. That comes second, since it also reaches child processes such as a local cluster's workers.
 */
export async function sendOrInterrupt(model: object, commId: string, content: object): Promise<void> {
  const kernel = (model as { widget_manager?: { kernel?: Kernel | null } }).widget_manager?.kernel;
  if (!kernel?.supportsSubshells) return kernel?.interrupt();
  const { subshell_id } = (await kernel.requestCreateSubshell({}).done).content;
  const header = {
    msg_id: `${commId}-${subshell_id}`,
    msg_type: "comm_msg",
    session: kernel.clientId,
    username: kernel.username,
    date: new Date().toISOString(),
    version: "5.3",
    subshell_id,
  };
  const body = { comm_id: commId, data: { method: "custom", content } };
  const message = { channel: "shell", header, parent_header: {}, metadata: {}, content: body, buffers: [] };
  await kernel.sendShellMessage(message, false).done;
  kernel.requestDeleteSubshell({ subshell_id });
}
