"""Beam's pool of external workers, on loopback: python -m beam_pipeline.launch.worker_pool --service_port=PORT"""

import sys

from apache_beam.runners.worker import worker_pool_main

from beam_pipeline.launch.loopback import on_loopback

if __name__ == "__main__":
    with on_loopback:
        worker_pool_main.main(sys.argv[1:])
