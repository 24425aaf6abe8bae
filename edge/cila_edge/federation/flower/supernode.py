"""Flower's SuperNode, and an executor that hands its messages to the site. Runs in Flower's environment.

The arguments are `flower-supernode`'s. Each request goes out as a line of base64, and its reply comes
in as one. Flower's own executor would run whatever code a coordinator sent; this one runs none.
"""

import os
import signal
import sys
import threading
import time
import traceback
from base64 import b64decode, b64encode
from pathlib import Path
from typing import TextIO

from flwr.app import Array, ArrayRecord, Message, RecordDict
from flwr.common.constant import SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.retry import make_simple_http_retry_invoker
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.cli import flower_supernode
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

POLL_S = 0.5
MAX_TASKS = 2000  # A SuperNode keeps every task in memory, so after this many it ends when it is idle.


def option(name: str) -> str:
    return sys.argv[sys.argv.index(name) + 1]


def runtime(interceptor: object) -> RuntimeHttpClient:
    return RuntimeHttpClient.from_server_address(
        f"127.0.0.1:{option('--port')}",
        insecure=True,
        root_certificates=None,
        interceptors=[interceptor],
        retry_invoker=make_simple_http_retry_invoker(),
    )


def answer(token: str, replies: TextIO) -> None:
    with runtime(RuntimeTokenHttpInterceptor(token)) as client:
        (heartbeat := HeartbeatSender(make_task_heartbeat_fn_http(client))).start()
        message, context, _, _ = pull_task_input(client)
        print(b64encode(message.content["cila"]["data"].data).decode(), flush=True)
        if not (line := replies.readline()):
            raise EOFError("The site has ended.")
        content = RecordDict({"cila": ArrayRecord({"data": Array("", (), "bytes", b64decode(line))})})
        push_message(client, Message(content, reply_to=message), context)
        heartbeat.stop()
        push_task_output(client, context, SubStatus.COMPLETED, "")


def execute(replies: TextIO) -> None:
    secret = Path(option("--superexec-auth-secret-file")).read_bytes()
    methods = ["/flwr.proto.Runtime/AcquireTask"]
    client = runtime(SuperExecAuthHttpInterceptor(master_secret=secret, protected_methods=methods))
    wanted = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP])
    answered, idle_s = 0, 0.0
    try:
        while answered < MAX_TASKS or idle_s < 10:
            time.sleep(POLL_S)
            idle_s += POLL_S
            if token := client.AcquireTask(wanted).token:
                answer(token, replies)
                answered, idle_s = answered + 1, 0.0
    except Exception:
        traceback.print_exc()
    os.kill(os.getpid(), signal.SIGTERM)  # The site starts another.


if __name__ == "__main__":
    # A file object of its own, since Python cannot exit while a thread is reading `sys.stdin`.
    threading.Thread(target=execute, args=[os.fdopen(0, closefd=False)], daemon=True).start()
    flower_supernode()
