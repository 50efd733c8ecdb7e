"""Appends its mark to a file, by read-modify-write under the lock. Arguments: connect string, lock path, file, count."""
import sys
import time
from pathlib import Path

from kazoo.client import KazooClient

connect, lock_path, file, count = sys.argv[1:]
client = KazooClient(connect)
client.start()
lock = client.Lock(lock_path, extra_lock_patterns=["-lock-"])
for _ in range(int(count)):
    with lock:
        marks = Path(file).read_text()
        time.sleep(0.001)
        Path(file).write_text(marks + "P")
client.stop()
