"""Rebuilds reports/shares-cpu or reports/shares-cuda: figure 2 of the ShuffleNet v2 paper."""

from rebuilding import batch_of_the_paper, device_and_folder

import effprobe

MODELS = ["shufflenet_v1_g3_x1_0", "shufflenet_v2_x1_0", "torchvision:mobilenet_v2"]

device, out = device_and_folder("shares", __doc__)
batch = batch_of_the_paper(device)
print(effprobe.profile(MODELS, device=device, batch=batch, out=out, overwrite=True))
