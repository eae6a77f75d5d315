import os

bind = os.environ.get("SHOP_LISTEN", "127.0.0.1:9090")
workers = 2
threads = 4
preload_app = True
graceful_timeout = 10
control_socket_disable = True
loglevel = "warning"


def when_ready(server):
    print(f"The shop is ready on {bind}", flush=True)
