"""Flower's SuperLink, and one run that sends the coordinator's requests. Runs in Flower's environment.

Each line of input is a JSON list of the sites' keys, their requests and a timeout. The answer is one line
with the replies that came in time.

`flower-superlink` serves its Control API, which enrols nodes and starts runs, on the sites' port and
to anyone. So this serves the same application itself, with only the Fleet API on that port.
"""

import json
import secrets
import socket
import sys
import threading
import time
import traceback
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import uvicorn
from flwr.app import Array, ArrayRecord, Message, RecordDict
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.common.serde import run_from_proto
from flwr.proto.control_pb2 import RegisterNodeRequest, StartRunRequest, UnregisterNodeRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest
from flwr.supercore.auth.typing import AccountInfo
from flwr.supercore.constant import TaskType
from flwr.supercore.error import FlowerError
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid
from flwr.superlink.main import create_app
from flwr.superlink.servicer.control import control_handlers
from flwr.superlink.servicer.runtime.runtime_handlers import acquire_task
from starlette.responses import Response

MAX_REQUEST_BYTES = 6_000_000  # Flower sends arrays in parts of 5 MiB, and reads a request before its key.
OPERATOR = AccountInfo(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME)
# A run needs a bundle. This one is empty, since each end runs only the Cila that is installed there.
BUNDLE = b"""
project = {name = "cila", version = "1.0.0"}
tool.flwr.app = {publisher = "cila", components = {serverapp = "unused:app", clientapp = "unused:app"}}
"""


def serve(app: Any, prefix: str, listener: socket.socket, pem: str | None = None) -> None:
    """Serve the part of `app` under `prefix`, on a thread."""

    async def part(scope: dict[str, Any], receive: Any, send: Any) -> None:
        headers = dict(scope["headers"])
        if not scope["path"].startswith(prefix):
            await Response(status_code=404)(scope, receive, send)
        elif b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES:
            await Response(status_code=413)(scope, receive, send)
        else:
            await app(scope, receive, send)

    config = uvicorn.Config(part, ssl_certfile=pem, lifespan="off", ws="none", log_level="error")
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()


def start_run(state: Any, runtime_port: int) -> Any:
    """A run's grid. This process is its executor, as in Flower's `--isolation process`."""
    bundle = Fab(content=build_fab_from_files({"pyproject.toml": BUNDLE})[0])
    control_handlers.start_run(StartRunRequest(fab=bundle), OPERATOR, state, None)
    token = acquire_task(AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP]), state).token
    grid = HttpGrid(f"127.0.0.1:{runtime_port}", insecure=True, token=token)
    HeartbeatSender(make_task_heartbeat_fn_http(grid._runtime_client)).start()
    task = grid._runtime_client.PullTaskInput(PullTaskInputRequest())
    TaskIdentity.task_id, TaskIdentity.run_id = task.task_id, task.run.run_id
    TaskIdentity.node_id = task.context.node_id
    grid.set_run(run_from_proto(task.run))
    return grid


def admit(keys: set[str], nodes: dict[str, int], state: Any) -> None:
    """Register and unregister nodes until `nodes`, which maps public keys to node ids, has just `keys`."""
    for key in nodes.keys() - keys:
        control_handlers.unregister_node(UnregisterNodeRequest(node_id=nodes.pop(key)), OPERATOR, state)
    for key in keys - nodes.keys():
        with suppress(FlowerError):  # The key was revoked before. Flower logs that.
            request = RegisterNodeRequest(public_key=key.encode())
            nodes[key] = control_handlers.register_node(request, OPERATOR, state).node_id


def exchange(grid: Any, requests: dict[int, bytes], patience_s: float) -> dict[int, bytes]:
    """The replies of the nodes that are online, stay so, and answer in time."""
    messages = []
    for node in requests.keys() & set(grid.get_node_ids()):
        content = RecordDict({"cila": ArrayRecord({"data": Array("", (), "bytes", requests[node])})})
        messages.append(Message(content, node, "query", ttl=patience_s + 60))
    waiting = dict(zip(grid.push_messages(messages), messages, strict=True))
    replies, deadline = {}, time.monotonic() + patience_s
    while waiting and time.monotonic() < deadline:
        time.sleep(0.3)
        for name in list(waiting):
            try:
                for reply in grid.pull_messages([name]):
                    node = waiting.pop(name).metadata.dst_node_id
                    if reply.has_content():
                        replies[node] = reply.content["cila"]["data"].data
            except Exception:  # One node's bad reply must not lose the others' replies.
                traceback.print_exc()
                waiting.pop(name, None)
    return replies


def main(listener: int, pem: str) -> None:
    app, runtime = create_app(), socket.create_server(("127.0.0.1", 0))
    app.state.enable_supernode_auth, app.state.superexec_auth_secret = True, secrets.token_bytes(32)
    serve(app, "/v1/runtime/", runtime)
    state = app.state.linkstate_factory.state()
    grid = start_run(state, runtime.getsockname()[1])
    nodes: dict[str, int] = {}
    for index, line in enumerate(sys.stdin):
        keys, asked, patience_s = json.loads(line)
        admit(set(keys.values()), nodes, state)
        if index == 0:  # Only now are the sites' keys known. Any earlier, a site would be turned away.
            serve(app, "/v1/fleet/", socket.socket(fileno=listener), pem)
        names = {nodes[key]: name for name, key in keys.items() if key in nodes}
        requests = {node: b64decode(asked[name]) for node, name in names.items() if name in asked}
        replies = exchange(grid, requests, patience_s)
        print(json.dumps({names[node]: b64encode(it).decode() for node, it in replies.items()}), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
