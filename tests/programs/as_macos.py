"""Runs perfkit, and its ranks' supervisors, without what macOS lacks: as_macos.py ARGUMENTS..."""

import ctypes  # noqa: F401  # while the platform is still the true one
import os
import runpy
import sys

ABSENT = ("/proc", "/sys/", "/dev/shm")


def refuse(event, arguments):
    name = str(arguments[0]) if event in ("open", "subprocess.Popen") else ""
    if name.startswith(ABSENT) or name == "ldd" or "/libmpi.so" in name:  # it has no ELF files
        raise FileNotFoundError(2, "No such file or directory", name)


def blind(function):
    return lambda path, *rest, **options: function(
        "/absent" if str(path).startswith(ABSENT) else path, *rest, **options
    )


def become_macos():
    sys.platform = "darwin"
    os.stat, os.access = blind(os.stat), blind(os.access)
    del os.sched_getaffinity, os.sched_setaffinity, os.waitid
    sys.addaudithook(refuse)


if sys.argv[1].endswith("rank.py"):
    become_macos()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
else:
    import pandas  # noqa: F401

    from perfkit.cli import main
    from perfkit.record import rank
    from perfkit.sweep.launch import execute

    start = [sys.executable, "-I", "-S", __file__, rank.__file__]
    execute.supervisor = lambda launch, raw, token: [*start, str(raw)]
    become_macos()
    main()
