"""Waits until so many nodes have joined a new cluster: python -m cluster.submission.gathering ADDRESS NODES"""

import logging
import sys
import time

import ray

from cluster.runtime.capacity import alive_nodes

if __name__ == "__main__":
    address, wanted = sys.argv[1], int(sys.argv[2])
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    while len(alive_nodes()) < wanted:
        time.sleep(0.5)
