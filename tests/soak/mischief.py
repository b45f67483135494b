"""What goes wrong during a soak. Each function does one round, and leaves things working."""

import random
import time
from contextlib import suppress

import grpc
import psutil

from envwire.v1 import environment_pb2 as pb
from envwire.v1.environment_pb2_grpc import EnvironmentServiceStub


def disturb_connections(proxy):
    proxy.delay = random.choice([0, 0, 0.005, 0.05])
    time.sleep(random.uniform(0.3, 2))
    proxy.losing_replies = random.random() < 0.5
    time.sleep(0.1)
    proxy.cut()
    proxy.delay = 0


def kill_a_sandbox_worker(server):
    time.sleep(random.uniform(0.5, 2))
    workers = psutil.Process(server.pid).children()
    with suppress(psutil.NoSuchProcess, IndexError):
        random.choice([child for worker in workers for child in worker.children()]).kill()


def abandon_sessions(server):
    with grpc.insecure_channel(server.address) as channel:
        for environment in "triage", "git", "code":
            with suppress(grpc.RpcError):
                EnvironmentServiceStub(channel).Reset(pb.ResetRequest(environment=environment))
    time.sleep(1)


def stop_reading(server):
    """Ask for far more than the transport will buffer, and read none of it."""
    items = [{"id": number, "list_environments": {}} for number in range(200)]
    with grpc.insecure_channel(server.address) as channel:
        call = EnvironmentServiceStub(channel).Stream(iter([pb.StreamRequest(items=items)] * 20))
        time.sleep(5)
        call.cancel()


def restart(database):
    database.stop()
    time.sleep(2)
    database.start()
