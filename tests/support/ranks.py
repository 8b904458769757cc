"""For the processes of a test that has several ranks."""

import os
import sys

from torch import distributed


def finish_rank():
    """Leave the group, and end this process with success.

    gloo's threads outlive destroy_process_group() while a mesh is cached. One that frees a tensor
    as the interpreter shuts down aborts the process, so that step is left out.
    """
    distributed.destroy_process_group()
    sys.stdout.flush()
    os._exit(0)
