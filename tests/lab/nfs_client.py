"""An NFSv4 client on libnfs, since the kernel may have none.

Each line of input is a JSON list of a method of `Client` and its arguments. Each is answered with a line that has
{"ok": RESULT} or {"error": TEXT}.
"""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_uint64, c_void_p

LIBNFS = ctypes.CDLL("libnfs.so.13")
LIBNFS.nfs_init_context.restype = c_void_p
LIBNFS.nfs_get_error.restype = ctypes.c_char_p
PATIENCE_MS = 10_000
# libnfs cannot encode an NFSv4 call of more than 4 KiB.
CHUNK = 2048
TRY_LOCK = 1
# The first fields of struct nfs_stat_64, which has 17.
STAT_FIELDS = ("dev", "ino", "mode", "nlink", "uid", "gid", "rdev", "size")


class NfsError(Exception):
    pass


class Client:
    def __init__(self) -> None:
        self.context = c_void_p()
        self.held = c_void_p()

    def call(self, function: str, *arguments: object) -> int:
        result: int = getattr(LIBNFS, f"nfs_{function}")(self.context, *arguments)
        if result < 0:
            raise NfsError((LIBNFS.nfs_get_error(self.context) or b"").decode(errors="replace"))
        return result

    def mount(self, server: str, path: str, uid: int, gid: int) -> None:
        """Keeps the handle of `hold`, as a kernel does when it connects again."""
        if self.context:
            LIBNFS.nfs_destroy_context(self.context)
        self.context = c_void_p(LIBNFS.nfs_init_context())
        self.call("set_version", 4)
        for setting, value in (("uid", uid), ("gid", gid), ("timeout", PATIENCE_MS), ("autoreconnect", 0)):
            getattr(LIBNFS, f"nfs_set_{setting}")(self.context, value)
        self.call("mount", server.encode(), path.encode())

    def open(self, path: str, flags: int) -> c_void_p:
        file = c_void_p()
        self.call("open2", path.encode(), flags, 0o644, byref(file))
        return file

    def write(self, path: str, text: str) -> None:
        file, data, offset = self.open(path, os.O_WRONLY | os.O_CREAT), text.encode(), 0
        while chunk := data[offset : offset + CHUNK]:
            offset += self.call("pwrite", file, c_uint64(offset), c_uint64(len(chunk)), chunk)
        self.call("close", file)

    def read(self, path: str) -> str:
        file, data, buffer = self.open(path, os.O_RDONLY), b"", ctypes.create_string_buffer(CHUNK)
        while count := self.call("pread", file, c_uint64(len(data)), c_uint64(CHUNK), buffer):
            data += buffer.raw[:count]
        self.call("close", file)
        return data.decode()

    def link(self, target: str, path: str) -> None:
        self.call("symlink", target.encode(), path.encode())

    def hold(self, path: str) -> None:
        self.held = self.open(path, os.O_RDONLY)

    def lock(self, path: str) -> None:
        self.call("lockf", self.open(path, os.O_RDWR), TRY_LOCK, c_uint64(1))

    def stat(self, path: str | None) -> dict[str, int]:
        """Without a path, it asks by the held handle alone."""
        fields = (c_uint64 * 17)()
        if path is None:
            self.call("fstat64", self.held, fields)
        else:
            self.call("stat64", path.encode(), fields)
        return dict(zip(STAT_FIELDS, fields, strict=False))


def main() -> None:
    client = Client()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        method: Callable[..., object] = getattr(client, name)
        try:
            print(json.dumps({"ok": method(*arguments)}), flush=True)
        except NfsError as error:
            print(json.dumps({"error": str(error)}), flush=True)


if __name__ == "__main__":
    main()
