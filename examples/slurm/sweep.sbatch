#!/bin/bash
# Runs a sweep on a Ray cluster made of this job's nodes. The arguments go to stepsweep:
#
#   sbatch --nodes=4 --gpus-per-node=8 examples/slurm/sweep.sbatch experiment=paper out=$HOME/runs/paper
#
# Submit it from a shell that has stepsweep on its PATH. Near its time limit the job saves its work and requeues
# itself, until the grid is done.

#SBATCH --job-name=stepsweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# At the limit Slurm ends Ray too, and replies on their way are lost. So this script alone is told earlier.
#SBATCH --signal=B:USR1@120

set -euo pipefail

max_requeues=${STEPSWEEP_MAX_REQUEUES:-50}
restarts=${SLURM_RESTART_COUNT:-0}
patience_s=90 # of the warning's 120

RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 PYTHONUNBUFFERED=1
# Ray's head gets a home of its own below. Model weights stay in yours.
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}

ip=$(getent ahostsv4 "$(hostname)" | awk '!found && !/^127\./ { print $1; found = 1 }')
head=${ip:?"$(hostname) has no address that other nodes can reach"}:6379
ray_start=(ray start --block --disable-usage-stats --object-store-memory=1000000000)

# A Unix socket's path holds 107 bytes, and Ray adds up to 68 to this folder's.
temporary=${TMPDIR:-/tmp}
if (($(printf %s "$temporary" | wc -c) > 28)); then temporary=/tmp; fi
# A requeued job keeps its id, and must not find the files of its last turn.
scratch=$(mktemp -d "$temporary/ray-XXXXXX")
touch "$scratch/ray.log"
trap 'trap "" TERM USR1; kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

# Waits for the process $2 to bring the count of Ray nodes to $1. If it has not in 5 minutes, the job ends.
await_nodes() {
  until (($(grep -c 'Ray runtime started' "$scratch/ray.log") >= $1)); do
    if ((SECONDS > 300)) || ! kill -0 "$2" 2>/dev/null; then cat "$scratch/ray.log" && exit 1; fi
    sleep 1
  done
}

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

STEPSWEEP_PROGRESS_FILE=$scratch/progress stepsweep "$@" ray.address="$head" &
sweep=$! warned_at='' cancelled=''
# Slurm may have sent the sweep a TERM of its own, and after a second it would not wait for its replies.
stop_gently() { kill -USR1 $sweep 2>/dev/null || true; }
trap 'warned_at=${warned_at:-$SECONDS}; stop_gently' USR1
# This is scancel, or else a preemption, after which Slurm itself requeues the job.
trap 'cancelled=yes; stop_gently' TERM

while kill -0 $sweep 2>/dev/null; do
  # A large run can take longer to merge its files than the job has left. The next turn does that.
  if [[ $warned_at ]] && ((SECONDS - warned_at > patience_s)); then kill -KILL $sweep || true; fi
  sleep 1 || true
done
status=0
wait $sweep || status=$?

if [[ $warned_at && ! $cancelled ]] && ((status)); then
  if [[ ! -e $scratch/progress ]]; then
    echo "Not requeued: this turn stored no result. It may need a longer --time."
  elif ((restarts >= max_requeues)); then
    echo "Not requeued: the job has reached STEPSWEEP_MAX_REQUEUES=$max_requeues. Submit it again to go on."
  else
    echo "Work is left, so the job requeues itself."
    scontrol requeue "$SLURM_JOB_ID"
  fi
fi
exit $status
