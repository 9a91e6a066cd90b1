#!/bin/bash
# Runs a proofmill command on a Ray cluster that spans the allocation, and is requeued on preemption and before
# its time limit. With proofmill's environment active:
#   sbatch --nodes=2 infra/slurm.sbatch run RECIPE cluster.workers=16
#SBATCH --job-name=proofmill
#SBATCH --nodes=1
#SBATCH --gpus-per-node=8
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append

set -euo pipefail

# The token lives in the environment of this job's processes, and nowhere else.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
host=$(getent ahostsv4 "$(sinfo --noheader --nodes="$SLURMD_NODENAME" --format=%o)" | awk 'NR == 1 {print $1}')
# Debian gives a machine's own name a loopback address.
if [[ $host == 127.* && $SLURM_JOB_NUM_NODES -gt 1 ]]; then host=$(hostname -I | awk '{print $1}'); fi
port=$((20000 + SLURM_JOB_ID % 10000))

# Under /tmp, since the paths of Ray's sockets must be short.
scratch=$(mktemp -d /tmp/pm-XXXXXX)
helpers=()
# shellcheck disable=SC2329
clean_up() {
  [ -z "${head:-}" ] || kill -KILL -- "-$head" 2>/dev/null || true
  kill "${helpers[@]}" 2>/dev/null || true
  rm -rf "$scratch"
}
trap clean_up EXIT

# Ray's head asks the cloud metadata addresses where it runs, unless its home folder has this file.
mkdir -p "$scratch/home" "$HOME/.cache" 2>/dev/null || true
find "$HOME" -mindepth 1 -maxdepth 1 -name '.*' -exec ln -s -t "$scratch/home" {} +
echo '{}' >"$scratch/home/ray_bootstrap_config.yaml"

# Slurm sends SIGTERM to all of a job's processes, and Ray must last until the checkpoint is saved.
HOME=$scratch/home setsid env --block-signal=TERM ray start --block --head --node-ip-address="$host" \
  --port="$port" --num-cpus="$SLURM_CPUS_ON_NODE" --include-dashboard=false --temp-dir="$scratch" >/dev/null &
head=$!
disown
until (: <"/dev/tcp/$host/$port") 2>/dev/null; do
  kill -0 "$head"
  sleep 0.5
done
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  others=$((SLURM_JOB_NUM_NODES - 1))
  # shellcheck disable=SC2016
  srun --overlap --whole --no-kill --kill-on-bad-exit=0 --wait=0 --nodes="$others" --ntasks="$others" \
    --exclude="$SLURMD_NODENAME" env --block-signal=TERM \
    bash -c 'exec ray start --block --address="$0" --num-cpus="$SLURM_CPUS_ON_NODE"' "$host:$port" >/dev/null &
  helpers+=($!)
fi
timeout 600 python -m cluster.submission.gathering "$host:$port" "$SLURM_JOB_NUM_NODES" || {
  echo "Error: not all $SLURM_JOB_NUM_NODES nodes have joined Ray at $host:$port." >&2
  exit 1
}

proofmill "$@" "cluster.address=$host:$port" &
job=$!
told='' out_of_time=''
# After scancel, a job is no longer running.
requeue_if_running() {
  # A job whose limit is too short for one step would otherwise use up the account's hours.
  if [ "${SLURM_RESTART_COUNT:-0}" -ge 30 ]; then
    echo "This job has been requeued 30 times, and is not again. Submit it again to resume." >&2
    return
  fi
  [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" != RUNNING ] || scontrol requeue "$SLURM_JOB_ID"
}
# Slurm requeues no job that reaches its limit, so one that is still saving then goes back to the checkpoint before.
# shellcheck disable=SC2329
near_the_limit() {
  told=yes out_of_time=yes
  echo "The time limit is near. The job saves a checkpoint, and is requeued." >&2
  kill -TERM "$job" 2>/dev/null || true
  (
    end=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)
    until [ "$(date +%s)" -ge $((end - 20)) ]; do sleep 1; done
    requeue_if_running
  ) &
  helpers+=($!)
}
trap 'told=yes; kill -TERM "$job" 2>/dev/null || true' TERM
trap near_the_limit USR1
# At the start of a preemption's grace time, only job steps get SIGTERM. This one passes it on.
srun --quiet --overlap --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" \
  bash -c "trap 'kill -TERM $$; exit' TERM; sleep infinity & wait" 2>/dev/null &
helpers+=($!)

# A signal ends `wait` early.
while kill -0 "$job" 2>/dev/null; do wait "$job" || true; done
status=0
wait "$job" || status=$?
if [ "$status" != 0 ] && [ -n "$told" ]; then
  if [ -n "$out_of_time" ]; then
    requeue_if_running
  elif [[ $(scontrol show job "$SLURM_JOB_ID") =~ PreemptTime=[0-9] ]]; then
    scontrol requeue "$SLURM_JOB_ID"
  fi
fi
exit "$status"
