"""Every experiment, in the order of the report."""

from effprobe.guidelines.align import ALIGN
from effprobe.guidelines.g1_channel_ratio import G1
from effprobe.guidelines.g2_groups import G2
from effprobe.guidelines.g3_fragmentation import G3
from effprobe.guidelines.g4_elementwise import G4

GUIDELINES = {guideline.name: guideline for guideline in (G1, G2, G3, G4, ALIGN)}
