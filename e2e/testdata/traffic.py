"""Another job's traffic, over one TCP connection: `traffic.py` receives, and `traffic.py HOST MBIT` sends to it."""
import socket
import sys
import time

PORT, CHUNK = 5201, 1 << 16

if len(sys.argv) == 1:
    peer, _ = socket.create_server(("", PORT)).accept()
    while peer.recv(1 << 20):
        pass
    sys.exit()

while (peer := socket.socket()).connect_ex((sys.argv[1], PORT)) != 0:
    time.sleep(0.02)
due = time.monotonic()
while True:
    peer.sendall(bytes(CHUNK))
    due += CHUNK * 8 / (float(sys.argv[2]) * 1e6)
    time.sleep(max(due - time.monotonic(), 0))
