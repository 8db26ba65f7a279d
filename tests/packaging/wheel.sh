#!/bin/bash
# Installs the wheel that deploy/wheel made for the Python tests, where there is no checkout, compiler or index.
source "$(dirname "$0")/lib.sh"

cp "$BUILD"/python/wheel/convene-*-manylinux_2_*.whl .
# A newer system's own libraries raise the number.
[[ $(getconf GNU_LIBC_VERSION) != 'glibc 2.36' ]] || ls ./*manylinux_2_34*
"$BUILD/python/venv/bin/python" -m venv venv
PATH=$work/venv/bin pip install --quiet --no-index ./*.whl
PATH=$work/venv/bin python -I - <<'PYTHON'
import os, signal, sys
from importlib.resources import files

import convene

assert convene.__file__.startswith(sys.prefix)
assert files("convene").joinpath("v1/wait_group_pb2_grpc.py").is_file()
group = convene.WaitGroup.create()
group.spawn(lambda: os.kill(os.getpid(), signal.SIGKILL), label="victim")
try:
    group.wait(timeout=60)
except convene.TaskFailed as error:
    sys.exit(error.failures[0].label != "victim")
sys.exit("the death was not reported")
PYTHON
