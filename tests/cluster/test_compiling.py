import subprocess
import sys

SCRIPT = """
from alignflow.kernels.jit import kernel, on_compile

@kernel
def double(number):
    return 2 * number

print("ready", flush=True)
input()
with on_compile(lambda: print("compiling")):
    print(double(21))
"""


def test_processes_that_start_together_compile_once_between_them(tmp_path):
    (script := tmp_path / "doubling.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    processes = [subprocess.Popen([sys.executable, script], **pipes) for _ in range(2)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 2
    for process in processes:
        process.stdin.write("\n")
    assert sorted(process.communicate()[0] for process in processes) == ["42\n", "compiling\n42\n"]
