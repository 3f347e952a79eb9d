#!/bin/bash
# Times an all-reduce on two nodes of eight GPUs. Flags after the script's name go to weft-bench:
#     sbatch --nodes 4 all_reduce.sbatch -e 4G
#SBATCH --job-name weft-all-reduce
#SBATCH --nodes 2
#SBATCH --ntasks-per-node 8
#SBATCH --exclusive
#SBATCH --time 15
# Where GPUs are a generic resource, add --gpus-per-node 8. --gpus-per-task would hide a node's GPUs from each other.
set -euo pipefail

# Anyone can guess a job's number, so a secret keeps other users' processes out.
WEFT_TOKEN=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
export WEFT_TOKEN

srun weft-bench all_reduce -b 8 -e 1G -f 4 "$@"
