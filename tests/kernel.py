"""An IPython kernel that receives execute requests in the form that JupyterLab sends."""

import pytest


class NotebookKernel:
    def __init__(self, directory):
        pytest.importorskip("ipykernel")
        from jupyter_client.manager import start_new_kernel

        self.manager, self.client = start_new_kernel(kernel_name="python3", cwd=directory)

    def shut_down(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def execute(self, code, cell_id=None, deleted_cells=(), *, allow_stdin=True):
        """Return the outputs of `code`: text by stream name, and results by media type.

        Without `cell_id` the request has no metadata. nbclient also disables `allow_stdin`.
        """
        content = {"code": code, "silent": False, "allow_stdin": allow_stdin}
        metadata = {"cellId": cell_id, "deletedCells": list(deleted_cells), "recordTiming": False}
        request = self.client.session.msg(
            "execute_request", content, metadata=metadata if cell_id else {}
        )
        self.client.shell_channel.send(request)
        outputs = {}
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            content = message["content"]
            if content.get("execution_state") == "idle":
                break
            if message["msg_type"] == "stream":
                outputs[content["name"]] = outputs.get(content["name"], "") + content["text"]
            outputs.update(content.get("data", {}))
        reply = self.client.get_shell_msg(timeout=120)["content"]
        assert reply["status"] == "ok", reply
        return outputs
