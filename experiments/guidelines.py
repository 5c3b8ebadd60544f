"""Rebuilds reports/guidelines-cpu or reports/guidelines-cuda, with default settings."""

from rebuilding import device_and_folder

import effprobe

device, out = device_and_folder("guidelines", __doc__)
print(effprobe.guidelines(device=device, out=out, overwrite=True))
