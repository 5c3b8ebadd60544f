"""The program as users run it."""

import subprocess
import sys
import time

import psutil

COMMAND = [sys.executable, "-m", "effprobe"]


def run(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)


def git(*words, **options):
    command = ["git", "-c", "user.name=effprobe", "-c", "user.email=effprobe@localhost", *words]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def killed_when(condition, *words, **options):
    """kill -9, after which no process of the run may stay."""
    with psutil.Popen([*COMMAND, *map(str, words)], stderr=subprocess.PIPE, **options) as process:
        while not condition():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        children = process.children(recursive=True)
        process.kill()
    _, alive = psutil.wait_procs(children, timeout=10)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
