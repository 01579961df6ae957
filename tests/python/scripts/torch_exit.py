"""Ends a script whose PyTorch threads may still be at work."""

import os
import sys


def exit_without_finalizing():
    """Gloo's workers outlive destroy_process_group, and take the GIL to drop their last job, as
    the thread for backward does. If Python is finalizing by then, the process aborts, with or
    without Tenure (pytorch/pytorch#179291).
    """
    sys.stdout.flush()
    os._exit(0)
