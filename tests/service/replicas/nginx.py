"""A real nginx on loopback, which sends each gRPC call to the next server in turn."""

import subprocess
from contextlib import contextmanager

from tests.expect import eventually
from tests.ports import free_ports, is_listening

CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  client_body_temp_path tmp;
  fastcgi_temp_path tmp;
  proxy_temp_path tmp;
  scgi_temp_path tmp;
  uwsgi_temp_path tmp;
  log_format upstreams $upstream_addr;
  access_log access.log upstreams;
  upstream replicas {{ {servers} }}
  server {{
    listen 127.0.0.1:{port} http2;
    keepalive_requests 1000000;
    client_max_body_size 0;
    location / {{ grpc_pass grpc://replicas; }}
  }}
}}
"""


@contextmanager
def round_robin(nginx, folder, addresses):
    """Yield the proxy's address. `access.log` in the folder lists where each call went."""
    (port,) = free_ports(1)
    servers = " ".join(f"server {address} max_fails=0;" for address in addresses)
    (folder / "nginx.conf").write_text(CONFIGURATION.format(port=port, servers=servers))
    command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()
