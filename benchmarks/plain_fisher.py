"""Fisher potential straight from its formula: a whole network and a full backward pass."""

import torch

from effprobe.models.builtin.residual import Block


def plain_fisher(network, images, labels):
    """Leaves the gradients on the weights."""
    probes = []

    def keep(branch, inputs, output):
        output.retain_grad()
        probes.append(output)
        return output.clone()  # the block adds its shortcut in place

    blocks = (each for each in network.modules() if isinstance(each, Block))
    hooks = [block.branch.register_forward_hook(keep) for block in blocks]
    torch.nn.functional.cross_entropy(network.train()(images), labels).backward()
    for hook in hooks:
        hook.remove()
    channels = (((x.detach() * x.grad).sum((2, 3)) ** 2).sum(0) / (2 * len(x)) for x in probes)
    return float(sum(each.sum() for each in channels))
