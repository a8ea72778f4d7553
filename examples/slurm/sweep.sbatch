#!/bin/bash
# Runs a sweep on a Ray cluster made of this job's nodes. The arguments go to stepsweep:
#
#   sbatch --nodes=4 --gpus-per-node=8 examples/slurm/sweep.sbatch experiment=paper out=$HOME/runs/paper
#
# Submit it from a shell that has stepsweep on its PATH. Submit the same line again to continue the run.

#SBATCH --job-name=stepsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=24:00:00
# At the limit Slurm ends Ray too, and replies on their way are lost. So this script alone is told earlier.
#SBATCH --signal=B:TERM@60

set -euo pipefail

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 PYTHONUNBUFFERED=1
# Ray's head gets a home of its own below. Model weights stay in yours.
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}

ip=$(getent ahostsv4 "$(hostname)" | awk '!found && !/^127\./ { print $1; found = 1 }')
head=${ip:?"$(hostname) has no address that other nodes can reach"}:6379
scratch=${TMPDIR:-/tmp}/ray-$SLURM_JOB_ID
ray_start=(ray start --block --disable-usage-stats --object-store-memory=1000000000)

# Waits for the process $2 to bring the count of Ray nodes to $1. If it has not in 5 minutes, the job ends.
await_nodes() {
  until (($(grep -c 'Ray runtime started' "$scratch/ray.log") >= $1)); do
    if ((SECONDS > 300)) || ! kill -0 "$2" 2>/dev/null; then cat "$scratch/ray.log" && exit 1; fi
    sleep 1
  done
}
mkdir -p "$scratch" && touch "$scratch/ray.log"
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

# With this file in its home, Ray does not ask cloud metadata services what it runs on.
echo '{}' >"$scratch/ray_bootstrap_config.yaml"
HOME=$scratch "${ray_start[@]}" --head --node-ip-address="$ip" --port=6379 \
  --include-dashboard=false --temp-dir="$scratch" >>"$scratch/ray.log" 2>&1 &
await_nodes 1 $!

if ((others = SLURM_JOB_NUM_NODES - 1)); then
  # Losing one node must not end the others: the sweep hands its work to them.
  srun --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" --cpu-bind=none \
    --kill-on-bad-exit=0 --no-kill --wait=0 "${ray_start[@]}" --address="$head" >>"$scratch/ray.log" 2>&1 &
  await_nodes "$SLURM_JOB_NUM_NODES" $!
fi

stepsweep "$@" ray.address="$head" &
sweep=$!
# One signal is passed on. A second would tell the sweep not to wait for its replies.
trap 'trap "" TERM; kill -TERM $sweep' TERM
# The signal ends the first wait. The second lasts until the sweep has saved its work, and gives its status.
wait $sweep || wait $sweep
