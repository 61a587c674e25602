"""A fake dsh. Usage: host.py RECORD SCRIPT PLAN [ARGUMENT...]

PLAN has one letter per launch: f fails, u starts, r starts and writes a later restart's script.
"""
import os
import sys

record, script, plan = sys.argv[1:4]
launch = 0
while os.path.exists(f"{record}.{launch}"):
    launch += 1


def is_open(descriptor):
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


umask = os.umask(0)
extra_descriptors = sum(map(is_open, range(3, 256)))
arguments = [os.fsencode(argument) for argument in sys.argv[4:]]
numbers = [b"%d" % number for number in (os.getpid(), umask, extra_descriptors, len(arguments))]
variables = [name + b"=" + value for name, value in os.environb.items() if name != b"__CF_USER_TEXT_ENCODING"]
with open(f"{record}.{launch}", "wb") as file:
    file.write(b"\0".join([os.getcwdb(), *numbers, *arguments, *variables]))

print(f"output {launch}")
print(f"error {launch}", file=sys.stderr)
if plan[launch] == "f":
    sys.exit(7)
os.remove(script)
if plan[launch] == "r":
    with open(script, "w") as file:
        file.write("# dsh-watch wake script, boot 99999999\n")
